// The wiring that serving ACP and running a job share.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { locksLayer } from "../opencode/server/locks.ts"
import { opencodeLayer, type ServerOptions } from "../opencode/server/supervisor.ts"
import type { Options } from "../session/ports/requests.ts"
import { Sessions } from "../session/registry.ts"

const SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"] as const

export const signalled = Effect.callback<(typeof SIGNALS)[number]>((resume) => {
  for (const signal of SIGNALS) process.once(signal, () => resume(Effect.succeed(signal)))
})

export function withSessions<A>(
  server: ServerOptions,
  options: Options,
  use: (sessions: Sessions) => Effect.Effect<A, never, Scope.Scope>,
): Promise<A> {
  // With stderr closed there is nobody to tell, and no reason to fail.
  process.stderr.on("error", () => {})
  return Effect.flatMap(Sessions.make(options), use).pipe(
    Effect.scoped,
    Effect.provide(Layer.merge(opencodeLayer(server), locksLayer)),
    Effect.runPromise,
  )
}
