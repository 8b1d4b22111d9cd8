// The stored record of a session and its subagents, as one run of events in the order that they were live.
import * as Effect from "effect/Effect"
import type { Event, Report } from "../model/events.ts"
import type { Failure } from "../model/failure.ts"
import type { Backend } from "../ports/backend.ts"
import type { Info, Range, Ref, Stored } from "../ports/store.ts"

export interface History extends Omit<Stored, "busy" | "othersBusy"> {
  /** Those of the session and its subagents that are at work. */
  readonly active: ReadonlySet<string>
}

/** One execution of a subagent, with those of its own subagents inside. */
interface Run {
  readonly child: string
  readonly events: Event[]
  readonly at: number
  /** A report began it, and no call. */
  readonly woken: boolean
  /** Missing while it runs. */
  readonly status?: Report["status"]
}

export const readHistory = Effect.fnUntraced(function* (
  backend: Backend,
  session: Ref,
  range: Range,
  followed: readonly string[],
  withUndone = false,
): Effect.fn.Return<History, Failure> {
  const { stored, born } = yield* readWithChildren(backend, session, range)
  if (range === "last prompt" && reachesBack(stored, born))
    return yield* readHistory(backend, session, "all", followed, withUndone)
  const { info, since } = stored
  const cut =
    withUndone || !info.undone
      ? -1
      : stored.events.findIndex((event) => "id" in event && event.id === info.undone?.from)
  const [own, undone] = cut < 0 ? [stored.events, []] : [stored.events.slice(0, cut), stored.events.slice(cut)]
  const undoneAt = timeOf(undone)
  const called = calledIn(own)
  const wanted = born.filter(
    ({ id, created, updated }) =>
      called.has(id) ||
      followed.includes(id) ||
      ((updated >= since || stored.othersBusy.includes(id)) && created < undoneAt),
  )
  const children = yield* Effect.forEach(
    wanted.toSorted((a, b) => a.created - b.created),
    ({ id, cwd, title = "Subagent" }) =>
      Effect.map(readHistory(backend, { id, cwd }, range === "all" ? range : since, followed), (history) => {
        const birth: Event = { type: "child", session: session.id, child: id, title }
        return {
          birth,
          active: history.active,
          runs: runsOf(id, history).filter(({ at }) => at < undoneAt || !undone[0]),
        }
      }),
    { concurrency: 4 },
  )
  const active = new Set([...(stored.busy ? [session.id] : []), ...children.flatMap((child) => [...child.active])])
  if (children.length === 0) return { info, since, active, events: own }
  const woven = weave(
    session.id,
    own,
    children.flatMap(({ runs }) => runs),
  )
  return { info, since, active, events: [...children.map(({ birth }) => birth), ...woven] }
})

/** What still runs, or has run since the last prompt, may have begun before it. */
function reachesBack({ busy, othersBusy, events, since }: Stored, born: readonly Info[]): boolean {
  const called = calledIn(events)
  return busy || born.some(({ id, updated }) => othersBusy.length > 0 || (updated >= since && !called.has(id)))
}

/** Both are asked for at once, and asked for again where a subagent was started between the two answers. */
const readWithChildren = Effect.fnUntraced(function* (
  backend: Backend,
  session: Ref,
  range: Range,
): Effect.fn.Return<{ stored: Stored; born: readonly Info[] }, Failure> {
  // The calls before the last prompt are not read, so nothing would show that the list lacks a subagent.
  const concurrency = range === "last prompt" ? 1 : 2
  const [first, born] = yield* Effect.all([backend.read(session, range), backend.children(session)], { concurrency })
  const [known, last] = [calledIn(first.events), first.events.findLast((event) => event.type === "message")?.at]
  const behind = born.some(({ id, created }) => !known.has(id) && created >= (last ?? first.since))
  const stored = behind ? yield* backend.read(session, range) : first
  const missing = calledIn(stored.events)
  for (const { id } of born) missing.delete(id)
  const later = missing.size > 0 ? yield* backend.children(session) : []
  return { stored, born: [...born, ...later.filter(({ id }) => missing.has(id))] }
})

const calledIn = (events: readonly Event[]): Set<string> =>
  new Set(events.flatMap((event) => (event.type === "call" ? (event.call.child ?? []) : [])))

const timeOf = (events: readonly Event[]): number => events.find((event) => event.type === "message")?.at ?? Infinity

function runsOf(child: string, { events, active }: History): Run[] {
  const runs: Event[][] = [[]]
  let over = false
  for (const event of events) {
    const own = event.session === child
    if (over && own && (event.type === "said" || event.type === "delivered" || event.type === "admitted")) {
      runs.push([])
      over = false
    }
    runs.at(-1)?.push(event)
    over ||= own && event.type === "ended"
  }
  return runs.map((run, index) => {
    const own = run.filter(({ session }) => session === child)
    // An execution that was stopped before it took up anything says nothing of the one before.
    const outcomes = own.flatMap((event) => (event.type === "ended" ? event.outcome.type : []))
    const outcome = outcomes.includes("succeeded") ? "succeeded" : outcomes.at(-1)
    const running = index === runs.length - 1 && active.has(child)
    const status = outcome === "succeeded" ? "completed" : outcome === "interrupted" ? "cancelled" : "failed"
    const woken = Object(own.find(({ type }) => type === "delivered" || type === "admitted")).report !== undefined
    return { child, events: run, at: timeOf(own), woken, status: running && !outcome ? undefined : status }
  })
}

/** Puts each run inside the call that began it. One that no call began follows the execution in which it started. */
function weave(session: string, own: readonly Event[], runs: readonly Run[]): Event[] {
  const calls = new Map<string, { index: number; at: number }[]>()
  const ends: { index: number; nextAt: number }[] = []
  const waiting: typeof ends = []
  /** A call is stored with its subagent's id only once it has ended, which a crash prevents. */
  const unended: { index: number; at: number; nextAt: number }[] = []
  let at = 0
  own.forEach((event, index) => {
    if (event.type === "message") at = event.at
    if (event.type === "message") for (const end of waiting.splice(0)) end.nextAt = at
    if (event.type === "ended") waiting.push((ends[ends.length] = { index, nextAt: Infinity }))
    if (event.type === "call" && !event.call.child && !event.call.end) {
      const call = { index, at, nextAt: Infinity }
      for (const list of [unended, waiting]) list.push(call)
    }
    if (event.type === "call" && event.call.child) calls.getOrInsert(event.call.child, []).push({ index, at })
  })

  const placed = new Map<number, Run[]>()
  for (const run of runs) {
    const call = run.woken ? undefined : calls.get(run.child)?.findLast((each) => each.at <= run.at)
    const report =
      run.woken || call ? -1 : own.findIndex((event) => "report" in event && event.report?.source === run.child)
    const end = run.woken
      ? ends.find(({ nextAt }) => nextAt > run.at)
      : unended.findLast((each) => each.at <= run.at && run.at < each.nextAt)
    const index = call?.index ?? (report >= 0 ? report : end ? end.index + 1 : own.length)
    placed.getOrInsert(index, []).push(run)
  }

  const finished = ({ child, woken, status }: Run): Event[] =>
    status && !woken ? [{ type: "finished", session, report: { kind: "subagent", source: child, status } }] : []
  return [...own, undefined].flatMap((event, index): Event | Event[] => {
    const here = placed.get(index)
    if (!here) return event ?? []
    const called = (run: Run): boolean => event?.type === "call" && event.call.child === run.child && !run.woken
    const [inside, before] = [here.filter(called), here.filter((run) => !called(run))]
    const earlier = before.flatMap((run) => [...run.events, ...finished(run)])
    if (event?.type !== "call" || inside.length === 0) return [...earlier, ...(event ? [event] : [])]
    const opening = { ...event, call: { ...event.call, end: undefined } }
    const after = event.call.background ? inside.slice(-1).flatMap(finished) : []
    return [...earlier, opening, ...inside.flatMap(({ events }) => events), event, ...after]
  })
}
