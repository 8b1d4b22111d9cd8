import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Block, Call, CallStatus, Change, Todo, Tokens } from "../model/content.ts"
import type { Ask, Compaction, Selection, Voice } from "../model/events.ts"
import type { Failure } from "../model/failure.ts"
import type { Agent, Command, Model } from "./catalog.ts"
import type { Buffers } from "./review.ts"
import type { Reply } from "./work.ts"

export const APPROVALS = ["ask", "edits", "auto"] as const
export type Approval = (typeof APPROVALS)[number]

export interface Choices {
  readonly models: readonly Model[]
  readonly agents: readonly Agent[]
  readonly selection: Selection
  readonly approval: Approval
  /** Missing where review cannot work. */
  readonly review?: "off" | "on"
}

export type StopReason = "end_turn" | "cancelled" | "refusal" | "max_tokens" | "max_turn_requests"

/** How some work ended, and what it took, subagents included. */
export interface Answer {
  readonly ending: StopReason | Failure
  /** The budget that stopped it. */
  readonly budget?: "timeout" | "maxSteps" | "maxCost"
  readonly usage: Tokens
  readonly cost: number
  readonly model?: string
  /** The agent's last message. */
  readonly text: string
  readonly files: readonly string[]
  /** The JSON that an output schema asked for. */
  readonly output?: { readonly value: unknown }
}

export interface Activity {
  readonly state: "idle" | "running" | "asking" | "unknown"
  /** What runs on by itself. A shell goes by its call, and a subagent by its session. */
  readonly background: readonly { readonly kind: "shell" | "subagent"; readonly id: string }[]
}

/** Something new for the editor. `child` names the subagent that it comes from. */
export type Update = { readonly child?: string } &
  /** `own` means that this editor sent it, and `kept` that the history has it as a prompt. */
  (
    | {
        readonly type: "said"
        readonly id: string
        readonly blocks: readonly Block[]
        readonly own?: boolean
        readonly kept?: boolean
      }
    | { readonly type: "text"; readonly message: string; readonly voice: Voice; readonly text: string }
    | { readonly type: "call"; readonly call: Call }
    | { readonly type: "output"; readonly call: string; readonly text: string }
    /** For an editor that has not been sent its call. */
    | { readonly type: "runs on"; readonly call: string; readonly command: string }
    /** A background shell has ended, long after its call. */
    | { readonly type: "exited"; readonly call: string; readonly exit?: number }
    | { readonly type: "plan"; readonly todos: readonly Todo[] }
    | { readonly type: "compaction"; readonly id: string; readonly compaction: Compaction }
    | {
        readonly type: "subagent"
        readonly id: string
        readonly call: string
        readonly title: string
        readonly status: CallStatus
        readonly background: boolean
        /** What it has been asked to do. */
        readonly prompt?: string
        /** Its call is over, and something that it had left in the background has woken it. */
        readonly woken?: boolean
      }
    /** For the moment. */
    | { readonly type: "notice"; readonly severity: "info" | "warning"; readonly text: string }
    /** Part of the thread: how a turn failed or was stopped, or what woke the agent. */
    | { readonly type: "note"; readonly id?: string; readonly status: CallStatus; readonly text: string }
    | { readonly type: "usage"; readonly used: number; readonly size: number; readonly cost: number }
    | { readonly type: "title"; readonly title: string }
    | { readonly type: "choices"; readonly choices: Choices }
    /** `opening` marks the list that the response to a session's opening also holds. */
    | { readonly type: "commands"; readonly commands: readonly Command[]; readonly opening?: boolean }
    | { readonly type: "replay"; readonly over: boolean }
    /** With the answer, where some work has just ended. */
    | { readonly type: "activity"; readonly activity: Activity; readonly answer?: Answer }
  )

/** A question of our own. Its text is Markdown. */
export interface Confirmation {
  readonly title: string
  readonly text: string
  readonly options: readonly { readonly id: string; readonly name: string; readonly agrees: boolean }[]
  readonly changes?: readonly Change[]
}

export interface Abilities {
  /** It shows a command's output as a stream, and not only its end. */
  readonly terminals: boolean
  /** It goes on showing a background shell after its call. */
  readonly background: boolean
  /** It drops a command list that comes right behind a load. */
  readonly dropsEarlyCommands: boolean
}

/** Whether the user has agreed to open the page. The editor is told that it is done with when the scope closes. */
export type Visit = (message: string, url: string) => Effect.Effect<boolean, never, Scope.Scope>

/** The editor, as one session sees it. */
export interface Editor {
  readonly can: Abilities
  /** Only where it is known to be safe to write through them. */
  readonly buffers?: Buffers
  readonly visit?: Visit
  send(update: Update): void
  /** Interrupting this withdraws the dialog. A wrong answer, or none that can still come, is a reject. */
  ask(ask: Ask, call: Call, child?: string): Effect.Effect<Reply>
  /** Gives the id of the option that the user picked, if any. */
  confirm(question: Confirmation): Effect.Effect<string | undefined>
  /** Waits while the editor is too far behind in its reading. */
  readonly room: Effect.Effect<void>
}
