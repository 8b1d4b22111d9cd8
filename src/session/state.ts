// All that is known of one session, and the few ways in which its reducers act on the world.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Asked } from "./asks.ts"
import type { BackgroundWork } from "./background.ts"
import type { Stopped } from "./commands/command.ts"
import type { RunningCommand } from "./commands/running.ts"
import type { Reading } from "./following.ts"
import type { McpEntry } from "./mcp.ts"
import type { Event, Report, Signal } from "./model/events.ts"
import type { Failure } from "./model/failure.ts"
import type { Places } from "./model/paths.ts"
import type { Backend, Describe, Opencode, Task } from "./ports/backend.ts"
import type { Activity, Editor, Update } from "./ports/editor.ts"
import type { Locks } from "./ports/locks.ts"
import type { Options, Request, Responses, Setup } from "./ports/requests.ts"
import type { Ref } from "./ports/store.ts"
import type { Reviewing } from "./review/review.ts"
import type { Settings } from "./settings.ts"
import type { Overwrites } from "./transcript/overwrites.ts"
import type { Output } from "./transcript/shell-output.ts"
import type { Transcript } from "./transcript/transcript.ts"
import type { Position } from "./turn/attribution.ts"
import type { Chore } from "./turn/cleanup.ts"
import type { Waiting } from "./turn/queue.ts"
import type { Turn } from "./turn/turn.ts"

export interface State {
  readonly options: Options
  readonly describe: Describe
  ref: Ref
  /** What the current step has ordered so far. */
  commands: Command[]
  readonly jobs: Map<string, Started>

  /** In the order that they were sent. `serving` is set while the first one waits for something. */
  readonly requests: Request[]
  serving: boolean
  /** The editor's views by the names that it has opened the session under. Updates go to the one last used. */
  readonly views: Map<string, Editor>
  /** The views of subagents that were opened by themselves while they ran. */
  readonly subagentViews: Map<string, Editor>
  editor?: Editor
  setup?: Setup
  places: Places
  /** Why requests are refused, where the session is not open. */
  closed?: Failure
  settings: Settings
  mcp: McpEntry[]
  deleted?: boolean
  title?: string
  cost: number
  contextUsed: number
  activity: Activity

  backend?: Backend
  /** We keep the server from resting. */
  holdsServer: boolean
  feedDown: boolean
  /** It has been down for long enough to tell the user. */
  outage?: boolean
  holdsLock: boolean
  /** Another adapter held the lock at the last look. */
  lockedElsewhere: boolean

  /** What the feed has brought and is still to be handled, from `handled` on. */
  backlog: (Event | Signal)[]
  handled: number
  /** The record has to be read before another event is handled. */
  recordDue: boolean
  reading?: Reading
  /** From when, on the server's clock, the record can hold something new. */
  since: number
  transcript: Transcript
  overwrites: Overwrites
  readonly outputs: Map<string, Output>
  /** Set while the server may still be at work on a turn that has been answered, or on what a stop has woken. */
  muted: false | "answered" | "woken"
  /** The calls that the editor has been sent and that have not ended. */
  readonly shownOpen: Set<string>
  /** Those whose start was kept from the editor, so that their rest would make no sense. */
  readonly withheldMessages: Set<string>
  /** Something was kept from the editor while muted. */
  withheld: boolean
  /** The conversation holds an image or a PDF, which a provider may refuse. */
  hasMedia: boolean

  position: Position
  /** An execution is running, whoever started it. */
  busy: boolean
  /** Each delivered input, and whether its work is over. */
  readonly inputs: Map<string, boolean>
  /** The inputs whose work we started. */
  readonly ours: Set<string>
  /** For each subagent and background shell, the input whose work started it. */
  readonly origins: Map<string, string>
  /** By their input's id, until that is delivered. */
  readonly reports: Map<string, Report & { readonly session: string }>
  readonly background: Map<string, BackgroundWork>

  readonly queue: Waiting[]
  /** The message that each idempotency key has become. */
  readonly keys: Map<string, string>
  turn?: Turn
  stopped?: Stopped
  command?: RunningCommand
  readonly reviewing: Reviewing
  readonly asks: Map<string, Asked>
  readonly settledAsks: Set<string>
  /** What turns left on the server. No prompt is sent until it is cleared. */
  readonly chores: Chore[]
  /** How often in a row the first chore has failed. */
  choreFailures: number
}

/** What a job may use. */
export interface Io {
  readonly ref: Ref
  readonly backend: Backend
  readonly editor: Editor
  readonly connect: Opencode["Service"]["connect"]
  readonly locks: Locks["Service"]
  /** The credentials that have been stored through this process. */
  readonly loggedIn: Set<string>
}

/** Some I/O, and the reducers that take its result. A job that lasts can `tell` of results and go on. */
export interface Job<Args = void, Value = void> {
  run(io: Io, args: Args, tell: (value: Value) => void): Task<Value>
  done(state: State, value: Value, args: Args): void
  /** Without this, a failure is only logged. */
  failed?(state: State, cause: Failure, args: Args): void
}

export interface Started {
  readonly key: string
  readonly job: Job<unknown, unknown>
  readonly args: unknown
  readonly ref: Ref
  readonly backend?: Backend
  readonly editor?: Editor
}

export type Command =
  | { readonly type: "send"; readonly editor: Editor; readonly update: Update }
  | { readonly type: "respond"; readonly request: Request; readonly result: Result.Result<unknown, Failure> }
  /** A job replaces the one that has the same key. */
  | { readonly type: "start"; readonly started: Started }
  | { readonly type: "abort"; readonly key: string }
  | { readonly type: "log"; readonly text: string }

export function start<Args, Value>(state: State, key: string, job: Job<Args, Value>, args: Args): void {
  const { ref, backend, editor } = state
  const started = { key, job: job as Job<unknown, unknown>, args, ref, backend, editor }
  state.jobs.set(key, started)
  state.commands.push({ type: "start", started })
}

/** Starts a job unless one with this key is running. */
export function ensure<Args, Value>(state: State, key: string, job: Job<Args, Value>, args: Args): void {
  if (!state.jobs.has(key)) start(state, key, job, args)
}

export function abort(state: State, ...keys: string[]): void {
  for (const key of keys) if (state.jobs.delete(key)) state.commands.push({ type: "abort", key })
}

/** A job that takes a number of milliseconds. */
export const timer = (done: (state: State) => void): Job<number> => ({ run: (_, ms) => Effect.sleep(ms), done })

export function send(state: State, update: Update): void {
  if (state.editor) state.commands.push({ type: "send", editor: state.editor, update })
}

export const warn = (state: State, text: string): void => send(state, { type: "notice", severity: "warning", text })

export function respond<R extends Request>(state: State, request: R, value: Responses[R["type"]]): void {
  state.commands.push({ type: "respond", request, result: Result.succeed(value) })
}

export function refuse(state: State, request: Request, cause: Failure): void {
  state.commands.push({ type: "respond", request, result: Result.fail(cause) })
}

/** The first request has been dealt with, and the next may go ahead. */
export function served(state: State): void {
  state.requests.shift()
  state.serving = false
}

/** The session or one of its subagents, in the folder where it works. */
export const refOf = (state: State, id: string): Ref => ({ id, cwd: state.transcript.calls.cwdOf(id) })
