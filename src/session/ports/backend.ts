import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { Block, Call } from "../model/content.ts"
import type { Ask, CallFacts, Event, Selection, Signal } from "../model/events.ts"
import type { Failure } from "../model/failure.ts"

export type Task<A = void> = Effect.Effect<A, Failure>

/** A recovery that takes less than this is not mentioned. */
export const SILENT_MS = 5000

export interface Ref {
  readonly id: string
  readonly cwd: string
}

export interface Info extends Ref {
  readonly title?: string
  /** The name that a script chose for it. */
  readonly alias?: string
  readonly selection: Selection
  readonly cost: number
  readonly created: number
  readonly updated: number
  /** Never prompted and never named. */
  readonly blank: boolean
}

export interface Model {
  readonly id: string
  readonly name: string
  readonly variants: readonly string[]
  readonly context: number
  readonly images: boolean
}

export interface Agent extends Selection {
  readonly agent: string
  readonly name: string
  readonly description?: string
}

export interface Command {
  readonly name: string
  readonly description: string
  readonly hint?: string
  /** Set where a skill is attached to a prompt and not run as a command. */
  readonly skill?: string
}

export interface Catalog {
  readonly models: readonly Model[]
  /** The default one first. */
  readonly agents: readonly Agent[]
  readonly commands: readonly Command[]
  readonly defaults: Selection
}

export type McpServer = { readonly name: string } & (
  | { readonly type: "local"; readonly command: string[]; readonly environment: Record<string, string> }
  | { readonly type: "remote"; readonly url: string; readonly headers: Record<string, string> }
)

export type Work =
  | {
      readonly type: "prompt"
      readonly blocks: readonly Block[]
      /** Our own words, which follow the user's and are never replayed. */
      readonly framing?: string
      readonly skill?: string
      /** Joins the running execution, and never starts one. */
      readonly steer?: boolean
    }
  | { readonly type: "follow-up"; readonly text: string }
  | { readonly type: "command"; readonly name: string; readonly blocks: readonly Block[] }
  | { readonly type: "compact" }

export type Submission = Work & {
  readonly id: string
  readonly selection: Selection
  /** Other work is under way, which it should wait for and not join. */
  readonly queued?: boolean
}

/** What a submission became: an input, a background subagent, or for some commands neither. */
export interface Receipt {
  readonly id?: string
  readonly child?: string
  /** Attachments that the server could not read. */
  readonly unread?: readonly string[]
}

export interface Stored {
  readonly events: readonly Event[]
  /** Read before the events, so an idle session's record is complete. */
  readonly busy: boolean
  /** The first prompt that `/undo` has set aside. */
  readonly undoneFrom?: string
}

export type Reply =
  | { readonly type: "once" | "always" }
  | { readonly type: "answers"; readonly answers: Readonly<Record<string, string | number | boolean | string[]>> }
  | { readonly type: "reject"; readonly message: string }

export interface Subscription {
  /** Children that are born on the feed are added without this. */
  add(child: string): void
  close(): void
}

export interface Page {
  readonly sessions: readonly Info[]
  readonly next?: string
}

/** One opencode server, for as long as it lives and stays in reach. */
export interface Backend {
  readonly version: string
  describe(this: void, facts: CallFacts, cwd: string): Call
  /** A key gives the same id every time. */
  inputId(key?: string): string
  subscribe(session: Ref, listener: (news: Event | Signal) => void): Subscription

  /** Without a folder, that of the server's own. */
  catalog(cwd?: string): Task<Catalog>
  /** Makes an idle server read its providers anew, as is needed after a login. */
  reload(cwd?: string): Task

  create(cwd: string, selection: Selection, alias?: string): Task<Info>
  get(session: Ref): Task<Info>
  /** `selection` is the session's own, which the server may not have heard of yet. */
  fork(session: Ref, selection: Selection): Task<Info>
  rename(session: Ref, title: string): Task
  remove(session: Ref): Task
  /** Newest first, without subagents. */
  list(cwd?: string, cursor?: string): Task<Page>
  children(session: Ref): Task<readonly Info[]>
  /** Returns what the server holds afterwards, which stays as it was where a selection travels with each prompt. */
  select(session: Ref, from: Selection, to: Selection): Task<Selection>
  instruct(session: Ref, key: string, text: string): Task

  /** Sends it once. A failure's `accepted` is "unknown" where it may have arrived all the same. */
  submit(session: Ref, submission: Submission): Task<Receipt>
  /** Returns once the session has been idle. */
  wait(session: Ref): Task
  /** Returns once the feed has brought all that the session has stored; never, if that cannot be told. */
  caughtUp(session: Ref): Task
  /** From a time on the server's clock, to catch up; or else all that has been delivered, to show it. */
  read(session: Ref, since?: number): Task<Stored>
  /** Whether the input is in the session, waiting or delivered. */
  holds(session: Ref, id: string): Task<boolean>
  /** Stops the session, its background subagents and what their end wakes, and returns when all are idle. */
  stop(session: Ref, background: readonly string[]): Task
  /** Takes an input back. False if the agent has it already. */
  withdraw(session: Ref, id: string): Task<boolean>
  /** Takes back what an earlier run of ours left undelivered. */
  sweep(session: Ref): Task
  /** Sets a prompt and all after it aside, files included; without one, brings everything back. */
  revert(session: Ref, prompt?: string): Task

  asks(cwd: string): Task<readonly Ask[]>
  /** An ask that is already settled is no failure. */
  reply(cwd: string, ask: Ask, reply: Reply): Task
  /** One page of a command's output; the cursor and the size count bytes. */
  output(cwd: string, shell: string, cursor: number): Task<{ text: string; cursor: number; size: number }>
  /** A file's text when the prompt was delivered, if a snapshot has it. */
  textBefore(session: Ref, prompt: string, path: string, patient: boolean): Task<string | undefined>

  /** Hides other sessions' MCP servers from this one. */
  isolate(session: Ref, names: readonly string[], agent?: string): Task
  /** Those of the names that the server knows, in whatever state. */
  knownServers(session: Ref, names: readonly string[]): Task<readonly string[]>
  /** Returns when its tools are ready. */
  addServer(session: Ref, server: McpServer): Task
  removeServer(session: Ref, name: string): Task
}

export class Opencode extends Context.Service<
  Opencode,
  {
    /** A backend whose feed is connected. Starts or reaches a server if it has to. */
    readonly connect: Task<Backend>
  }
>()("Opencode") {}

export const providersOf = ({ models }: Catalog): string[] => [
  ...new Set(models.map(({ id }) => id.slice(0, id.indexOf("/")))),
]
