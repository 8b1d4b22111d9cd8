// Finding and listing the sessions that opencode has stored.
import * as Effect from "effect/Effect"
import { failure, invalid, type Failure } from "./model/failure.ts"
import { isFolder, isSame, within } from "./model/paths.ts"
import type { Backend, Task } from "./ports/backend.ts"
import type { Info, Page, Ref } from "./ports/store.ts"

const missing = ({ errorName, status }: Failure): boolean => errorName === "session.not-found" || status === 400

/** By opencode's id, or else the newest session that a script gave this name. */
export function find(backend: Backend, ref: Ref): Task<Info> {
  const byAlias = (cursor?: string): Task<Info> =>
    Effect.flatMap(listAll(backend, ref.cwd ? [ref.cwd] : [], cursor), ({ sessions, next }) => {
      const named = sessions.find((info) => info.alias === ref.id && (!ref.cwd || belongsTo(backend, info, ref.cwd)))
      if (named) return Effect.succeed(named)
      return next ? byAlias(next) : failure("session.not-found", `opencode has no session "${ref.id}".`)
    })
  return Effect.catchIf(backend.get(ref), missing, () => byAlias())
}

const FOREIGN = invalid("The cursor is not one that session/list gave.")

type Cursors = readonly (readonly [folder: string | null, cursor?: string])[]

/** One page for each name that opencode may know the folder by. The cursor holds the server's for each. */
const listAll = Effect.fnUntraced(function* (
  backend: Backend,
  spellings: readonly string[],
  cursor?: string,
): Effect.fn.Return<Page, Failure> {
  const [folder] = spellings
  const pagesOf = (cursors: Cursors): Task<(Page & { cwd: string | null })[]> =>
    Effect.forEach(
      cursors,
      ([cwd, from]) => Effect.map(backend.list(cwd ?? undefined, from), (page) => ({ ...page, cwd })),
      { concurrency: 4 },
    )
  const others = Effect.flatMap(
    folder === undefined || cursor ? Effect.succeed([]) : Effect.orElseSucceed(backend.neighbours(folder), () => []),
    (infos) => {
      const places = new Map(
        infos.filter(({ cwd }) => !spellings.includes(cwd)).map((info) => [`${info.cwd}\n${info.home}`, info]),
      )
      const named = [...places.values()].filter((info) => belongsTo(backend, info, folder ?? "")).map(({ cwd }) => cwd)
      return pagesOf([...new Set(named)].map((cwd) => [cwd]))
    },
  )
  const given = cursor ? yield* Effect.try({ try: () => cursorsIn(cursor), catch: () => FOREIGN }) : undefined
  const own = pagesOf(given ?? (folder === undefined ? [[null]] : [...new Set(spellings)].map((cwd) => [cwd])))
  const pages = (yield* Effect.all([own, others], { concurrency: 2 })).flat()
  const left = pages.flatMap(({ cwd, next }) => (next ? [[cwd, next]] : []))
  const sessions = [...new Map(pages.flatMap((page) => page.sessions).map((info) => [info.id, info])).values()]
  if (pages.length > 1) sessions.sort((a, b) => b.updated - a.updated)
  return { sessions, next: left.length > 0 ? Buffer.from(JSON.stringify(left)).toString("base64url") : undefined }
})

function cursorsIn(cursor: string): Cursors {
  const cursors = JSON.parse(Buffer.from(cursor, "base64url").toString()) as [unknown, unknown][]
  return cursors.map(([cwd, from]) => [cwd === null ? null : String(cwd), String(from)])
}

export const rootOf = (backend: Backend, info: Info): Task<Info> =>
  info.parent === undefined
    ? Effect.succeed(info)
    : Effect.flatMap(backend.get({ id: info.parent, cwd: info.cwd }), (parent) => rootOf(backend, parent))

export const isIn = ({ cwd, home = cwd }: Info, folder: string): boolean => isSame(cwd, folder) || isSame(home, folder)

/** Its folder has been renamed or removed, and it can go on in another. */
export const isStranded = ({ local, move }: Backend, { cwd }: Info): boolean =>
  local && move !== undefined && !isFolder(cwd)

/** For the sessions that a backend lists with a folder, which are those of its project. */
export const belongsTo = (backend: Backend, info: Info, folder: string): boolean =>
  isIn(info, folder) ||
  (info.project !== undefined && within(folder, info.cwd) === undefined && isStranded(backend, info))

/**
 * A cursor must lead to something, and all that the server has left may be hidden. So a page keeps its last session
 * back, and its cursor is that session's id followed by the server's cursor.
 */
export const pageOf = Effect.fnUntraced(function* (
  backend: Backend,
  shown: (info: Info) => boolean,
  spellings: readonly string[],
  cursor?: string,
): Effect.fn.Return<Page, Failure> {
  const [, id, from] = /^(ses\S*) (.+)$/.exec(cursor ?? "") ?? []
  if (cursor !== undefined && !id) return yield* FOREIGN
  const kept = id ? Effect.map(backend.get({ id, cwd: spellings[0] ?? "" }), (info) => [info]) : Effect.succeed([])
  const sessions: Info[] = yield* Effect.catchIf(kept, missing, () => Effect.succeed([]))
  let next = from
  do {
    const page = yield* Effect.mapError(listAll(backend, spellings, next), (cause) =>
      from && cause.status === 400 ? FOREIGN : cause,
    )
    sessions.push(...page.sessions.filter(shown))
    next = page.next
  } while (next && sessions.length < 2)
  return next ? { sessions: sessions.slice(0, -1), next: `${sessions.at(-1)?.id} ${next}` } : { sessions }
})
