// The stored record of a session and its subagents, as one run of events in the order that they were live.
import * as Effect from "effect/Effect"
import type { Backend, Ref, Stored, Task } from "../ports/backend.ts"
import type { Event } from "../model/events.ts"

export interface History extends Stored {
  /** The session or any of its subagents is at work. */
  readonly working: boolean
}

/** `followed` picks the older subagents that may have done something since. */
export function readHistory(
  backend: Backend,
  session: Ref,
  since: number | undefined,
  followed: (child: string) => boolean,
): Task<History> {
  return Effect.gen(function* () {
    const [stored, born] = yield* Effect.all([backend.read(session, since), backend.children(session)], {
      concurrency: 2,
    })
    const called = new Set(stored.events.map((event) => event.type === "call" && event.call.child))
    const wanted = born.filter(({ id, created }) => created >= (since ?? 0) || called.has(id) || followed(id))
    const children = yield* Effect.forEach(
      wanted.toSorted((a, b) => a.created - b.created),
      ({ id, title = "Subagent" }) =>
        Effect.map(readHistory(backend, { id, cwd: session.cwd }, since, followed), ({ events, working }) => {
          const birth: Event = { type: "child", session: session.id, child: id, title }
          return { id, working, events: [birth, ...events] }
        }),
      { concurrency: 4 },
    )
    const events = weave(stored.events, new Map(children.map((child) => [child.id, child.events])))
    return { ...stored, events, working: stored.busy || children.some((child) => child.working) }
  })
}

/** Puts each subagent's events inside its call, or else before its report, or else last. */
function weave(own: readonly Event[], children: Map<string, Event[]>): Event[] {
  const take = (child = ""): Event[] => {
    const events = children.get(child) ?? []
    children.delete(child)
    return events
  }
  const woven = own.flatMap((event): Event | Event[] => {
    if (event.type === "call" && event.call.child)
      return [{ ...event, call: { ...event.call, end: undefined } }, ...take(event.call.child), event]
    return "report" in event ? [...take(event.report?.child), event] : event
  })
  return woven.concat(...children.values())
}
