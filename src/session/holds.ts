// What a session holds only while it needs it: a server that is up, its feed, and the lock against other adapters.
import * as Effect from "effect/Effect"
import { announceActivity } from "./activity.ts"
import { loseBackground } from "./background.ts"
import { isUpToDate } from "./following.ts"
import type { Event, Signal } from "./model/events.ts"
import { SILENT_MS, type Backend } from "./ports/backend.ts"
import type { Lock } from "./ports/locks.ts"
import { failHead, needsServer } from "./requests.ts"
import { abort, ensure, start, warn, type Job, type State } from "./state.ts"
import { cancel } from "./turn/cancel.ts"
import { failWaiting, needsLock } from "./turn/queue.ts"

const LOCK_POLL_MS = 250

export function advanceHolds(state: State): void {
  const { requests, queue, turn, chores, backend, closed } = state
  const awaited = needsServer(requests[0]) || queue.some(({ request }) => request.type !== "settle")
  // Only somebody who waits is worth starting a server for.
  const working = backend && (turn || state.command || chores.length + state.asks.size + state.background.size > 0)
  if (awaited || working) ensure(state, "server", holdServer, undefined)
  else if (state.jobs.has("server")) {
    abort(state, "server")
    state.holdsServer = false
  }

  if (awaited && !turn && (!state.holdsServer || state.feedDown)) ensure(state, "patience", patience, SILENT_MS)
  else if (state.jobs.has("patience")) abort(state, "patience")

  if (closed && requests.length + chores.length === 0) {
    abort(state, ...state.jobs.keys())
    state.backend = undefined
    state.holdsServer = state.holdsLock = false
  }

  const ours = turn ? turn.origin === "prompt" || turn.origin === "wake-up" : needsLock(queue[0])
  if (ours || (state.holdsLock && (state.command || (backend && chores.length > 0))))
    ensure(state, "lock", holdLock, undefined)
  else if (state.jobs.has("lock")) {
    abort(state, "lock")
    state.holdsLock = false
  }

  // A call that has lost its writes ends with no event, so work that no turn follows has to be waited for.
  const unfollowed = (state.busy || state.lockedElsewhere) && !turn && !closed && !state.jobs.has("lock")
  if (unfollowed && backend && state.shownOpen.size > 0) ensure(state, "unfollowed", awaitEnd, state.busy)
  else if (state.jobs.has("unfollowed")) abort(state, "unfollowed")
}

const awaitEnd: Job<boolean> = {
  run: Effect.fnUntraced(function* ({ backend, locks, ref }, busy) {
    do yield* Effect.sleep(LOCK_POLL_MS)
    while (yield* locks.isHeldElsewhere(ref.id))
    // The read that follows tells what is wrong.
    if (busy) yield* Effect.ignore(backend.wait(ref))
  }),
  done: (state) => void Object.assign(state, { busy: false, lockedElsewhere: false, recordDue: true }),
}

const holdServer: Job<void, Backend> = {
  run: ({ connect }, _, tell) => Effect.scoped(Effect.flatMap(connect, (backend) => (tell(backend), Effect.never))),
  done(state, backend) {
    state.holdsServer = true
    if (backend === state.backend) return
    if (state.backend) loseServer(state, false)
    state.backend = backend
    state.feedDown = false
    start(state, "feed", listen, undefined)
    // Whatever happened while we had no server is in the record.
    if (!state.closed || state.chores.length > 0) state.recordDue = true
  },
  failed(state, cause) {
    failHead(state, cause)
    failWaiting(state, cause)
  },
}

/** This backend is finished, and the next request needs another. */
export function loseServer(state: State, release = true): void {
  if (release) abort(state, "server")
  abort(state, "feed", "prepare")
  state.holdsServer &&= !release
  if (state.backend?.kind === "private") loseBackground(state)
  state.backend = undefined
  state.busy = state.feedDown = state.recordDue = false
  state.backlog = []
  state.handled = 0
  state.position.underway.clear()
  state.transcript.gap()
  for (const waiting of state.queue) waiting.prepared = undefined
}

const listen: Job<void, Event | Signal> = {
  run: ({ backend, ref }, _, tell) => Effect.callback(() => Effect.sync(backend.subscribe(ref, tell))),
  done(state, event) {
    // The backlog may be held up by the very outage that this is about.
    if (event.type !== "outage") state.backlog.push(event)
    else if (state.turn) {
      warn(state, event.text)
      state.outage = true
      announceActivity(state)
    }
    if (event.type === "restored" || event.type === "lost") state.outage = false
  },
}

const patience: Job<number> = {
  // It stays, so that the user is told once.
  run: (_, ms, tell) => Effect.andThen(Effect.delay(Effect.sync(tell), ms), Effect.never),
  done: (state) => warn(state, "Still waiting for the opencode server."),
}

const holdLock: Job<void, Lock | "held elsewhere" | "cancel"> = {
  run: ({ locks, ref }, _, tell) =>
    Effect.flatMap(
      locks.take(ref.id, () => tell("cancel")),
      (lock) => (tell(lock ?? "held elsewhere"), lock ? Effect.never : Effect.sleep(LOCK_POLL_MS)),
    ).pipe(Effect.scoped, Effect.forever),
  done(state, lock) {
    if (lock === "cancel") return cancel(state)
    state.lockedElsewhere = lock === "held elsewhere"
    state.holdsLock = lock !== "held elsewhere"
    // Another private server's work is on no feed of ours.
    if (!state.turn && (lock === "held elsewhere" ? isUpToDate(state) : lock.changedHands)) state.recordDue = true
  },
}
