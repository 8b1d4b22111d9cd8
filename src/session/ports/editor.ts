import type * as Effect from "effect/Effect"
import type { Agent, Command, Model, Reply } from "./backend.ts"
import type { Block, Call, CallStatus, Todo } from "../model/content.ts"
import type { Ask, Compaction, Selection, Step, Voice } from "../model/events.ts"

export type Approval = "ask" | "auto"

export interface Choices {
  readonly models: readonly Model[]
  readonly agents: readonly Agent[]
  readonly selection: Selection
  readonly approval: Approval
}

/** Something new for the editor. `child` names the subagent that it comes from. */
export type Update = { readonly child?: string } & (
  | { readonly type: "said"; readonly id: string; readonly blocks: readonly Block[] }
  | { readonly type: "text"; readonly message: string; readonly voice: Voice; readonly text: string }
  | { readonly type: "call"; readonly call: Call }
  | { readonly type: "output"; readonly call: string; readonly text: string }
  | { readonly type: "plan"; readonly todos: readonly Todo[] }
  | { readonly type: "compaction"; readonly id: string; readonly compaction: Compaction }
  | {
      readonly type: "subagent"
      readonly id: string
      readonly call: string
      readonly title: string
      readonly status: CallStatus
      readonly background: boolean
    }
  | { readonly type: "notice"; readonly severity: "info" | "warning"; readonly text: string }
  | { readonly type: "usage"; readonly used: number; readonly size: number; readonly cost: number }
  | { readonly type: "title"; readonly title: string }
  | { readonly type: "choices"; readonly choices: Choices }
  | { readonly type: "commands"; readonly commands: readonly Command[] }
)

/** What the transcript yields: updates, and finished steps, which are counted and not shown. */
export type News = Update | { readonly type: "step"; readonly step: Step; readonly child?: string }

/** The editor, as one session sees it. */
export interface Editor {
  /** It shows a command's output as a stream, and not only its end. */
  readonly terminals: boolean
  send(update: Update): void
  /** Interrupting this withdraws the dialog. A wrong answer, or none that can still come, is a reject. */
  ask(ask: Ask, call: Call, child?: string): Effect.Effect<Reply>
  /** Waits while the editor is too far behind in its reading. */
  readonly room: Effect.Effect<void>
}
