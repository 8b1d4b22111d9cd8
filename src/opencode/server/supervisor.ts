// The `Opencode` service: finds or starts a server when one is needed, only one at a time, and lets a private one rest.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { failure, type Failure } from "../../session/model/failure.ts"
import type { Trace } from "../../session/model/secrets.ts"
import { Opencode, type Task } from "../../session/ports/backend.ts"
import { Connection, failureOf, probe, retried } from "../connection/connection.ts"
import type { Always, ConnectionOptions, MakeBackend, Served } from "../connection/connection.ts"
import { Http, type Address } from "../connection/http.ts"
import { describe } from "../mapping/tools.ts"
import { identify } from "./identify.ts"
import { launch, type LaunchOptions, type PrivateServer } from "./process.ts"
import { NOTHING_OUTLIVES, registeredService, ServiceGuard } from "./service.ts"

export interface ServerOptions extends LaunchOptions {
  readonly attach?: Address
  readonly shared?: boolean
  /** With `shared`: fail where there is no service, in place of starting a private server. */
  readonly mustOutlive?: boolean
  readonly reconnectMs: number
  /** 0 for never. */
  readonly idleMs?: number
  readonly trace?: Trace
  /** A server that was started before the program had loaded. */
  readonly early?: PrivateServer
}

interface Reached extends Served {
  readonly connection: Connection
}

const CRASHES = 3
const CRASH_WINDOW_MS = 60_000
const IDLE_MS = 15 * 60_000
/** An MCP server may hold state, such as a browser's. */
const IDLE_WITH_MCP_MS = 60 * 60_000
const BUSY_POLL_MS = 30_000

const RESTING = failure("server.exited", "The opencode server is resting.")
const RESUMABLE =
  "If opencode's background service starts after this editor has ended, and before your next prompt here, it resumes this turn."

export const opencodeLayer = (options: ServerOptions): Layer.Layer<Opencode> =>
  Layer.effect(
    Opencode,
    Effect.gen(function* () {
      const fork = yield* FiberSet.makeRuntime()
      const clock = yield* Clock.Clock
      const { attach, shared, reconnectMs, trace, idleMs } = options
      const guard = new ServiceGuard()
      const always: Always[] = []
      let { early } = options
      let server = early
      let reached: Reached | undefined
      let connecting: Fiber.Fiber<Reached, Failure> | undefined
      let crashes: { at: number; cause: Failure }[] = []
      let users = 0
      let lastUsed = clock.currentTimeMillisUnsafe()

      const hold = Effect.fnUntraced(function* (
        address: Address,
        patientMs: number,
        about: Omit<ConnectionOptions, "reconnectMs">,
        pid?: number,
      ) {
        const http = new Http(address, trace)
        // With one try only, a server that is merely busy needs all of the time.
        const look = probe(http, ({ signal }) => identify(http, signal), patientMs > 0 ? undefined : reconnectMs)
        const identity = yield* retried(
          look,
          patientMs,
          ({ errorName }) => patientMs > 0 && errorName === "server.unreachable",
        )
        if (pid !== undefined && identity.pid !== pid) return yield* http.unreachable("another program has its port")
        const load = async (): Promise<{ makeBackend: MakeBackend }> =>
          identity.major === 2 ? import("../v2/backend.ts") : import("../v1/backend.ts")
        const { makeBackend } = yield* Effect.promise(load)
        const connection = new Connection(http, identity, { reconnectMs, ...about })
        if (about.kind === "private" && identity.major === 2) connection.router.tap = guard.hear
        const served = yield* makeBackend(connection)
        fork(connection.listen(served.feed))
        return { ...served, connection }
      })

      /** Stops the server once nobody has used it for long, and none of its commands is alive. */
      const rest = Effect.fnUntraced(function* (started: PrivateServer) {
        while (server === started) {
          const limit = idleMs ?? (reached?.usesMcp() ? IDLE_WITH_MCP_MS : IDLE_MS)
          const since = lastUsed
          const left = users > 0 ? limit : since + limit - clock.currentTimeMillisUnsafe()
          if (left > 0) yield* Effect.sleep(Math.max(left, users > 0 ? 100 : 0))
          else if (yield* Effect.promise(() => started.hasCommands())) {
            yield* Effect.sleep(Math.min(Math.max(limit, 100), BUSY_POLL_MS))
            lastUsed = clock.currentTimeMillisUnsafe()
          } else if (users === 0 && lastUsed === since && server === started) {
            early = undefined
            reached?.connection.lose(RESTING)
            return yield* Effect.promise(() => started.stop())
          }
        }
      })
      if (early && idleMs !== 0) fork(rest(early))

      const startPrivate = Effect.gen(function* () {
        if (!early) yield* Effect.promise(async () => server?.stop())
        crashes = crashes.filter(({ at }) => clock.currentTimeMillisUnsafe() - at < CRASH_WINDOW_MS)
        const last = crashes[CRASHES - 1]
        if (last) {
          const text = `opencode failed ${CRASHES} times within a minute, and is not started again until that has passed.`
          return yield* failure("server.crash-loop", `${text} ${last.cause.message}`, false)
        }
        const started = early ?? (yield* Effect.try({ try: () => launch(options), catch: failureOf }))
        server = started
        if (!early && idleMs !== 0) fork(rest(started))
        early = undefined
        const crashed = (cause: Failure): Effect.Effect<void> =>
          Effect.sync(() => {
            if (cause.errorName !== "server.unsupported" && cause.errorName !== "config.invalid" && cause !== RESTING)
              crashes.push({ at: clock.currentTimeMillisUnsafe(), cause })
            void started.stop()
          })
        const address = Effect.tryPromise({ try: () => started.address, catch: failureOf })
        const exited = Effect.flatMap(
          Effect.promise(() => started.exited),
          Effect.fail,
        )
        const holding = Effect.flatMap(address, (found) =>
          Effect.raceFirst(hold(found, reconnectMs, { kind: "private", always }), exited),
        )
        const held = yield* Effect.tapError(holding, crashed)
        const { connection } = held
        const told = (cause: Failure): Failure =>
          connection.identity.major === 2
            ? cause.with({ message: cause.message.replace(/\)\./, `). ${RESUMABLE}`) })
            : cause
        void started.exited.then((cause) => connection.lose(told(cause)))
        // A server that stays out of reach is as good as dead, and is ended so that its turns cannot go on unseen.
        fork(Effect.flatMap(connection.lost, crashed))
        return held
      })

      const establish = Effect.suspend((): Task<Reached> => {
        // A wrong address should fail at once; one that has worked gets time to come back.
        if (attach) return hold(attach, reached ? reconnectMs : 0, { kind: "attached" })
        const service = shared ? registeredService() : undefined
        const otherwise = options.mustOutlive ? failure("server.unreachable", NOTHING_OUTLIVES, false) : startPrivate
        if (!service) return otherwise
        return Effect.catch(hold(service, 0, { kind: "shared", find: registeredService }, service.pid), () => otherwise)
      })

      const current = Effect.suspend((): Task<Reached> => {
        if (reached && !reached.connection.isLost) return Effect.succeed(reached)
        // In a fiber of its own, as other requests share it and the one that began it may be cancelled.
        connecting ??= fork(
          Effect.scoped(
            Effect.andThen(
              use,
              Effect.map(establish, (made) => (reached = made)),
            ),
          ),
        )
        const attempt = connecting
        attempt.addObserver(() => void (connecting === attempt && (connecting = undefined)))
        return Fiber.join(attempt)
      })

      const use = Effect.acquireRelease(
        Effect.sync(() => users++),
        () => Effect.sync(() => (users--, (lastUsed = clock.currentTimeMillisUnsafe()))),
      )

      yield* Effect.addFinalizer(() =>
        Effect.promise(async () => {
          guard.close()
          reached?.connection.lose(failure("server.exited", "acp-opencode is shutting down."))
          if (connecting) await Effect.runPromise(Fiber.interrupt(connecting))
          await server?.stop()
        }),
      )
      const connect = Effect.flatMap(Effect.andThen(use, current), ({ connection, backend }) =>
        Effect.as(connection.ready, backend),
      )
      return { connect, describe }
    }),
  )
