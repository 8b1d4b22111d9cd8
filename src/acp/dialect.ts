// All that differs between protocol versions, and between clients, on the way out.
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import type { Call, CallStatus, Change, Todo } from "../session/model/content.ts"
import type { Command } from "../session/ports/catalog.ts"
import type { Activity, Answer, Choices } from "../session/ports/editor.ts"
import type { Habits } from "./clients.ts"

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

/** The terminal of a command that begins, ends, or goes on in the background. */
export type Terminal = NonNullable<Call["command"]> & {
  readonly phase: "opens" | "exits" | "runs on"
  readonly replayed: boolean
}

type Ability =
  "terminals" | "notices" | "compaction" | "subagents" | "forms" | "urls" | "cursors" | "states" | "buffers"

export interface Dialect<Diff> {
  readonly can: Readonly<Record<Ability, boolean>>
  readonly habits: Habits
  /** Each list of blocks fits in a frame. */
  said(messageId: string, parts: V1.ContentBlock[][]): Wire[]
  /** Without a status, the call keeps the one that it has. */
  call(fields: CallFields<Diff>, status: CallStatus | undefined, first: boolean, terminal?: Terminal): Wire[]
  output(terminalId: string, text: string): Wire
  diff(change: Change): Diff[]
  plan(todos: readonly Todo[]): Wire
  choices(choices: Choices): Wire[]
  commands(commands: readonly Command[], opening: boolean): Wire[]
  /** The parameters of a permission request, besides the session and the options. */
  permission(title: string, toolCall: CallFields<Diff>): object
  /** Only for a dialect with states. */
  activity?(activity: Activity, answer: Answer | undefined, sessionId: string): Wire
}
