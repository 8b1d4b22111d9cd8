// The end of a turn: what it leaves is cleared away, and it gets its one answer.
import { announceActivity } from "../activity.ts"
import { dismissAsks } from "../asks.ts"
import { isUpToDate, seal, show } from "../following.ts"
import { Failure, failure } from "../model/failure.ts"
import type { Answer } from "../ports/editor.ts"
import { abort, start, timer, type State } from "../state.ts"
import { retryOverwrites } from "../transcript/overwrites.ts"
import { isTurns } from "./attribution.ts"
import { stopAbandoned, stopSources, stopWork, wakingBy } from "./cancel.ts"
import { isCatchingUp } from "./cleanup.ts"
import { endingNote } from "./notes.ts"
import { respondTo } from "./queue.ts"
import { endSteers, giveUpSteers } from "./steering.ts"
import { accept, EXECUTION_JOBS, failExecution, TIDY_MS, type Turn } from "./turn.ts"

export function close(state: State, turn: Turn): void {
  turn.phase = "closing"
  // The stop has also reached an execution that was not followed to its end.
  if (turn.stop && isTurns(state, state.ref.id)) turn.unsettled ||= state.position.underway.has(state.ref.id)
  const { ending, stop, origin, unsettled } = turn
  const stopped = stop !== undefined || ending === "cancelled"
  const ours = origin === "prompt" || origin === "wake-up"
  const cutShort = ending !== "end_turn" && wakingBy(state, { inputs: turn.inputs, shells: false }).length > 0
  if (stop || (ours && (stopped || unsettled || cutShort || turn.awaited.size > 0)))
    stopWork(state, turn, stopped || unsettled === true)
  if (stop && !isCatchingUp(state)) stopAbandoned(state)
  // Other work may have been hit by the interrupt.
  if (stop && !isCatchingUp(state) && state.position.underway.has(state.ref.id)) state.chores.push({ type: "catch up" })
  endSteers(state, turn)
  if (ending === "refusal" && !stop && origin === "prompt") state.chores.push({ type: "drop", prompt: turn.id })
  if (goingOn(state, turn).length === 0 && !turn.unsettled && !isCatchingUp(state))
    seal(state, stopped ? "cancelled" : "failed")
  for (const ask of dismissAsks(state, turn.unsettled === true)) state.chores.push({ type: "dismiss", ask })
  if (state.backend) retryOverwrites(state)
  if (!isTidy(state, turn) && !state.jobs.has("deadline") && !turn.expired) start(state, "deadline", expire, TIDY_MS)
}

/** Another client has made the server take up a prompt that had failed, before we could take it back. */
export function tookUpAfterAll(state: State, id: string): void {
  const { turn, position, ref } = state
  if (turn?.inputs.has(id)) {
    accept(state, turn, id)
    turn.unsettled = true
    stopWork(state, turn, true, true)
  } else if (!turn && position.underway.get(ref.id)?.input === id)
    // The server was so slow to say so that the turn has its answer.
    stopSources(state, [], { sessions: [ref.id], whose: { inputs: new Set([id]), shells: true } })
}

/** Ends the turn's waiting for the server. */
export const expire = timer((state) => {
  if (state.turn) state.turn.expired = true
  abort(state, "check")
  failExecution(state, failure("server.unreachable", "opencode did not stop in time."))
})

/** The inputs whose work outlasts the turn: another client's, or what it has woken and nobody stops. */
function goingOn(state: State, { id, inputs, stopping }: Turn): string[] {
  return [...state.position.underway.values()].flatMap(({ input, report }) => {
    const stopped = stopping && (stopping.shells || report?.kind !== "shell")
    return state.inputs.get(input) === false && (!inputs.has(input) || (input !== id && !stopped)) ? input : []
  })
}

export function isTidy(state: State, turn: Turn): boolean {
  if (turn.expired || !state.backend || state.choreFailures > 0) return true
  // An interrupt that has had its effect need not be confirmed before the answer.
  const waits = state.chores.some((chore) => chore.type !== "stop" || chore.sources.length > 0)
  return !waits && state.overwrites.due.length === 0 && !state.jobs.has("check")
}

export function answer(state: State, turn: Turn): void {
  const { stop } = turn
  let ending = stop?.type === "failure" ? stop.cause.with({ accepted: turn.accepted || "unknown" }) : turn.ending
  if (stop && stop.type !== "failure") ending = stop.type === "maxSteps" ? "max_turn_requests" : "cancelled"
  const pending = state.chores.some(({ type }) => type === "withdraw")
  // While the server may still hold the prompt, another client could make it run.
  if (ending instanceof Failure && (turn.accepted || (!ending.accepted && pending)))
    ending = ending.with({ accepted: turn.accepted || "unknown" })
  if (ending instanceof Failure) state.settings.loginDoubtful ||= ending.errorName === "provider.auth"
  const left = goingOn(state, turn)
  if (left.length === 0) seal(state, ending instanceof Failure ? "failed" : "cancelled")
  const budget =
    stop?.type === "timeout" || stop?.type === "maxSteps" || stop?.type === "maxCost" ? stop.type : undefined
  const note = (turn.accepted || ending !== "cancelled") && endingNote(turn.id, { ending, budget })
  if (note) show(state, note)
  state.muted = isCatchingUp(state) && "answered"
  for (const id of turn.inputs) if (state.inputs.has(id) && !left.includes(id)) state.inputs.set(id, true)
  leaveTurn(state, turn, ending, budget)
  if (!state.muted && isUpToDate(state)) moveOn(state)
}

/** Nothing older than this can change any more, so a catch-up need not read it. */
export function moveOn(state: State): void {
  if (state.turn) return
  const subagents =
    state.background.values().some(({ kind }) => kind === "subagent") ||
    [...(state.reading?.record.history.active ?? [])].some((session) => session !== state.ref.id)
  if (state.position.underway.size === 0 && !subagents)
    state.since = Math.max(state.since, state.transcript.sealedUntil)
}

/** Stops following the turn, and gives its answer. */
export function leaveTurn(state: State, turn: Turn, ending: Answer["ending"], budget?: Answer["budget"]): void {
  const { usage, cost, reply, files } = turn.facts
  const { model } = turn.selection
  const output = ending === "end_turn" ? turn.output : undefined
  const given: Answer = { ending, budget, usage, cost, model, output, text: reply.text, files: [...files] }
  abort(state, ...EXECUTION_JOBS, "check", "deadline", "timeout")
  giveUpSteers(state, turn)
  state.turn = undefined
  const theirs = turn.origin !== "prompt" && ending instanceof Failure && ending.errorName === "session.detached"
  if (turn.accepted && !theirs) announceActivity(state, given)
  const { request } = turn.prompt ?? {}
  // The editor may have loaded the session under another name since it sent the prompt.
  const first = request?.type === "prompt" ? state.views.get(request.name) : undefined
  if (first && first !== state.editor && turn.accepted)
    state.commands.push({
      type: "send",
      editor: first,
      update: { type: "activity", activity: state.activity, answer: given },
    })
  if (turn.prompt) respondTo(state, turn.prompt, given)
}
