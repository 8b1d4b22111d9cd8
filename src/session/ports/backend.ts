import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Call } from "../model/content.ts"
import type { CallFacts, Event, Signal } from "../model/events.ts"
import type { Failure } from "../model/failure.ts"
import type { Places } from "../model/paths.ts"
import type { Catalogs } from "./catalog.ts"
import type { Logins } from "./logins.ts"
import type { Mcp } from "./mcp.ts"
import type { Review } from "./review.ts"
import type { Ref, Store } from "./store.ts"
import type { Work } from "./work.ts"

export type Task<A = void> = Effect.Effect<A, Failure>

/** A recovery that takes less than this is not mentioned. */
export const SILENT_MS = 5000

export type Describe = (facts: CallFacts, places: Places) => Call

/** One opencode server, for as long as it lives and stays in reach. */
export interface Backend extends Catalogs, Store, Work, Mcp, Logins {
  readonly version: string
  readonly kind: "private" | "shared" | "attached"
  /** It runs on this machine, as far as can be told. */
  readonly local: boolean
  /** Missing where the server has not got our plugin. */
  readonly review?: Review
  /** Hears the session and its subagents, until the returned function is called. */
  subscribe(session: Ref, listener: (event: Event | Signal) => void): () => void
}

export class Opencode extends Context.Service<
  Opencode,
  {
    /** A backend whose feed is connected. Starts or reaches a server if it has to, and keeps it from resting. */
    readonly connect: Effect.Effect<Backend, Failure, Scope.Scope>
    readonly describe: Describe
  }
>()("Opencode") {}
