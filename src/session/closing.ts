// Closing stops all that we started, unless work is to keep running. Another client's work is left alone.
import * as Effect from "effect/Effect"
import { withdrawDialogs } from "./asks.ts"
import { replaceServers } from "./mcp.ts"
import { failure, type Failure } from "./model/failure.ts"
import type { RequestOf } from "./ports/requests.ts"
import type { Submission } from "./ports/work.ts"
import { respond, served, start, timer, type Job, type State } from "./state.ts"
import { dropOutputs } from "./transcript/shell-output.ts"
import { cancelPrompts, stopBackground, stopEverything, stopTurn } from "./turn/cancel.ts"
import { answerUnsent, type Waiting } from "./turn/queue.ts"
import { leaveTurn } from "./turn/ending.ts"

type Close = RequestOf<"close">

/** How long a close waits for the server once the turn has its answer. The clean-up goes on behind it. */
const CLOSE_MS = 2000

const DETACHED = failure(
  "session.detached",
  "The turn goes on in opencode's server. Load the session to follow it.",
  true,
)

const keepsRunning = (state: State, { all }: Close): boolean => state.options.keepRunning && !all

/** Runs when the request arrives, whatever is ahead of it. */
export function beforeClose(state: State, request: Close): void {
  if (request.all) return stopEverything(state)
  if (keepsRunning(state, request)) return
  cancelPrompts(state)
  const { turn } = state
  if (turn && [...turn.inputs].some((input) => state.ours.has(input))) stopTurn(state, turn, { type: "close" })
}

export function advanceClose(state: State, request: Close): void {
  const { turn, jobs } = state
  if (!state.closed) {
    if (state.command) return
    const keeps = keepsRunning(state, request)
    if (turn?.stop || (keeps && (jobs.has("submit") || turn?.phase === "closing"))) return
    if (keeps && state.queue.length > 0) return handOver(state)
    if (turn) leaveTurn(state, turn, DETACHED)
    if (!state.serving) {
      state.serving = true
      if (!keeps) stopBackground(state, { inputs: state.ours, shells: true })
      // Work that goes on needs its tools.
      if (!keeps || (!turn && state.background.size === 0)) replaceServers(state, [])
      start(state, "close", expire, CLOSE_MS)
    }
    const clearing = state.chores.some(({ type }) => type !== "sweep") || jobs.has("remove mcp")
    if (clearing && state.backend && state.choreFailures === 0 && jobs.has("close")) return
    shut(state)
  }
  respond(state, request, undefined)
  served(state)
}

const expire = timer(() => {})

function shut(state: State): void {
  withdrawDialogs(state)
  dropOutputs(state)
  for (const work of state.background.values()) work.adopted = false
  state.asks.clear()
  state.settledAsks.clear()
  state.keys.clear()
  state.views.clear()
  state.subagentViews.clear()
  state.mcp = []
  state.editor = undefined
  state.closed = failure("session.not-found", "The session has been closed.", false)
}

/** A prompt that still waits here would be lost, so it goes to wait in opencode. */
function handOver(state: State): void {
  const [waiting] = state.queue
  if (!waiting || state.jobs.has("hand over") || !state.holdsServer || !state.backend) return
  const { intent, selection } = waiting
  if (!intent || intent.type === "own") return answerUnsent(state, waiting, "cancelled")
  const id = state.backend.inputId()
  const submission = { ...intent, id, selection, spellings: state.places.spellings, queued: true }
  start(state, "hand over", submitQueued, { waiting, submission, held: state.turn ? selection : state.settings.held })
}

const submitQueued: Job<{ waiting: Waiting; submission: Submission; held: Submission["selection"] }> = {
  run: ({ backend, ref }, { submission, held }) =>
    Effect.asVoid(Effect.andThen(backend.select(ref, held, submission.selection), backend.submit(ref, submission))),
  done: (state, _, { waiting }) => answerUnsent(state, waiting, DETACHED),
  failed: (state, cause: Failure, { waiting }) => answerUnsent(state, waiting, cause),
}
