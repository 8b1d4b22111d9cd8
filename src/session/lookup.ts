// Finding and listing the sessions that opencode has stored.
import * as Effect from "effect/Effect"
import type { Backend, Info, Page, Ref, Task } from "./ports/backend.ts"
import { failure, invalid, type Failure } from "./model/failure.ts"

const missing = ({ errorName, status }: Failure): boolean => errorName === "session.not-found" || status === 400

/** By opencode's id, or else the newest session that a script gave this name. */
export function find(backend: Backend, ref: Ref): Task<Info> {
  const byAlias = (cursor?: string): Task<Info> =>
    Effect.flatMap(backend.list(ref.cwd || undefined, cursor), ({ sessions, next }) => {
      const named = sessions.find(({ alias }) => alias === ref.id)
      if (named) return Effect.succeed(named)
      return next ? byAlias(next) : failure("session.not-found", `opencode has no session "${ref.id}".`)
    })
  return Effect.catchIf(backend.get(ref), missing, () => byAlias())
}

/**
 * A cursor must lead to something, and all that the server has left may be hidden. So a page keeps its last session
 * back, and its cursor is that session's id followed by the server's cursor.
 */
export const pageOf = Effect.fnUntraced(function* (
  backend: Backend,
  shown: (info: Info) => boolean,
  cwd?: string,
  cursor?: string,
): Effect.fn.Return<Page, Failure> {
  const [, id, from] = /^(\S+) (.+)$/.exec(cursor ?? "") ?? []
  if (cursor && !id) return yield* invalid("The cursor is not one that session/list gave.")
  const kept = id ? Effect.map(backend.get({ id, cwd: cwd ?? "" }), (info) => [info]) : Effect.succeed([])
  const sessions: Info[] = yield* Effect.catchIf(kept, missing, () => Effect.succeed([]))
  let next = from
  do {
    const page = yield* backend.list(cwd, next)
    sessions.push(...page.sessions.filter(shown))
    next = page.next
  } while (next && sessions.length < 2)
  return next ? { sessions: sessions.slice(0, -1), next: `${sessions.at(-1)?.id} ${next}` } : { sessions }
})
