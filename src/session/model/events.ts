// What a server tells us, in words that fit every opencode. The stored record is told in the same events.
import type { Block, Fields, Tokens } from "./content.ts"
import type { FileRequest } from "../ports/review.ts"
import type { Failure } from "./failure.ts"

export type Outcome =
  | { readonly type: "succeeded" }
  | { readonly type: "failed"; readonly failure: Failure }
  | { readonly type: "interrupted"; readonly reason: "user" | "shutdown" | (string & {}) }

/** Says that an input tells of the end of a background subagent or shell. */
export interface Report {
  readonly kind: "subagent" | "shell"
  /** The subagent's session, or the shell's id. */
  readonly source: string
  readonly status: "completed" | "failed" | "cancelled"
  /** The task, or the command. */
  readonly about?: string
  readonly exit?: number
}

/** The life of inputs and of the executions that take them up. */
export type Mark =
  | { readonly type: "admitted" | "delivered"; readonly id: string; readonly report?: Report }
  | { readonly type: "withdrawn"; readonly id: string }
  | { readonly type: "started" }
  | { readonly type: "ended"; readonly outcome: Outcome }

/** What is known of a tool call. An event may hold any part of it. */
export interface CallFacts {
  readonly id: string
  readonly name?: string
  readonly input?: Fields
  readonly metadata?: Fields
  readonly end?: "completed" | "failed" | "cancelled"
  readonly result?: readonly Block[]
  readonly error?: string
  readonly endedAt?: number
  /** It failed because its ask was rejected. */
  readonly rejected?: boolean
  /** The subagent session that it started, and whether that runs on after the call. */
  readonly child?: string
  readonly background?: boolean
  /** The handle by which a running command's output is paged. */
  readonly shell?: string
  /** A command's output so far: all of it, or only its end, with the file that has all. */
  readonly output?: { readonly text: string; readonly partial: boolean; readonly file?: string }
}

export interface Question {
  readonly key: string
  readonly title: string
  readonly text: string
  readonly type: "string" | "multiselect" | "number" | "integer" | "boolean"
  readonly options: readonly { readonly value: string; readonly label: string; readonly description?: string }[]
  /** An answer outside the options is welcome. */
  readonly custom: boolean
  readonly required?: boolean
  /** JSON Schema's keywords for a default, a format and limits. */
  readonly constraints?: Fields
  /** It counts only where other questions have, or have not, these answers. */
  readonly when?: readonly { readonly key: string; readonly op: "eq" | "neq"; readonly value: unknown }[]
}

/** A page that the user is asked to visit. */
export interface Link {
  readonly key: string
  readonly url: string
  readonly text: string
}

export type Ask = { readonly id: string; readonly session: string; readonly call?: string } & (
  | {
      readonly type: "permission"
      readonly action: string
      readonly resources: readonly string[]
      readonly metadata?: Fields
      /** What "always" would allow, and for how long. */
      readonly always?: { readonly patterns: readonly string[]; readonly scope: string }
    }
  | {
      readonly type: "questions"
      readonly questions: readonly Question[]
      /** Who asks, and why, where it is not the agent. */
      readonly message?: string
      readonly links?: readonly Link[]
    }
)

export type Voice = "reply" | "thought"

export interface Step {
  readonly finish?: string
  readonly failure?: Failure
  readonly tokens?: Tokens
  readonly cost?: number
  /** It wrote the summary that now stands in for the conversation. */
  readonly summary?: boolean
}

export interface Compaction {
  readonly status: "in_progress" | "completed" | "failed" | "cancelled"
  readonly summary?: string
  readonly error?: string
}

export interface Selection {
  readonly agent?: string
  /** `provider/model` */
  readonly model?: string
  readonly variant?: string
}

export type Fact =
  | Mark
  /** What is still in the inbox is no part of the history. */
  | { readonly type: "said"; readonly id: string; readonly blocks: readonly Block[]; readonly inInbox?: boolean }
  /** The agent begins a message, at this time on the server's clock. */
  | { readonly type: "message"; readonly message: string; readonly at: number }
  /** A `stored` part is one that the record shows as under way, so its first deltas have been missed. */
  | {
      readonly type: "text.opened"
      readonly message: string
      readonly part: string
      readonly voice: Voice
      readonly stored?: boolean
      /** Its text up to now, where that is known all the same. */
      readonly sofar?: string
    }
  | { readonly type: "text.delta"; readonly message: string; readonly part: string; readonly text: string }
  | {
      readonly type: "text.closed"
      readonly message: string
      readonly part: string
      readonly voice: Voice
      readonly text: string
    }
  | { readonly type: "call"; readonly message: string; readonly call: CallFacts }
  | { readonly type: "step"; readonly message: string; readonly step: Step }
  /** Without an id it is about the compaction that is under way. */
  | { readonly type: "compaction"; readonly id?: string; readonly compaction: Compaction; readonly step?: Step }
  | { readonly type: "retry"; readonly id: string; readonly reason: string; readonly waitMs: number }
  | { readonly type: "warning"; readonly id: string; readonly text: string }
  /** An error that may or may not end the execution. */
  | { readonly type: "trouble"; readonly text: string }
  | { readonly type: "asked"; readonly ask: Ask }
  | { readonly type: "answered"; readonly id: string; readonly rejected: boolean }
  | { readonly type: "file"; readonly request: FileRequest }
  | { readonly type: "child"; readonly child: string; readonly title: string }
  | { readonly type: "titled"; readonly title: string }
  /** Without a selection it has to be looked up. */
  | { readonly type: "selected"; readonly selection?: Selection }
  | { readonly type: "moved"; readonly cwd: string }
  /** A background subagent has ended, and its report is missing or still to come. */
  | { readonly type: "finished"; readonly report: Report }
  | { readonly type: "deleted" }

export type Event = Fact & { readonly session: string }

const MARKS: ReadonlySet<string> = new Set(["admitted", "delivered", "withdrawn", "started", "ended"])

export const isMark = (event: Event): event is Event & Mark => MARKS.has(event.type)

/** News of the connection, sent to every session. */
export type Signal =
  | { readonly type: "gap" }
  /** The gap has lasted long enough to tell the user. */
  | { readonly type: "outage"; readonly text: string }
  | { readonly type: "restored"; readonly restarted: boolean }
  /** This backend is finished; the next request needs another. */
  | { readonly type: "lost"; readonly failure: Failure }
  | { readonly type: "catalog" }
  /** A bug of ours has kept an event of this session from it. */
  | { readonly type: "defect"; readonly failure: Failure }
