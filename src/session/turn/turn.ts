// Work under way, whatever its origin: follows its executions one after another.
import * as Effect from "effect/Effect"
import { announceActivity } from "../activity.ts"
import { reported } from "../background.ts"
import { isUpToDate, type Source } from "../following.ts"
import type { Event, Mark, Selection, Signal } from "../model/events.ts"
import { DELETED, Failure, failure } from "../model/failure.ts"
import type { Answer, StopReason } from "../ports/editor.ts"
import type { Budget } from "../ports/requests.ts"
import type { Ref } from "../ports/store.ts"
import { abort, refOf, start, timer, type Job, type State } from "../state.ts"
import type { News } from "../transcript/transcript.ts"
import { count, explained, meaningOf, noFacts, type Facts } from "./answer.ts"
import { isTurns } from "./attribution.ts"
import { checkBudget } from "./budget.ts"
import { type Stop, type Whose } from "./cancel.ts"
import { answer, close, isTidy } from "./ending.ts"
import { advance, begin, type Execution, type Input, type Verdict } from "./execution.ts"
import { type Ended } from "./notes.ts"
import { respondTo, type Waiting } from "./queue.ts"
import { advanceSteers, steerDelivered, type Steer } from "./steering.ts"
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

export const TIDY_MS = 2000
/** A healthy turn's terminal event follows idle within this time, and so costs no further request. */
const SYNC_DELAY_MS = 25
/** Deleting a session interrupts it first, which looks like a user's stop until the deletion follows. */
const DELETION_MS = 150
/** Between a subagent's end and its report, nothing shows as at work. A server under load can be slow there. */
const LATE_REPORT_MS = 5000
export const EXECUTION_JOBS = ["wait", "sync", "drain"]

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
export function follow(
  state: State,
  turn: Turn,
  session: string,
  target: string,
  report = false,
  drainMs = state.options.drainMs,
): void {
  const heard = turn.heard.filter((mark) => mark.session === session)
  turn.phase = "running"
  turn.execution = { session, report, state: begin({ target, heard, gap: turn.gap, drainMs }) }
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

export const failExecution = (state: State, cause: Failure): void =>
  tellExecution(state, { type: "failed", failure: cause })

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
  const missing = report && outcome.type === "failed" && outcome.failure.errorName === "prompt.undelivered"
  // Whoever stops a subagent, or the execution that its report waits for, takes the report away too.
  const last = turn.stored.findLast((mark) => mark.session === session && mark.type === "ended")
  const stopped = turn.facts.subagentStopped || (last?.type === "ended" && last.outcome.type === "interrupted")
  if (missing && !stopped && session && execution?.target && execution.drainMs < LATE_REPORT_MS) {
    follow(state, turn, session, execution.target, true, LATE_REPORT_MS)
    return tellExecution(state, { type: "acknowledged", id: execution.target })
  }

  turn.execution = undefined
  turn.phase = "checking"
  if (accepted === true) accept(state, turn, execution?.target ?? turn.id)
  if (report) turn.awaited.delete(execution?.target ?? "")
  turn.unsettled ||= left === "work"
  if (left && !report && turn.origin === "prompt" && !execution?.delivered)
    state.chores.push({ type: "withdraw", id: execution?.target ?? turn.id })

  if (missing) reported(state, { source: execution?.target ?? "" })
  const instead: Ended = stopped ? { type: "interrupted", reason: "user" } : { type: "lost" }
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
