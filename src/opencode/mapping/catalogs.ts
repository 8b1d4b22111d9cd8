import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Catalog, Task } from "../../session/ports/backend.ts"
import { invalid, type Failure } from "../../session/model/failure.ts"
import { real } from "../../session/model/paths.ts"

/** One catalog for each folder, fetched once for all its sessions and kept until the server says that it changed. */
export class Catalogs {
  private readonly load: (cwd?: string) => Task<Catalog>
  private readonly known = new Map<string, Fiber.Fiber<Catalog, Failure>>()

  constructor(load: (cwd?: string) => Task<Catalog>) {
    this.load = load
  }

  readonly get = (cwd?: string): Task<Catalog> =>
    Effect.suspend(() => {
      if (cwd === undefined) return this.load()
      const key = real(cwd)
      const loading = this.known.get(key) ?? Effect.runFork(this.load(cwd))
      this.known.set(key, loading)
      return Effect.tapError(Fiber.join(loading), () => Effect.sync(() => this.known.delete(key)))
    })

  forget(cwd?: string): void {
    if (cwd === undefined) this.known.clear()
    else this.known.delete(real(cwd))
  }
}

/** For the first request about a folder, which fails in several ways if there is no such folder. */
export const inFolder = <A>(cwd: string | undefined, request: Task<A>): Task<A> =>
  Effect.mapError(request, (cause) =>
    cause.errorName === "server.error" && cwd !== undefined
      ? invalid(`opencode cannot open the folder ${cwd}. Check that it exists. ${cause.message}`)
      : cause,
  )
