// Follows the session and its subagents: takes the feed's events in order, catches up from the record when it must,
// and passes what is new to the editor and to the turn.
import * as Effect from "effect/Effect"
import { subagentEnded } from "./activity.ts"
import { raise, reconcile, settle } from "./asks.ts"
import { followBackground, keepShells, reported, reportedEarly } from "./background.ts"
import { loseServer } from "./holds.ts"
import { isOver, totalTokens } from "./model/content.ts"
import type { Event, Selection, Signal, Step } from "./model/events.ts"
import { DELETED } from "./model/failure.ts"
import { opened, replayInto } from "./opening.ts"
import type { Update } from "./ports/editor.ts"
import type { RequestOf } from "./ports/requests.ts"
import { receiveFileRequest } from "./review/review.ts"
import { followSelection, modelOf, refreshCatalog } from "./settings.ts"
import { ensure, send, start, timer, type Job, type State } from "./state.ts"
import { readRecord, type Query, type Record } from "./transcript/record.ts"
import { awaitsDiff } from "./transcript/overwrites.ts"
import { afterCall, followOutput, withOutput } from "./transcript/shell-output.ts"
import type { News } from "./transcript/transcript.ts"
import { adopt } from "./turn/adoption.ts"
import { attribute, blankPosition, endOfRecord } from "./turn/attribution.ts"
import { failWork } from "./turn/cancel.ts"
import { caughtUp, failChore, isCatchingUp } from "./turn/cleanup.ts"
import { moveOn } from "./turn/ending.ts"
import { countNews, hear, tellExecution } from "./turn/turn.ts"

/** `replayed` events are the past, which is shown and decides nothing. */
export type Source = "heard" | "stored" | "replayed"

/** A record that is being gone through. */
export interface Reading {
  readonly record: Record
  readonly source: Exclude<Source, "heard">
  index: number
  /** Set where it was read for a session's opening. `last` is the pass after which that is answered. */
  readonly opening?: { readonly request: RequestOf<"open">; readonly hidden: boolean; readonly last?: boolean }
}

/** A replay waits for the editor after this many events. */
const SLICE = 2000
/** Most calls' input is whole sooner than this, and they then appear under their real title. */
const PENDING_MS = 150

/** Handles one event, if one can be handled, and says what it was. */
export function followNext(state: State): "text" | "more than text" | undefined {
  const { reading, jobs, backlog } = state
  if (jobs.has("record") || state.overwrites.due.length > 0) return undefined
  if (reading) return readNext(state, reading)
  if (state.recordDue && state.backend) return catchUp(state)
  const next = backlog[state.handled]
  const event = next && "session" in next ? withOutput(state, next) : next
  if (!event) return undefined
  if (++state.handled === backlog.length) backlog.length = state.handled = 0
  if ("session" in event) handle(state, event, "heard")
  else signal(state, event)
  return event.type === "text.delta" && state.turn ? "text" : "more than text"
}

export const isUpToDate = ({ reading, recordDue, jobs }: State): boolean =>
  !reading && !recordDue && !jobs.has("record")

function signal(state: State, event: Signal): void {
  if (event.type === "catalog") return void (state.closed || refreshCatalog(state))
  if (event.type === "defect") return failWork(state, event.failure)
  if (state.turn) hear(state, state.turn, event)
  if (event.type === "lost") {
    loseServer(state)
    return tellExecution(state, { type: "failed", failure: event.failure })
  }
  state.feedDown = event.type === "gap"
  if (event.type === "gap") state.transcript.gap()
  else state.recordDue = true
}

function catchUp(state: State): undefined {
  const { since, transcript, settings, background } = state
  state.recordDue = false
  tellExecution(state, { type: "reading" })
  const [chore] = state.chores
  if (chore?.type === "catch up") chore.reading = true
  const query = {
    range: since,
    followed: transcript.calls.working(),
    asks: state.asks.size > 0,
    shells: background.size > 0,
  }
  start(state, "record", readRecent, { ...query, held: settings.held })
  return undefined
}

const readRecent: Job<Query & { held: Selection }, Record> = {
  run: readRecord,
  done(state, record, { held }) {
    const { info } = record.history
    retitle(state, info.title)
    if (held === state.settings.held) followSelection(state, info.selection)
    beginRecord(state, record, "stored")
  },
  failed(state, cause) {
    if (cause.errorName === "session.not-found") state.deleted = true
    if (state.chores[0]?.type === "catch up") failChore(state, cause)
    else failWork(state, state.deleted ? DELETED : cause)
  },
}

export function beginRecord(
  state: State,
  record: Record,
  source: Reading["source"],
  opening?: Reading["opening"],
): void {
  state.reading = { record, source, index: 0, opening }
  state.position = blankPosition()
  state.reports.clear()
  state.lockedElsewhere = record.lockedElsewhere
  if (state.turn) state.turn.stored = []
}

function readNext(state: State, reading: Reading): "text" | "more than text" | undefined {
  const next = reading.record.history.events[reading.index]
  if (!next) return (endRecord(state, reading), "more than text")
  const event = withOutput(state, next)
  if (!event) return undefined
  if (++reading.index % SLICE === 0 && state.editor) start(state, "record", awaitRoom, undefined)
  handle(state, event, reading.source)
  // Nothing is decided halfway through a record.
  return "text"
}

const awaitRoom: Job = { run: ({ editor }) => editor.room, done() {} }

function endRecord(state: State, { record, source, opening }: Reading): void {
  const { history, asks, lockedElsewhere } = record
  const working = history.active.size > 0 || lockedElsewhere
  state.busy = history.active.has(state.ref.id)
  moveTo(state, history.info.cwd)
  endOfRecord(state, source, (session) => lockedElsewhere || history.active.has(session))
  if (source === "replayed") state.cost = history.info.cost
  // A turn has to hear of its shells' ends from their reports, which wake the agent.
  if (record.shells && !state.turn) keepShells(state, record.shells)
  if (history.active.size + state.position.underway.size === 0 && !state.turn) seal(state, "failed")
  if (source === "replayed") moveOn(state)
  state.reading = undefined
  if (source === "stored") tellExecution(state, { type: "read", busy: working })
  if (opening && !opening.last) return replayInto(state, opening.request, record)
  reconcile(state, asks)
  if (!opening) caughtUp(state)
  if (!opening) return
  if (opening.hidden) for (const update of state.transcript.calls.openCalls()) show(state, update)
  adopt(state, true)
  opened(state, opening.request)
}

function handle(state: State, event: Event, source: Source): void {
  const { transcript, turn } = state
  if (!transcript.calls.knows(event.session)) return
  attribute(state, event, source)
  for (const news of transcript.apply(event)) pass(state, news, source)
  if (turn && source !== "replayed") hear(state, turn, event, source)
  const own = event.session === state.ref.id
  switch (event.type) {
    case "call":
      if (!event.call.input && !event.call.end) ensure(state, "pending calls", showPending, PENDING_MS)
      return followOutput(state, event)
    case "admitted":
    case "delivered":
    case "finished":
      if (event.report && (event.type !== "finished" || source === "replayed")) reported(state, event.report)
      return
    case "asked":
      return raise(state, event.ask)
    case "file":
      return receiveFileRequest(state, event.request)
    case "answered":
      return settle(state, event.id)
    case "started":
    case "ended":
      if (source !== "heard") return
      if (own) state.busy = event.type === "started"
      if (event.type === "started" || state.busy || turn || isCatchingUp(state)) return
      if (state.position.underway.size === 0) seal(state, "failed")
      return
    case "moved":
      if (own && source === "heard") moveTo(state, event.cwd)
      return
    case "titled":
      return own ? retitle(state, event.title) : undefined
    case "selected":
      return own ? followSelection(state, event.selection) : undefined
    case "deleted":
      if (!own) return
      state.deleted = true
      state.keys.clear()
      return tellExecution(state, { type: "failed", failure: DELETED })
  }
}

const showPending = timer((state) => {
  for (const update of state.transcript.calls.showPending()) pass(state, update, "heard")
})

export function pass(state: State, news: News, source: Source = "heard"): void {
  followBackground(state, news, source !== "replayed")
  if (state.turn && source !== "replayed") countNews(state, state.turn, news)
  if (news.type === "step") return countStep(state, news, source)
  if (news.type === "call" && isOver(news.call.status)) {
    state.hasMedia ||= news.call.result?.some(({ type }) => type === "media") === true
    if (awaitsDiff(state, news)) return
  }
  show(state, news)
  if (news.type === "call" && isOver(news.call.status)) {
    if (news.call.background) reportedEarly(state, news.call.command?.shell)
    afterCall(state, news.call)
  }
}

/** What a subagent did before a stop reached it, and a prompt that another client has sent meanwhile. */
function isNotWoken({ position, ref, inputs, ours, muted }: State, update: Update): boolean {
  if (muted === "woken" && "child" in update && update.child !== undefined) return true
  const underway = position.underway.get(ref.id)
  if (!underway) return false
  const input = underway.report && underway.prompted ? underway.first : underway.input
  return (underway.prompted || !underway.report) && inputs.get(input) === false && !ours.has(input)
}

export function show(state: State, update: Update): void {
  const opening = state.reading?.opening
  if (update.type === "subagent" && isOver(update.status)) subagentEnded(state, update.id)
  if (opening?.hidden) return
  const call = update.type === "call" ? update.call.id : "call" in update ? update.call : ""
  // What the editor shows as running has to end there too.
  const muted =
    state.muted && !opening && update.type !== "exited" && !state.shownOpen.has(call) && !isNotWoken(state, update)
  if (muted && update.type === "text") state.withheldMessages.add(update.message)
  if (muted)
    return void (state.withheld ||= update.type === "call" || (update.type === "text" && state.muted === "answered"))
  if (update.type === "text" && state.withheldMessages.has(update.message)) return
  if (update.type === "call") state.shownOpen[isOver(update.call.status) ? "delete" : "add"](call)
  send(state, update)
}

/** Closes what is open, so that nothing late can follow an answer. Background subagents that still run are spared. */
export function seal(state: State, end: "failed" | "cancelled", source: Source = "heard"): void {
  // A subagent can outlive a caller that has died of a failed write.
  const runsOn = (session: string): boolean =>
    state.position.underway.has(session) && state.reading?.record.history.active.has(session) === true
  const spared = (session: string): boolean =>
    state.background.get(session)?.stopping === false ||
    (source === "replayed" && (state.background.has(session) || (session !== state.ref.id && runsOn(session)))) ||
    (source !== "heard" && state.position.underway.get(session)?.report !== undefined)
  for (const news of state.transcript.seal(end, spared)) pass(state, news, source)
}

function countStep(state: State, { step, child }: { step: Step; child?: string }, source: Source): void {
  if (!child && step.tokens)
    state.contextUsed = (step.summary ? step.tokens.output : totalTokens(step.tokens)) || state.contextUsed
  if (source === "replayed") return
  state.cost += step.cost ?? 0
  if (step.tokens && !state.muted) announceUsage(state)
}

export function announceUsage(state: State): void {
  const { settings, turn, contextUsed: used, cost } = state
  const size = modelOf(settings, turn?.selection ?? settings.shown)?.context
  if (size && used) show(state, { type: "usage", used, size, cost })
}

export function retitle(state: State, title: string | undefined): void {
  if (title === undefined || title === state.title) return
  state.title = title
  send(state, { type: "title", title })
}

/** The model can move its session, to a worktree for one. */
function moveTo(state: State, cwd: string): void {
  if (cwd === state.ref.cwd) return
  start(state, "note home", noteHome, state.ref.cwd)
  state.ref = { id: state.ref.id, cwd }
  state.places = { ...state.places, cwd }
  show(state, { type: "notice", severity: "info", text: `The session has moved to ${cwd}.` })
  refreshCatalog(state)
}

/** Keeps the session in the list of the folder where the editor has it. */
const noteHome: Job<string> = {
  run: ({ backend, ref }, home) =>
    Effect.flatMap(backend.notes(ref), (notes) => (notes.home ? Effect.void : backend.note(ref, { home }))),
  done() {},
}
