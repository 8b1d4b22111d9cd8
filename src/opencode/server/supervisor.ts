// The `Opencode` service: finds or starts a server when one is needed, and only one at a time.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import { Opencode, type Backend, type Task } from "../../session/ports/backend.ts"
import { spawnIn } from "../../session/context.ts"
import { failure, type Failure } from "../../session/model/failure.ts"
import { keepSecret, type Trace } from "../../session/model/secrets.ts"
import { Http, type Address } from "../connection/http.ts"
import { identify } from "./identify.ts"
import {
  failureOf,
  Connection,
  probe,
  retried,
  type FeedFormat,
  type ConnectionOptions,
} from "../connection/connection.ts"
import { launch, type LaunchOptions, type PrivateServer } from "./process.ts"

export interface ServerOptions extends LaunchOptions {
  readonly attach?: Address
  readonly shared?: boolean
  readonly reconnectMs: number
  readonly trace?: Trace
  /** A server that was started before the program had loaded. */
  readonly early?: PrivateServer
}

export type MakeBackend = (connection: Connection) => { readonly backend: Backend; readonly feed: FeedFormat }

interface Reached {
  readonly connection: Connection
  readonly backend: Backend
}

const CRASHES = 3
const CRASH_WINDOW_MS = 60_000

export const opencodeLayer = (options: ServerOptions): Layer.Layer<Opencode> =>
  Layer.effect(
    Opencode,
    Effect.gen(function* () {
      const spawn = spawnIn(yield* Effect.scope)
      const { attach, shared, reconnectMs, trace } = options
      let { early } = options
      let server = early
      let reached: Reached | undefined
      let connecting: Fiber.Fiber<Reached, Failure> | undefined
      let crashes: { at: number; cause: Failure }[] = []

      const hold = Effect.fnUntraced(function* (
        address: Address,
        patientMs: number,
        more?: Partial<ConnectionOptions>,
      ) {
        const http = new Http(address, trace)
        const look = probe(http, ({ signal }) => identify(http, signal))
        const identity = yield* retried(look, patientMs, ({ errorName }) => errorName === "server.unreachable")
        const load = async (): Promise<{ makeBackend: MakeBackend }> =>
          identity.major === 2 ? import("../v2/backend.ts") : import("../v1/backend.ts")
        const { makeBackend } = yield* Effect.promise(load)
        const connection = new Connection(http, identity, { reconnectMs, ...more })
        const { backend, feed } = makeBackend(connection)
        spawn(connection.listen(feed))
        return { connection, backend }
      })

      const startPrivate = Effect.gen(function* () {
        if (!early) yield* Effect.promise(async () => server?.stop())
        crashes = crashes.filter(({ at }) => Date.now() - at < CRASH_WINDOW_MS)
        const last = crashes[CRASHES - 1]
        if (last) {
          const text = `opencode failed ${CRASHES} times within a minute, and is not started again until that has passed.`
          return yield* failure("server.crash-loop", `${text} ${last.cause.message}`, false)
        }
        const started = early ?? (yield* Effect.try({ try: () => launch(options), catch: failureOf }))
        ;[server, early] = [started, undefined]
        const crashed = (cause: Failure): Effect.Effect<void> =>
          Effect.sync(() => {
            if (cause.errorName !== "server.unsupported") crashes.push({ at: Date.now(), cause })
            void started.stop()
          })
        const address = Effect.tryPromise({ try: () => started.address, catch: failureOf })
        const exited = Effect.flatMap(
          Effect.promise(() => started.exited),
          Effect.fail,
        )
        const holding = Effect.flatMap(address, (found) =>
          Effect.raceFirst(hold(found, reconnectMs, { own: true }), exited),
        )
        const held = yield* Effect.tapError(holding, crashed)
        void started.exited.then((cause) => held.connection.lose(cause))
        // A server that stays out of reach is as good as dead, and is ended so that its turns cannot go on unseen.
        spawn(Effect.flatMap(held.connection.lost, crashed))
        return held
      })

      const establish = Effect.gen(function* () {
        // A wrong address should fail at once; one that has worked gets time to come back.
        if (attach) return yield* hold(attach, reached ? reconnectMs : 0)
        const service = shared ? yield* Effect.promise(findService) : undefined
        return yield* service ? hold(service, 0, { find: findService }) : startPrivate
      })

      const current = Effect.suspend((): Task<Reached> => {
        if (reached && !reached.connection.isLost) return Effect.succeed(reached)
        // In a fiber of its own, as other requests share it and the one that began it may be cancelled.
        if (!connecting || connecting.pollUnsafe())
          connecting = spawn(Effect.map(establish, (made) => (reached = made)))
        return Fiber.join(connecting)
      })

      yield* Effect.addFinalizer(() =>
        Effect.promise(async () => {
          connecting?.interruptUnsafe()
          reached?.connection.lose(failure("server.exited", "acp-opencode is shutting down."))
          await server?.stop()
        }),
      )
      return { connect: Effect.flatMap(current, ({ connection, backend }) => Effect.as(connection.ready, backend)) }
    }),
  )

/** Only looks: a service that we started would resume the live turns of other servers. */
async function findService(): Promise<Address | undefined> {
  const { discover } = await import("@opencode/client/service")
  const found = await discover().catch(() => undefined)
  keepSecret(found?.auth?.password)
  return found && { url: found.url, username: found.auth?.username, password: found.auth?.password }
}
