// Stop means stop: the work that runs, its subagents at every depth, the background shells that it started, and
// whatever their end would wake.
import type { BackgroundWork } from "../background.ts"
import { cancelCommand } from "../commands/running.ts"
import type { Failure } from "../model/failure.ts"
import type { Request } from "../ports/requests.ts"
import { failFirst } from "../requests.ts"
import { abort, refOf, respond, start, warn, type State } from "../state.ts"
import { isCatchingUp } from "./cleanup.ts"
import { answerUnsent, unsent } from "./queue.ts"
import type { Source } from "./stop.ts"
import { expire } from "./ending.ts"
import { tellExecution, type Turn } from "./turn.ts"

/** Why we have stopped a turn. */
export type Stop =
  | { readonly type: "cancel" | "close" | "timeout" | "maxSteps" | "maxCost" }
  | { readonly type: "failure"; readonly cause: Failure }

/** The subagents that go back to these inputs, and perhaps the shells. */
export interface Whose {
  readonly inputs: ReadonlySet<string>
  readonly shells: boolean
}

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
  const whose = { inputs: new Set(state.inputs.keys()), shells: true }
  stopSources(state, [...state.background.values()], { whose })
  // The feed may not have told us of all that runs.
  if (state.turn && !isCatchingUp(state)) state.chores.push({ type: "catch up", whose })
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
  if (running && turn.joined && current !== undefined && turn.stop?.type === "cancel") turn.inputs.add(current)
  const whose = (turn.stopping = { inputs: turn.inputs, shells })
  const work = startedBy(state, whose)
  const reported = [...turn.awaited].flatMap(([id, parent]): Source[] =>
    state.background.has(id) ? [] : [{ kind: "subagent", id, parent: refOf(state, parent), over: true }],
  )
  reported.push(...wakingBy(state, whose))
  turn.awaited.clear()
  if (!running && work.length + reported.length === 0) return settleLater(state, turn, whose)
  const behind = theirs && !turn.accepted ? turn.id : undefined
  const spared = theirs && turn.accepted && !turn.joined && turn.stop?.type !== "cancel"
  const session = turn.execution?.session ?? state.ref.id
  // A subagent usually ends with its caller, but not with one that has died of a failed write.
  const called = state.transcript.calls
    .working()
    .filter((child) => !state.background.has(child) && turn.inputs.has(state.origins.get(child) ?? ""))
  const sessions = spared ? [] : [...new Set([state.ref.id, session, ...called])]
  stopSources(state, work, { sources: reported, behind, sessions })
  turn.unsettled ||= work.length + reported.length > 0
  settleLater(state, turn, whose)
}

/** What the server did before it stopped is taken from the record, so that none of it leaks into the next turn. */
function settleLater(state: State, turn: Turn, whose: Whose): void {
  if (!turn.unsettled) return
  const last = state.chores.at(-1)
  if (last?.type === "catch up" && !last.reading) state.chores.pop()
  state.chores.push({ type: "catch up", whose })
}

const isOf = (state: State, { inputs, shells }: Whose, { id, kind }: Source): boolean =>
  (shells || kind === "subagent") && inputs.has(state.origins.get(id) ?? id)

const startedBy = (state: State, whose: Whose): BackgroundWork[] =>
  [...state.background.values()].filter((work) => !work.stopping && isOf(state, whose, work))

/** Those whose end has woken an agent, or is about to. */
export function wakingBy(state: State, whose: Whose): Source[] {
  const woken = [...state.position.underway].flatMap(([session, { report }]) =>
    report ? [{ ...report, session }] : [],
  )
  return [...woken, ...state.reports.values()]
    .map(({ kind, source, session }) => ({ kind, id: source, parent: refOf(state, session), over: true }))
    .filter((source) => isOf(state, whose, source))
}

export function stopBackground(state: State, whose: Whose): void {
  const work = startedBy(state, whose)
  const theirs = state.busy && !state.ours.has(state.position.underway.get(state.ref.id)?.input ?? "")
  const sources = wakingBy(state, whose)
  if (work.length + sources.length > 0)
    stopSources(state, work, { sources, whose, elsewhere: false, sessions: theirs ? [] : [state.ref.id] })
}

/** The subagents whose caller has died of a failed write, where we learn of them only after a stop. */
export function stopAbandoned(state: State): void {
  const { transcript, position, background, ref } = state
  const abandoned = [...position.underway].flatMap(([child, { report }]) => {
    const [, caller = ref.id] = transcript.calls.lineOf(child)
    return report || background.has(child) || position.underway.has(caller) ? [] : child
  })
  if (abandoned.length === 0) return
  const sessions = abandoned.map((id) => refOf(state, id))
  state.chores.push({ type: "stop", sessions, sources: [], elsewhere: false }, { type: "catch up" })
}

export function stopSources(
  state: State,
  work: readonly BackgroundWork[],
  more: { sources?: Source[]; behind?: string; sessions?: string[]; whose?: Whose; elsewhere?: boolean } = {},
): void {
  const fresh = work.filter(({ stopping }) => !stopping)
  if (fresh.length === 0 && !more.sessions && (state.turn || !(state.busy || state.lockedElsewhere))) return
  for (const each of fresh) each.stopping = true
  const { sources = [], behind, sessions = [state.ref.id], whose, elsewhere = state.lockedElsewhere } = more
  state.chores.push({
    type: "stop",
    sources: [...fresh, ...sources],
    behind,
    elsewhere,
    sessions: sessions.map((id) => refOf(state, id)),
  })
  if (fresh.length + sources.length > 0 || !state.turn) state.chores.push({ type: "catch up", whose })
  state.choreFailures = 0
  // What their end wakes is stopped at once, and is no work to show.
  state.muted ||= !state.turn && !state.busy && fresh.length > 0 && sessions.length > 0 && "woken"
}

/** Something that the turn needs has failed. If the server works, the turn is stopped there as a cancel would. */
export function failWork(state: State, cause: Failure, serverWorks = false): void {
  const { turn } = state
  if (state.command && cause.errorName === "internal") return cancelCommand(state, cause)
  if (!turn && cause.errorName === "internal") return failIdle(state, cause)
  if (!turn) return serverWorks ? warn(state, cause.message) : undefined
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
