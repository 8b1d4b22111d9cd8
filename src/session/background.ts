// The shells and subagents that run on after their call has returned to the model.
import * as Effect from "effect/Effect"
import { isUpToDate, seal, show } from "./following.ts"
import { isOver } from "./model/content.ts"
import type { Report } from "./model/events.ts"
import { invalid } from "./model/failure.ts"
import type { RequestOf } from "./ports/requests.ts"
import { ensure, refOf, refuse, respond, start, type Job, type State } from "./state.ts"
import { endOutput } from "./transcript/shell-output.ts"
import type { News } from "./transcript/transcript.ts"
import { originOf } from "./turn/attribution.ts"
import { stopSources } from "./turn/cancel.ts"
import { endSource, type Source } from "./turn/stop.ts"

export interface BackgroundWork extends Source {
  readonly call: string
  readonly title: string
  stopping: boolean
  /** A turn that began with no prompt of ours has waited for its report. */
  adopted?: boolean
  /** A shell that we saw start, whose report has yet to come. */
  report?: "expected" | "overdue"
}

/** A shell's report follows its end within this time. */
const REPORT_MS = 2000

export function followBackground(state: State, news: News, live: boolean): void {
  if (news.type !== "subagent" && news.type !== "call") return
  const parent = refOf(state, news.child ?? state.ref.id)
  if (news.type === "subagent" && !isOver(news.status)) {
    const { id, call, title, background, woken } = news
    if (!woken) trace(state, id, parent.id)
    if (background) add(state, { kind: "subagent", id, parent, call, title, stopping: false })
  }
  if (news.type !== "call" || !news.call.background || !news.call.command?.shell) return
  const { id: call, title, command } = news.call
  const id = command.shell ?? ""
  trace(state, id, parent.id)
  add(state, { kind: "shell", id, parent, call, title, stopping: false, report: live ? "expected" : undefined })
}

function trace(state: State, id: string, parent: string): void {
  const origin = originOf(state, parent)
  if (origin !== undefined) state.origins.set(id, origin)
}

function add(state: State, work: BackgroundWork): void {
  if (!state.background.has(work.id)) state.background.set(work.id, work)
}

/** Its end has been reported to the session that started it. */
export function reported(state: State, { source, exit }: Pick<Report, "source" | "exit">): void {
  const work = state.background.get(source)
  if (work?.kind === "subagent") state.background.delete(source)
  else if (work) endOutput(state, work.call, { shell: source, exit })
}

/** A quick command's report can come before its call has returned. */
export function reportedEarly(state: State, shell: string | undefined): void {
  for (const report of state.reports.values()) if (report.source === shell) reported(state, report)
}

/** A background shell's output has been sent to its end. */
export function exited(state: State, shell: string, exit?: number): void {
  const work = state.background.get(shell)
  if (!work) return
  state.background.delete(shell)
  show(state, {
    type: "exited",
    call: work.call,
    exit,
    child: work.parent.id === state.ref.id ? undefined : work.parent.id,
  })
}

/** A private server takes all that it started with it. */
export function loseBackground(state: State): void {
  for (const { id } of [...state.background.values()]) reported(state, { source: id })
  if (!state.turn) seal(state, "failed")
}

/** The record says nothing of a shell that ended with its server. */
export function keepShells(state: State, running: readonly string[]): void {
  for (const work of [...state.background.values()]) {
    if (work.kind !== "shell" || running.includes(work.id)) continue
    // One that has only just ended will yet wake the agent, so a stop must still find it.
    if (work.report === "expected") ensure(state, `report ${work.id}`, awaitReport, work)
    else if (work.report === "overdue") lookAgain(state, work)
    else reported(state, { source: work.id })
  }
}

function lookAgain(state: State, work: BackgroundWork): void {
  work.report = undefined
  state.recordDue = true
}

const awaitReport: Job<BackgroundWork> = {
  run: () => Effect.sleep(REPORT_MS),
  done(state, _, work) {
    if (!state.background.has(work.id)) return
    // A read that is under way may be older than the report.
    if (isUpToDate(state)) lookAgain(state, work)
    else work.report = "overdue"
  },
}

export function stopOne(state: State, request: RequestOf<"stop one">): void {
  const work = state.background.values().find(({ id, call }) => id === request.id || call === request.id)
  if (!work || work.kind !== (request.kind ?? work.kind) || !state.backend)
    return refuse(state, request, invalid(`Nothing runs in the background as "${request.id}".`))
  respond(state, request, undefined)
  // An agent that is at work hears of it and goes on. One that rests is not woken by it.
  if (state.turn || state.busy) start(state, `stop ${work.id}`, end, work)
  else stopSources(state, [work])
}

const end: Job<Source> = { run: ({ backend }, source) => endSource(backend, source), done() {} }
