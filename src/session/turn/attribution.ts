// Whose work is it? The feed and the record are each read from start to end, keeping track of the input that each
// execution works on. All that the agent does is then traced back to an input.
import { pass, seal, show, type Source } from "../following.ts"
import { isMark, type Event, type Mark, type Report, type Step } from "../model/events.ts"
import type { State } from "../state.ts"
import { prompted } from "../transcript/overwrites.ts"
import { noteOf, wakeNote, type Ended } from "./notes.ts"
import { moveOn } from "./ending.ts"
import { accept, hearMark } from "./turn.ts"

export interface Underway {
  /** The input whose work this is now. Another client's takes over when it joins. */
  input: string
  readonly inputs: Set<string>
  readonly first: string
  /** Set where `input` is a report. */
  report?: Report
  /** Stays that of the record until the feed has come as far. */
  source: Source
  /** None of it had been seen before. */
  readonly fresh: boolean
  readonly prompted: boolean
  /** Its last step, once that is finished. */
  step?: Step
  spoke: boolean
}

/** Where one reading of events stands. */
export interface Position {
  /** By session. */
  readonly underway: Map<string, Underway>
  /** Users' messages that have yet to be delivered. */
  readonly said: Map<string, Event & { type: "said" }>
}

export const blankPosition = (): Position => ({ underway: new Map(), said: new Map() })

/** The input that a session's present activity goes back to. */
export function originOf(state: State, session: string): string | undefined {
  if (session !== state.ref.id) return state.origins.get(session)
  const { turn, position } = state
  // A subtask command starts a subagent and delivers nothing.
  return turn?.unnamed ?? position.underway.get(session)?.input
}

export const isTurns = (state: State, session: string): boolean =>
  state.turn?.inputs.has(originOf(state, session) ?? "") === true

export function attribute(state: State, event: Event, source: Source): void {
  const { session } = event
  const underway = state.position.underway.get(session)
  if (source === "heard" && isMark(event) && mayBeStale(state, event)) return hearMark(state, session, event, source)
  if (event.type === "delivered") return deliver(state, event, source)
  if (event.type === "said") state.position.said.set(event.id, event)
  else if (event.type === "withdrawn") for (const each of [state.position.said, state.reports]) each.delete(event.id)
  else if (event.type === "admitted" && event.report) state.reports.set(event.id, { ...event.report, session })
  else if (event.type === "child" && !state.origins.has(event.child)) {
    const origin = originOf(state, session)
    if (origin !== undefined) state.origins.set(event.child, origin)
  } else if (!underway) return isMark(event) ? hearMark(state, session, event, source) : undefined
  else if (event.type === "message" || event.type === "step") underway.step = "step" in event ? event.step : undefined
  else if (event.type === "started" || event.type === "ended")
    finish(state, session, underway, event.type === "ended" ? event.outcome : { type: "lost" }, source)
  else
    underway.spoke ||=
      event.type === "call" || event.type === "compaction" || ("text" in event && /\S/.test(event.text))
  if (isMark(event)) hearMark(state, session, event, source)
}

/** The feed can be behind the record. Where it is unclear which execution a mark is about, the record decides. */
function mayBeStale(state: State, mark: Event & Mark): boolean {
  const underway = state.position.underway.get(mark.session)
  if (mark.type === "delivered") {
    if (underway?.inputs.has(mark.id)) underway.source = "heard"
    return state.inputs.has(mark.id)
  }
  if (mark.type === "admitted") return state.inputs.has(mark.id)
  if (mark.type === "withdrawn" || !underway || underway.source === "heard") return false
  return (state.recordDue = true)
}

function deliver(state: State, event: Event & { type: "admitted" | "delivered" }, source: Source): void {
  const { turn, position, inputs } = state
  const { id, session } = event
  const root = session === state.ref.id
  const [blocks, report] = [position.said.get(id)?.blocks, event.report ?? state.reports.get(id)]
  position.said.delete(id)
  state.reports.delete(id)
  let underway = position.underway.get(session)
  if (underway?.inputs.has(id)) return hearMark(state, session, event, source)

  const fresh = !inputs.has(id)
  if (fresh) inputs.set(id, false)
  const cause = report && state.origins.get(report.source)
  if (cause !== undefined && state.ours.has(cause)) state.ours.add(id)
  // A command's input has an id of the server's, which we are told only later.
  const named = root && fresh && !report && turn?.unnamed !== undefined
  if (named || (cause !== undefined && turn?.inputs.has(cause))) turn?.inputs.add(id)
  if (named) state.ours.add(id)
  if (named && turn) turn.unnamed = undefined
  const ours = turn?.inputs.has(id) === true
  // After a compaction opencode may repeat the user's message.
  const theirs = root && blocks !== undefined && !ours && !underway?.step?.summary

  // A prompt that was queued runs in the same execution, but only after the one before has its answer.
  if (underway && theirs && underway.step?.finish === "stop") {
    const ended: Mark = { type: "ended", outcome: { type: "succeeded" } }
    attribute(state, { ...ended, session }, source)
    underway = undefined
  }
  if (!underway) {
    underway = {
      input: id,
      first: id,
      inputs: new Set(),
      report,
      source,
      fresh,
      prompted: blocks !== undefined,
      spoke: false,
    }
    position.underway.set(session, underway)
    // A record that begins in the middle of an execution shows no wake-up.
    if (report && (fresh || source === "replayed")) wake(state, session, id, report, source)
  } else if (theirs || (report ? underway.step?.finish === "stop" : ours)) {
    // Whichever of the two came into the middle of the other's work, the answer is no longer to one prompt alone.
    const mixed = ours
      ? underway.spoke && underway.step?.finish !== "stop" && !turn?.inputs.has(underway.input)
      : theirs && turn?.inputs.has(underway.input)
    if (!ours || !turn?.joined) Object.assign(underway, { input: id, report })
    if (turn && mixed && source !== "replayed") turn.joined = true
    // What is delivered along with it does not follow an answer.
    if (!underway.step?.summary) underway.step = undefined
  }
  underway.inputs.add(id)

  if (blocks) prompted(state, session, id)
  state.hasMedia ||= blocks?.some(({ type }) => type === "media") === true
  if (turn && ours && source !== "replayed") accept(state, turn, id)
  if (root && blocks && !underway.step?.summary && state.transcript.once(id)) {
    const own = ours && turn?.origin === "prompt" && source !== "replayed"
    show(state, { type: "said", id, blocks, own, kept: true })
  }
  hearMark(state, session, event, source)
}

function wake(state: State, session: string, id: string, report: Report, source: Source): void {
  if (session === state.ref.id) {
    const stopped = state.background.get(report.source)?.stopping || state.turn?.stop || report.status === "cancelled"
    if (!stopped && state.transcript.once(`woken ${id}`)) show(state, wakeNote(id, report))
    return
  }
  if (!isTurns(state, session)) state.origins.set(session, id)
  for (const update of state.transcript.calls.wake(session, id)) pass(state, update, source)
}

function finish(state: State, session: string, underway: Underway, outcome: Ended, source: Source): void {
  const { turn, transcript } = state
  state.position.underway.delete(session)
  for (const id of underway.inputs) state.inputs.set(id, true)
  const end = outcome.type === "succeeded" ? "completed" : outcome.type === "interrupted" ? "cancelled" : "failed"
  if (session !== state.ref.id) {
    for (const update of transcript.calls.finished(session, underway.first, end)) pass(state, update, source)
    return
  }
  // A turn that we follow says for itself how it ended.
  const followed = turn !== undefined && [...underway.inputs].some((id) => turn.inputs.has(id))
  if (source === "replayed") {
    seal(state, end === "cancelled" ? end : "failed", source)
    moveOn(state)
  }
  if (followed || (source !== "replayed" && !underway.fresh)) return
  const note = noteOf(state, underway, outcome)
  if (note) show(state, note)
}

/** What the record leaves unfinished either still runs, or has no outcome. */
export function endOfRecord(state: State, source: Source, isActive: (session: string) => boolean): void {
  const { underway, said } = state.position
  for (const [session, each] of underway) if (!isActive(session)) finish(state, session, each, { type: "lost" }, source)
  // In opencode 1 a prompt that no step has answered is history all the same.
  if (source !== "replayed" || isActive(state.ref.id)) return
  for (const { id, blocks, inInbox } of said.values())
    if (!inInbox && state.transcript.once(id)) show(state, { type: "said", id, blocks, kept: true })
}
