// A slash command of ours. None calls the model.
import type * as Effect from "effect/Effect"
import type { Call } from "../model/content.ts"
import type { Selection } from "../model/events.ts"
import type { Places } from "../model/paths.ts"
import type { Describe, Task } from "../ports/backend.ts"
import type { Command } from "../ports/catalog.ts"
import type { Approval, Confirmation } from "../ports/editor.ts"
import type { Io } from "../state.ts"

/** What `/stop` found running. */
export interface Stopped {
  readonly turn: boolean
  readonly background: readonly string[]
}

/** The session, as it stood when the command began. */
export interface Context extends Io {
  /** What follows the command's name. */
  readonly text: string
  /** The prompt to go back to, where a client named it by its cursor. */
  readonly before?: string
  readonly places: Places
  readonly describe: Describe
  readonly selection: Selection
  readonly approval: Approval
  readonly context: { readonly used: number; readonly size?: number }
  readonly cost: number
  readonly working: boolean
  readonly background: readonly { readonly kind: string; readonly title: string }[]
  readonly stopped: Stopped
  confirm(question: Confirmation): Effect.Effect<string | undefined>
}

/** In Markdown. */
export interface Said {
  readonly text: string
  readonly title?: string
  readonly newModels?: boolean
  /** Shown before the text. */
  readonly call?: Call
}

/** A cancel can end a command only before its `change` has begun, so that its answer is always true. */
export type Result = Said | { readonly change: Task<Said> }

export interface OwnCommand extends Command {
  /** It changes the history or the files, and so waits until nothing runs. */
  readonly needsIdle?: boolean
  run(context: Context): Task<Result>
}
