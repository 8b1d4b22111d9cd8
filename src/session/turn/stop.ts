// Stops work on the server. The end of a background shell or subagent wakes its parent, which is stopped in turn.
import * as Effect from "effect/Effect"
import type { Failure } from "../model/failure.ts"
import type { Backend, Task } from "../ports/backend.ts"
import type { Ref } from "../ports/store.ts"

/** A background shell or subagent. */
export interface Source {
  readonly kind: "shell" | "subagent"
  readonly id: string
  readonly parent: Ref
  /** It has ended and reported, and only that report may be left. */
  readonly over?: boolean
}

const POLL_MS = 25
const REPORT_POLLS = 80

export const endSource = (backend: Backend, { kind, id, parent }: Source): Task =>
  kind === "shell" && backend.background
    ? backend.background.removeShell(parent.cwd, id)
    : backend.interrupt([{ id, cwd: parent.cwd }])

export const stop = Effect.fnUntraced(function* (
  backend: Backend,
  sessions: readonly Ref[],
  sources: readonly Source[],
  root: string,
): Effect.fn.Return<void, Failure> {
  const { background } = backend
  if (!background || sources.length === 0) return yield* backend.interrupt(sessions)
  const all = { concurrency: "unbounded", discard: true } as const
  const told = unique(sources.map(({ parent }) => parent))
  // The session itself is left running where the work in it is another client's.
  const parents = told.filter(({ id }) => id !== root || sessions.length > 0)

  // A woken agent calls the model before we even hear of it, and must not get to use a tool.
  yield* Effect.forEach(parents, (parent) => background.denyTools(parent, true), all)
  // These end first, since a parent that is still at work only gets a report in its inbox, and is not woken.
  yield* Effect.forEach(
    sources.filter(({ over }) => !over),
    (source) => endSource(backend, source),
    all,
  )
  const awaited = sources.filter(({ over }) => !over)
  for (let polls = 1; ; polls++) {
    const lists = yield* Effect.forEach(told, (parent) =>
      Effect.map(background.reports(parent), (reports) => reports.map((report) => ({ ...report, parent }))),
    )
    const reports = lists.flat().filter(({ report }) => sources.some(({ id }) => id === report.source))
    yield* backend.interrupt(unique([...sessions, ...parents]))
    for (const { id, parent, waiting } of reports) if (waiting) yield* backend.withdraw(parent, id)
    for (const { report } of reports) {
      const index = awaited.findIndex(({ id }) => id === report.source)
      if (index >= 0) awaited.splice(index, 1)
    }
    if (awaited.length === 0 || polls === REPORT_POLLS) break
    yield* Effect.sleep(POLL_MS)
  }
  yield* Effect.forEach(parents, (parent) => background.denyTools(parent, false), all)
})

const unique = (refs: readonly Ref[]): Ref[] => [...new Map(refs.map((ref) => [ref.id, ref])).values()]
