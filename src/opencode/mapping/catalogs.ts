// One catalog for each folder, fetched once for all its sessions and kept until the server or the files say that it changed.
import * as Cache from "effect/Cache"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { invalid } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Catalog } from "../../session/ports/catalog.ts"
import { stampOf, type Stamp } from "../config/files.ts"

export interface Source {
  readonly local: boolean
  load(cwd?: string): Task<Catalog>
  /** Makes the server read a folder's configuration anew, which it has not done by itself. */
  refresh(cwd: string, before: Stamp, now: Stamp): Task<boolean>
}

export interface CatalogCache {
  get(this: void, cwd?: string, fresh?: boolean): Task<Catalog>
  forget(cwd?: string): void
  /** Any of them names an MCP server. */
  usesMcp(): boolean
}

export const makeCatalogs = Effect.fnUntraced(function* ({
  local,
  load,
  refresh,
}: Source): Effect.fn.Return<CatalogCache> {
  /** Each folder's files, as they were when the server last read them. */
  const stamps = new Map<string, Stamp>()
  let usesMcp = false
  const read = (cwd: string): Task<Catalog> =>
    Effect.suspend(() => {
      if (local && !stamps.has(cwd)) stamps.set(cwd, stampOf(cwd))
      return Effect.tap(load(cwd), ({ servers }) => Effect.sync(() => (usesMcp ||= servers.length > 0)))
    })
  const cache = yield* Cache.makeWith(read, {
    capacity: 256,
    timeToLive: (exit) => (Exit.isSuccess(exit) ? Duration.infinity : Duration.zero),
  })

  const check = Effect.fnUntraced(function* (cwd: string) {
    const [before, now] = [stamps.get(cwd), stampOf(cwd)]
    if (!before || before.all === now.all) return
    if (yield* refresh(cwd, before, now)) stamps.set(cwd, now)
    yield* Cache.invalidate(cache, cwd)
  })

  return {
    get: (cwd, fresh) =>
      cwd === undefined
        ? load()
        : fresh && local
          ? Effect.andThen(check(cwd), Cache.get(cache, cwd))
          : Cache.get(cache, cwd),
    forget: (cwd) => Effect.runSync(cwd === undefined ? Cache.invalidateAll(cache) : Cache.invalidate(cache, cwd)),
    usesMcp: () => usesMcp,
  }
})

/** For the first request about a folder, which fails in several ways if there is no such folder. */
export const inFolder = <A>(cwd: string | undefined, request: Task<A>): Task<A> =>
  Effect.mapError(request, (cause) =>
    cause.errorName === "server.error" && cwd !== undefined
      ? invalid(`opencode cannot open the folder ${cwd}. Check that it exists. ${cause.message}`)
      : cause,
  )
