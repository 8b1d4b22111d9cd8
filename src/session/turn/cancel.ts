// Stop means stop: the work that runs, its subagents at every depth, the background shells that it started, and
// whatever their end would wake.
import type { BackgroundWork } from "../background.ts"
import { cancelCommand } from "../commands/running.ts"
import type { Failure } from "../model/failure.ts"
import type { Request } from "../ports/requests.ts"
import { failFirst } from "../requests.ts"
import { abort, refOf, respond, start, warn, type State } from "../state.ts"
import { answerUnsent, unsent } from "./queue.ts"
import type { Source } from "./stop.ts"
import { expire, tellExecution, type Turn } from "./turn.ts"

/** Why we have stopped a turn. */
export type Stop =
  | { readonly type: "cancel" | "close" | "timeout" | "maxSteps" | "maxCost" }
  | { readonly type: "failure"; readonly cause: Failure }

/** Cancel is promised an answer within 5 s. */
const CANCEL_MS = 4000

export function cancel(state: State, only?: Request): void {
  const { turn } = state
  const tookBack = cancelPrompts(state, only)
  if (only ? turn?.prompt?.request !== only : tookBack && (!turn || turn.origin === "other client")) return
  if (turn) stopTurn(state, turn, { type: "cancel" })
  else if (state.busy || state.lockedElsewhere) stopSources(state, [])
}

/** Answers the prompts that have not been sent, and says whether there were any. */
export function cancelPrompts(state: State, only?: Request): boolean {
  const named = (request: Request): boolean =>
    only ? request === only : request.type === "prompt" || request.type === "rewind"
  const [waiting, received] = [state.queue.filter(({ request }) => named(request)), state.requests.filter(named)]
  if (state.command && named(state.command.waiting.request)) cancelCommand(state)
  for (const each of waiting) answerUnsent(state, each, "cancelled")
  for (const request of received) {
    state.requests.splice(state.requests.indexOf(request), 1)
    if (request.type === "prompt" || request.type === "rewind") respond(state, request, unsent("cancelled"))
  }
  return waiting.length + received.length > 0
}

/** Whoever started it, and the shells of earlier turns too. */
export function stopEverything(state: State): void {
  cancelPrompts(state)
  state.stopped = {
    turn: state.turn !== undefined,
    background: [...state.background.values()].map(({ title }) => title),
  }
  cancel(state)
  stopSources(state, [...state.background.values()])
}

export function stopTurn(state: State, turn: Turn, stop: Stop): void {
  if (turn.stop) return
  turn.stop = stop
  start(state, "deadline", expire, CANCEL_MS)
  if (turn.phase === "checking") abort(state, "check")
  stopWork(state, turn, true, turn.phase !== "closing")
  // The stop clears the report away, so none may come.
  if (!turn.execution?.report) return
  abort(state, "wait", "sync", "drain")
  Object.assign(turn, { execution: undefined, phase: "checking" })
}

/** Adds the chore that stops what the turn has started, unless that has been seen to. */
export function stopWork(state: State, turn: Turn, shells: boolean, running = turn.unsettled && !turn.stop): void {
  const current = state.position.underway.get(state.ref.id)?.input
  // Our prompt may have lost a race to another client's, or theirs may run while we wait for a subagent.
  const theirs = current !== undefined && !turn.inputs.has(current)
  if (turn.joined && current !== undefined && turn.stop?.type === "cancel") turn.inputs.add(current)
  const work = startedBy(state, turn.inputs).filter(({ kind }) => shells || kind === "subagent")
  const reported = [...turn.awaited].flatMap(([id, parent]): Source[] =>
    state.background.has(id) ? [] : [{ kind: "subagent", id, parent: refOf(state, parent), over: true }],
  )
  turn.awaited.clear()
  if (!running && work.length + reported.length === 0) return settleLater(state, turn)
  const behind = theirs && !turn.accepted ? turn.id : undefined
  const spared = theirs && turn.accepted && !turn.joined && turn.stop?.type !== "cancel"
  const session = turn.execution?.session ?? state.ref.id
  stopSources(state, work, { sources: reported, behind, sessions: spared ? [] : [...new Set([state.ref.id, session])] })
  turn.unsettled ||= work.length + reported.length > 0
  settleLater(state, turn)
}

/** What the server did before it stopped is taken from the record, so that none of it leaks into the next turn. */
function settleLater(state: State, turn: Turn): void {
  if (!turn.unsettled) return
  const last = state.chores.at(-1)
  if (last?.type === "catch up" && !last.reading) last.inputs = turn.inputs
  else state.chores.push({ type: "catch up", inputs: turn.inputs })
}

export const startedBy = (state: State, inputs: ReadonlySet<string>): BackgroundWork[] =>
  [...state.background.values()].filter(({ id, stopping }) => !stopping && inputs.has(state.origins.get(id) ?? id))

export function stopBackground(state: State, inputs: ReadonlySet<string>): void {
  const work = startedBy(state, inputs)
  const theirs = state.busy && !state.ours.has(state.position.underway.get(state.ref.id)?.input ?? "")
  if (work.length > 0) stopSources(state, work, { sessions: theirs ? [] : [state.ref.id] })
}

export function stopSources(
  state: State,
  work: readonly BackgroundWork[],
  more: { sources?: Source[]; behind?: string; sessions?: string[] } = {},
): void {
  const fresh = work.filter(({ stopping }) => !stopping)
  if (fresh.length === 0 && !more.sessions && (state.turn || !(state.busy || state.lockedElsewhere))) return
  for (const each of fresh) each.stopping = true
  const { sources = [], behind, sessions = [state.ref.id] } = more
  const elsewhere = state.lockedElsewhere
  state.chores.push({
    type: "stop",
    sources: [...fresh, ...sources],
    behind,
    elsewhere,
    sessions: sessions.map((id) => refOf(state, id)),
  })
  if (fresh.length > 0) state.chores.push({ type: "catch up", inputs: new Set() })
  state.choreFailures = 0
  // What their end wakes belongs to no turn.
  state.muted ||= !state.turn && fresh.length > 0
}

/** Something that the turn needs has failed. If the server works, the turn is stopped there as a cancel would. */
export function failWork(state: State, cause: Failure, serverWorks = false): void {
  const { turn } = state
  if (state.command && cause.errorName === "internal") return cancelCommand(state, cause)
  if (!turn) return cause.errorName === "internal" || serverWorks ? failIdle(state, cause) : undefined
  if (serverWorks || !turn.execution) return stopTurn(state, turn, { type: "failure", cause })
  tellExecution(state, { type: "failed", failure: cause })
}

function failIdle(state: State, cause: Failure): void {
  const [waiting] = state.queue
  const [request] = state.requests
  if (waiting) answerUnsent(state, waiting, cause.with({ accepted: false }))
  else if (request) failFirst(state, cause)
  else warn(state, cause.message)
}
