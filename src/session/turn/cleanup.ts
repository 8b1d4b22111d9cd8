// What a turn has left on the server. It outlives the turn and the server, and no prompt is sent until it is cleared.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { reported } from "../background.ts"
import { isUpToDate, seal } from "../following.ts"
import type { Ask } from "../model/events.ts"
import { failure, type Failure } from "../model/failure.ts"
import type { Task } from "../ports/backend.ts"
import type { Ref } from "../ports/store.ts"
import { abort, ensure, start, timer, type Io, type Job, type State } from "../state.ts"
import { flushOutputs, isFlushing } from "../transcript/shell-output.ts"
import { stopAbandoned, stopBackground, type Whose } from "./cancel.ts"
import { answerUnsent, type Waiting } from "./queue.ts"
import { steerWithdrawn } from "./steering.ts"
import { stop, type Source } from "./stop.ts"
import { moveOn, tookUpAfterAll } from "./ending.ts"

export type Chore =
  | {
      readonly type: "stop"
      readonly sessions: readonly Ref[]
      readonly sources: readonly Source[]
      /** Our input, where it may only be waiting behind work that is not ours to stop. */
      readonly behind?: string
      /** Another adapter runs the work. */
      readonly elsewhere: boolean
      flushed?: boolean
    }
  | { readonly type: "withdraw"; readonly id: string; readonly steer?: boolean }
  | { readonly type: "dismiss"; readonly ask: Ask }
  /** Takes a refused prompt out of the history. */
  | { readonly type: "drop"; readonly prompt: string }
  | { readonly type: "sweep" }
  /** Reads the record, and stops what else turns out to have been started. */
  | { readonly type: "catch up"; whose?: Whose; reading?: boolean }

const FLUSH_MS = 500
const RETRY_MS = 1000
/** After that, only the next prompt tries again. */
const RETRIES = 30
const LETTING_GO = Schedule.spaced(50).pipe(Schedule.upTo({ times: 60 }))

export function advanceCleanup(state: State): void {
  const { chores, jobs, turn, queue } = state
  const [chore] = chores
  if (!chore || !state.holdsServer || jobs.has("chore")) return
  const waiting = turn ? undefined : queue[0]
  if (state.choreFailures > 0 && !waiting && (jobs.has("retry chore") || state.choreFailures > RETRIES)) return
  if (chore.type === "catch up") return void (state.recordDue ||= !chore.reading)
  // An interrupt or a withdrawal that overtakes its input would be lost.
  if (
    (jobs.has("submit") && !turn?.execution?.state.admitted) ||
    (chore.type === "withdraw" && jobs.has(`steer ${chore.id}`))
  )
    return
  if (chore.type === "stop" && !chore.flushed) {
    chore.flushed = true
    flushOutputs(state)
    if (isFlushing(state)) start(state, "flush", pause, FLUSH_MS)
  }
  if (jobs.has("flush") && isFlushing(state)) return
  abort(state, "flush", "retry chore")
  start(state, "chore", clear, { chore, waiting })
}

const pause = timer(() => {})

const clear: Job<{ chore: Chore; waiting?: Waiting }, boolean | void> = {
  run: (io, { chore }) =>
    Effect.catchIf(
      carryOut(io, chore),
      ({ errorName }) => errorName === "session.not-found",
      () => Effect.void,
    ),
  done(state, gone, { chore }) {
    state.chores.shift()
    state.choreFailures = 0
    if (chore.type === "withdraw" && chore.steer) steerWithdrawn(state, chore.id, gone !== false)
    else if (chore.type === "withdraw" && gone === false) tookUpAfterAll(state, chore.id)
    if (chore.type === "stop") for (const { id } of chore.sources) reported(state, { source: id })
    // Another adapter's work is on no feed of ours.
    if (chore.type === "stop" && chore.elsewhere) state.recordDue = true
  },
  failed: (state, cause, { waiting }) => failChore(state, cause, waiting),
}

function carryOut({ backend, ref, locks }: Io, chore: Chore): Task<boolean | void> {
  switch (chore.type) {
    case "stop":
      return Effect.gen(function* () {
        if (chore.behind !== undefined && (yield* backend.withdraw(ref, chore.behind))) return
        if (chore.elsewhere && (yield* locks.cancel(ref.id)) && chore.sources.length === 0)
          // It lets go of the lock once the work has stopped.
          return void (yield* Effect.repeat(locks.isHeldElsewhere(ref.id), {
            while: (held) => held,
            schedule: LETTING_GO,
          }))
        yield* stop(backend, chore.sessions, chore.sources, ref.id)
      })
    case "withdraw":
      return backend.withdraw(ref, chore.id)
    case "dismiss":
      return backend.reply(ref.cwd, chore.ask, { type: "reject", message: "The turn has ended." })
    case "drop":
      return Effect.andThen(backend.undo(ref, { from: chore.prompt }), backend.commitUndo(ref))
    case "sweep":
      return Effect.flatMap(locks.isHeldElsewhere(ref.id), (held) => (held ? Effect.void : backend.sweep(ref)))
    case "catch up":
      return Effect.void
  }
}

/** A chore that fails stays, with those behind it, for the next try. */
export function failChore(
  state: State,
  { message, errorName }: Failure,
  waiting = state.turn ? undefined : state.queue[0],
): void {
  const [chore] = state.chores
  if (chore?.type === "catch up") chore.reading = false
  if (errorName === "session.not-found") return void (state.chores.length = state.choreFailures = 0)
  // An ask that cannot be dismissed must not hold up a stop.
  const last = state.chores.findLastIndex(({ type }) => type === "stop" || type === "catch up")
  if (chore?.type === "dismiss" && last > 0) return void state.chores.splice(last, 0, ...state.chores.splice(0, 1))
  state.choreFailures++
  ensure(state, "retry chore", pause, RETRY_MS)
  const text = `The last turn could not be cleared away, so this prompt was not sent: ${message}`
  const name = errorName === "server.unreachable" ? errorName : "session.busy"
  if (waiting && waiting === state.queue[0]) answerUnsent(state, waiting, failure(name, text, false))
}

export const isCatchingUp = ({ chores }: State): boolean => chores.some(({ type }) => type === "catch up")

/** A read of the record is over. */
export function caughtUp(state: State): void {
  const [chore] = state.chores
  if (chore?.type !== "catch up" || !chore.reading) return
  state.chores.shift()
  state.choreFailures = 0
  if (chore.whose) stopBackground(state, chore.whose)
  stopAbandoned(state)
  if (isCatchingUp(state)) return
  if (!state.busy && !state.lockedElsewhere) seal(state, "cancelled", "stored")
  state.muted = false
  if (isUpToDate(state)) moveOn(state)
}
