// All that differs between protocol versions, and between clients, on the way out.
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import type { Command } from "../session/ports/backend.ts"
import type { Call, CallStatus, Change, Todo } from "../session/model/content.ts"
import type { Choices } from "../session/ports/editor.ts"

export type Wire = V1.SessionUpdate | V2.SessionUpdate

/** Content that both versions have. `Diff` is each version's own. */
export type Content<Diff> = Exclude<V1.ToolCallContent, { type: "diff" }> | Diff

export interface CallFields<Diff> {
  readonly toolCallId: string
  readonly name?: string
  readonly title?: string
  readonly kind?: Call["kind"]
  readonly content?: Content<Diff>[]
  readonly locations?: V1.ToolCallLocation[]
  readonly rawInput?: unknown
  readonly rawOutput?: unknown
}

export type RunningCommand = NonNullable<Call["command"]>

export interface Dialect<Diff> {
  readonly can: Readonly<Record<"terminals" | "notices" | "compaction" | "subagents" | "forms", boolean>>
  said(messageId: string, content: V1.ContentBlock[]): Wire[]
  /** `terminal` is given when a command that is shown in one begins or ends. */
  call(fields: CallFields<Diff>, status: CallStatus, first: boolean, terminal?: RunningCommand): Wire[]
  output(terminalId: string, text: string): Wire
  diff(change: Change): Diff[]
  plan(todos: readonly Todo[]): Wire
  choices(choices: Choices): Wire[]
  commands(commands: readonly Command[]): Wire
  /** The parameters of a permission request, besides the session and the options. */
  permission(title: string, toolCall: CallFields<Diff>): object
  /** What tells the client that a dialog has opened or closed. */
  asking(sessionId: string, open: boolean): Wire[]
}
