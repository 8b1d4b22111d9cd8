// One session as a state machine, with no clock and no I/O: an input goes in, the state changes, and commands come out.
import * as Result from "effect/Result"
import { announceActivity } from "./activity.ts"
import { advanceAsks } from "./asks.ts"
import { followNext } from "./following.ts"
import { advanceHolds } from "./holds.ts"
import { notOpen, type Failure } from "./model/failure.ts"
import type { Describe } from "./ports/backend.ts"
import type { Options, Request } from "./ports/requests.ts"
import type { Ref } from "./ports/store.ts"
import { advanceRequests, receive } from "./requests.ts"
import { advanceReview, blankReviewing } from "./review/review.ts"
import { advanceSettings, blankSettings } from "./settings.ts"
import type { Command, Started, State } from "./state.ts"
import { blankOverwrites } from "./transcript/overwrites.ts"
import { Transcript } from "./transcript/transcript.ts"
import { adopt } from "./turn/adoption.ts"
import { blankPosition } from "./turn/attribution.ts"
import { cancel, failWork } from "./turn/cancel.ts"
import { advanceCleanup } from "./turn/cleanup.ts"
import { advanceQueue } from "./turn/queue.ts"
import { advanceTurn } from "./turn/turn.ts"

export type Input =
  | { readonly type: "request"; readonly request: Request }
  /** With a request, that prompt alone. */
  | { readonly type: "cancel"; readonly request?: Request }
  | {
      readonly type: "result"
      readonly started: Started
      readonly result: Result.Result<unknown, Failure>
      readonly last: boolean
    }
  /** A step has thrown. */
  | { readonly type: "defect"; readonly cause: Failure }

/** The state is changed in place, since a copy of the transcript for each delta would cost too much. */
export function step(state: State, input: Input): Command[] {
  take(state, input)
  // Most inputs are text from the feed, which changes nothing that `advance` looks at.
  if (input.type !== "result" || input.started.key !== "feed") advance(state)
  for (let followed; (followed = followNext(state));) if (followed === "more than text") advance(state)
  return state.commands.splice(0)
}

function take(state: State, input: Input): void {
  if (input.type === "request") return receive(state, input.request)
  if (input.type === "cancel") return cancel(state, input.request)
  if (input.type === "defect") return failWork(state, input.cause)
  const { started, result, last } = input
  const { key, job, args } = started
  // It has been replaced or aborted since.
  if (state.jobs.get(key) !== started) return
  if (last) state.jobs.delete(key)
  if (Result.isSuccess(result)) job.done(state, result.success, args)
  else if (job.failed) job.failed(state, result.failure, args)
  else if (result.failure.errorName === "internal") failWork(state, result.failure)
  else if (state.backend) state.commands.push({ type: "log", text: `${key} failed: ${result.failure.message}` })
}

/** Each of these looks at the state and does what has become possible, until none has anything to do. */
function advance(state: State): void {
  for (let before = ""; before !== (before = progressOf(state));) {
    advanceRequests(state)
    adopt(state)
    advanceAsks(state)
    advanceTurn(state)
    advanceReview(state)
    advanceQueue(state)
    advanceCleanup(state)
    advanceSettings(state)
    advanceHolds(state)
  }
  announceActivity(state)
}

const progressOf = ({ commands, requests, queue, chores, turn }: State): string =>
  `${commands.length} ${requests.length} ${queue.length} ${chores.length} ${turn?.phase}`

/** Nothing is open or left to do, so the machine can be let go. */
export const isSpent = ({ closed, requests, chores, jobs }: State): boolean =>
  closed !== undefined && requests.length + chores.length + jobs.size === 0

export function initialState(ref: Ref, options: Options, describe: Describe): State {
  const places = { cwd: ref.cwd, root: ref.cwd, spellings: [] }
  return {
    options,
    describe,
    ref,
    places,
    commands: [],
    jobs: new Map(),
    requests: [],
    serving: false,
    views: new Map(),
    subagentViews: new Map(),
    closed: notOpen(ref.id),
    settings: blankSettings(),
    mcp: [],
    cost: 0,
    contextUsed: 0,
    activity: { state: "idle", background: [] },
    holdsServer: false,
    feedDown: false,
    holdsLock: false,
    lockedElsewhere: false,
    backlog: [],
    handled: 0,
    recordDue: false,
    since: 0,
    transcript: new Transcript(ref.id, describe, places),
    overwrites: blankOverwrites(),
    outputs: new Map(),
    muted: false,
    shownOpen: new Set(),
    withheld: false,
    withheldMessages: new Set(),
    hasMedia: false,
    position: blankPosition(),
    busy: false,
    inputs: new Map(),
    ours: new Set(),
    origins: new Map(),
    reports: new Map(),
    background: new Map(),
    queue: [],
    keys: new Map(),
    reviewing: blankReviewing(),
    asks: new Map(),
    settledAsks: new Set(),
    chores: [],
    choreFailures: 0,
  }
}
