// Work under way, whatever its origin: follows its executions one after another, and gives it one answer.
import * as Effect from "effect/Effect"
import { announceActivity } from "../activity.ts"
import { dismissAsks } from "../asks.ts"
import { reported } from "../background.ts"
import { isUpToDate, seal, show, type Source } from "../following.ts"
import type { Event, Mark, Selection, Signal } from "../model/events.ts"
import { DELETED, Failure, failure } from "../model/failure.ts"
import type { Answer, StopReason } from "../ports/editor.ts"
import type { Budget } from "../ports/requests.ts"
import type { Ref } from "../ports/store.ts"
import { abort, refOf, start, timer, type Job, type State } from "../state.ts"
import { retryOverwrites } from "../transcript/overwrites.ts"
import type { News } from "../transcript/transcript.ts"
import { count, explained, meaningOf, noFacts, type Facts } from "./answer.ts"
import { isTurns } from "./attribution.ts"
import { checkBudget } from "./budget.ts"
import { stopAbandoned, stopWork, wakingBy, type Stop, type Whose } from "./cancel.ts"
import { isCatchingUp } from "./cleanup.ts"
import { advance, begin, type Execution, type Input, type Verdict } from "./execution.ts"
import { endingNote, type Ended } from "./notes.ts"
import { respondTo, type Waiting } from "./queue.ts"
import { advanceSteers, endSteers, giveUpSteers, steerDelivered, type Steer } from "./steering.ts"
import { followUp } from "./submission.ts"

export type Origin = "prompt" | "wake-up" | "other client" | "earlier run"

export interface Turn {
  readonly origin: Origin
  /** Its first input. */
  readonly id: string
  /** Only work that began with our prompt has a request to answer. */
  readonly prompt?: Waiting
  readonly selection: Selection
  readonly budget: Budget
  /** `checking` is between executions. Once `closing`, the ending is known and waits for the clean-up. */
  phase: "running" | "checking" | "closing"
  /** The agent has it, so the editor is told that it runs. */
  accepted: boolean
  /** All whose work is this turn's: submissions, steers, and the reports of what it started. */
  readonly inputs: Set<string>
  /** The id that we gave a command, until the server's own is known. */
  unnamed?: string
  /** Another client's message has joined it, and what follows is not ours. */
  joined?: boolean
  execution?: { readonly session: string; readonly report: boolean; state: Execution }
  /** For executions that begin to be followed late. */
  readonly heard: (Mark & { session: string })[]
  stored: (Mark & { session: string })[]
  gap: boolean
  /** Background subagents whose report has yet to be seen through, with their parents. */
  readonly awaited: Map<string, string>
  readonly steers: Steer[]
  readonly followUps: Set<"blank" | "format">
  readonly facts: Facts
  output?: Answer["output"]
  ending: StopReason | Failure
  stop?: Stop
  /** What is being stopped with it. */
  stopping?: Whose
  /** The server may still be at work on it. */
  unsettled?: boolean
  /** It has waited for the server as long as it may. */
  expired?: boolean
}

const TIDY_MS = 2000
/** A healthy turn's terminal event follows idle within this time, and so costs no further request. */
const SYNC_DELAY_MS = 25
/** Deleting a session interrupts it first, which looks like a user's stop until the deletion follows. */
const DELETION_MS = 150
const EXECUTION_JOBS = ["wait", "sync", "drain"]

export function beginTurn(
  state: State,
  about: Pick<Turn, "origin" | "id" | "prompt" | "selection" | "budget" | "gap">,
): Turn {
  return (state.turn = {
    ...about,
    phase: "running",
    accepted: about.origin !== "prompt",
    inputs: new Set([about.id]),
    heard: [],
    stored: [],
    awaited: new Map(),
    steers: about.prompt?.steers ?? [],
    followUps: new Set(),
    facts: noFacts(),
    ending: "end_turn",
  })
}

/** Follows an input, or the report of a subagent, to its execution's end. */
export function follow(state: State, turn: Turn, session: string, target: string, report = false): void {
  const heard = turn.heard.filter((mark) => mark.session === session)
  turn.phase = "running"
  turn.execution = { session, report, state: begin({ target, heard, gap: turn.gap, drainMs: state.options.drainMs }) }
}

export function tellExecution(
  state: State,
  told: Exclude<Input, { type: "read" }> | { type: "read"; busy: boolean },
): void {
  const { turn } = state
  const execution = turn?.execution
  if (!turn || !execution) return
  const { session } = execution
  const input = told.type === "read" ? { ...told, marks: turn.stored.filter((mark) => mark.session === session) } : told
  const [next, commands] = advance(execution.state, input)
  execution.state = next
  for (const command of commands) {
    if (command.type === "wait") {
      // A background subagent's end wakes its parent with a report.
      const first = execution.report && next.target ? [refOf(state, next.target)] : []
      start(state, "wait", wait, [...first, refOf(state, session)])
    } else if (command.type === "sync") start(state, "sync", sync, refOf(state, session))
    else if (command.type === "timer") start(state, "drain", drain, command.ms)
    else if (command.type === "read") state.recordDue = true
    else if (command.type === "finish") endExecution(state, turn, command.verdict)
  }
}

const failExecution = (state: State, cause: Failure): void => tellExecution(state, { type: "failed", failure: cause })

const wait: Job<readonly Ref[]> = {
  run: ({ backend }, sessions) => Effect.forEach(sessions, (session) => backend.wait(session), { discard: true }),
  done: (state) => tellExecution(state, { type: "idle" }),
  failed: (state, cause) => failExecution(state, cause.errorName === "session.not-found" ? DELETED : cause),
}

const sync: Job<Ref> = {
  run: ({ backend }, session) => Effect.andThen(Effect.sleep(SYNC_DELAY_MS), () => backend.caughtUp(session)),
  done: (state) => tellExecution(state, { type: "caught up" }),
  // The whole drain is waited for instead.
  failed() {},
}

const drain = timer((state) => tellExecution(state, { type: "timer" }))

export function hearMark(state: State, session: string, mark: Mark, source: Source): void {
  const { turn } = state
  if (!turn || source === "replayed") return
  turn[source].push({ ...mark, session })
  if (mark.type === "delivered") steerDelivered(state, turn, mark.id)
  if (source === "heard" && session === turn.execution?.session) tellExecution(state, { type: "heard", mark })
}

export function hear(state: State, turn: Turn, event: Event | Signal, source: Source = "heard"): void {
  const { facts } = turn
  if (event.type === "restored") facts.restarted ||= event.restarted
  if (event.type === "gap") turn.gap = true
  if (event.type === "gap") tellExecution(state, event)
  if (!("session" in event) || event.session !== (turn.execution?.session ?? state.ref.id)) return
  if (event.type === "trouble") facts.trouble ??= event.text
  if (event.type === "answered") facts.rejected = event.rejected
  if (source === "heard") tellExecution(state, { type: "activity" })
}

export function countNews(state: State, turn: Turn, news: News): void {
  if (!isTurns(state, news.type === "subagent" ? news.id : (news.child ?? state.ref.id))) return
  if (!turn.accepted) accept(state, turn, turn.id)
  // A cancel stops the work that has joined ours, which does not make it ours.
  if (!turn.joined || !turn.stop) count(turn.facts, news)
  if (news.type === "step") checkBudget(state, turn, news)
  if (news.type === "subagent" && news.background && news.status === "running")
    turn.awaited.set(news.id, news.child ?? state.ref.id)
}

/** The agent has the prompt. This comes before any of its work is sent. */
export function accept(state: State, turn: Turn, id: string): void {
  if (turn.accepted || !turn.prompt) return
  turn.accepted = true
  respondTo(state, turn.prompt, { accepted: id })
  announceActivity(state)
}

function endExecution(state: State, turn: Turn, { outcome, accepted, left }: Verdict): void {
  const { session, report, state: execution } = turn.execution ?? {}
  abort(state, ...EXECUTION_JOBS)
  turn.execution = undefined
  turn.phase = "checking"
  if (accepted === true) accept(state, turn, execution?.target ?? turn.id)
  if (report) turn.awaited.delete(execution?.target ?? "")
  turn.unsettled ||= left === "work"
  if (left && !report && turn.origin === "prompt" && !execution?.delivered)
    state.chores.push({ type: "withdraw", id: execution?.target ?? turn.id })

  const missing = report && outcome.type === "failed" && outcome.failure.errorName === "prompt.undelivered"
  if (missing) reported(state, { source: execution?.target ?? "" })
  // Whoever stops a subagent takes its report away too.
  const instead: Ended = turn.facts.subagentStopped ? { type: "interrupted", reason: "user" } : { type: "lost" }
  const meaning = explained(state, meaningOf(missing ? instead : outcome, turn.facts))
  // A subagent's own end shows in its call.
  if (session === state.ref.id || left === "work")
    turn.ending = meaning instanceof Failure ? meaning.with({ accepted: turn.accepted || accepted }) : meaning
  if (outcome.type === "interrupted" && !turn.stop) start(state, "check", lookForDeletion, undefined)
}

const lookForDeletion: Job<void, boolean> = {
  run: ({ backend, ref }) =>
    Effect.andThen(Effect.sleep(DELETION_MS), () => backend.get(ref)).pipe(
      Effect.timeoutOption(TIDY_MS),
      Effect.match({ onSuccess: () => false, onFailure: ({ errorName }) => errorName === "session.not-found" }),
    ),
  done({ turn }, deleted) {
    if (turn && deleted) turn.ending = DELETED.with({ accepted: turn.accepted })
  },
}

export function advanceTurn(state: State): void {
  const { turn } = state
  if (!turn || state.reading) return
  if (turn.phase === "running") return advanceSteers(state, turn)
  // The record is about to show more of its work.
  if (turn.phase === "checking" && turn.ending === "end_turn" && !turn.stop && !isUpToDate(state)) return
  while (turn.phase === "checking" && !state.jobs.has("check")) goOn(state, turn)
  if (turn.phase === "closing" && isTidy(state, turn)) answer(state, turn)
}

function goOn(state: State, turn: Turn): void {
  const [next] = turn.awaited
  if (turn.ending !== "end_turn" || turn.stop) return close(state, turn)
  if (!state.backend && next)
    return void (turn.ending = failure("server.unreachable", "The opencode server was lost.", true))
  if (!next) return followRest(state, turn) || followUp(state, turn) ? undefined : close(state, turn)
  const [child, parent] = next
  // The same subagent may have reported before.
  const seen = turn.heard.findLastIndex((mark) => "report" in mark && mark.report?.source === child)
  if (state.background.has(child)) turn.heard.splice(0, seen + 1)
  follow(state, turn, parent, child, true)
  tellExecution(state, { type: "acknowledged", id: child })
}

/** A steer or a report can begin another execution before the turn has its answer, which then waits for that too. */
function followRest(state: State, turn: Turn): boolean {
  for (const [session, { input }] of state.position.underway) {
    if (!turn.inputs.has(input) || state.inputs.get(input)) continue
    state.inputs.set(input, true)
    follow(state, turn, session, input)
    tellExecution(state, { type: "acknowledged", id: input })
    return true
  }
  return false
}

function close(state: State, turn: Turn): void {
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
  const { turn } = state
  if (!turn?.inputs.has(id)) return
  accept(state, turn, id)
  turn.unsettled = true
  stopWork(state, turn, true, true)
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

function isTidy(state: State, turn: Turn): boolean {
  if (turn.expired || !state.backend || state.choreFailures > 0) return true
  // An interrupt that has had its effect need not be confirmed before the answer.
  const waits = state.chores.some((chore) => chore.type !== "stop" || chore.sources.length > 0)
  return !waits && state.overwrites.due.length === 0 && !state.jobs.has("check")
}

function answer(state: State, turn: Turn): void {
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
    [...state.background.values()].some(({ kind }) => kind === "subagent") ||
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
