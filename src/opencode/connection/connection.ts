// Our hold on one server: requests with deadlines and retries, and a feed that reconnects until the server is lost.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { SILENT_MS, type Task } from "../../session/ports/backend.ts"
import { Failure, failure } from "../../session/model/failure.ts"
import { Feed } from "./feed.ts"
import type { Address, Http } from "./http.ts"
import { identify, type Identity } from "../server/identify.ts"
import { Router } from "./router.ts"

export type Request<A> = (options: { readonly signal: AbortSignal }) => Promise<A>

export interface FeedFormat {
  readonly path: string
  readonly heartbeatMs: number
  /** The server subscribes only after its greeting, so events may be missing until the first one after that. */
  readonly greetsEarly?: boolean
  /** Throws on an event that matters and is malformed. */
  receive(this: void, event: unknown): void
}

export interface ConnectionOptions {
  readonly reconnectMs: number
  /** We started it, so its files are ours too. */
  readonly own?: boolean
  /** Where the server is now, if it can move. */
  readonly find?: () => Promise<Address | undefined>
}

export const REQUEST_MS = 60_000
const PROBE_MS = 5000
/** A machine that has slept must not give up on the first try after it wakes. */
const MIN_ATTEMPTS = 3

const backoffMs = (attempt: number): number => Math.min(1000, 25 * 2 ** attempt)

export class Connection {
  readonly router = new Router()
  readonly http: Http
  identity: Identity
  readonly options: ConnectionOptions
  private readonly end = Deferred.makeUnsafe<Failure>()
  private connected = Deferred.makeUnsafe<void, Failure>()
  private feed?: Feed

  constructor(http: Http, identity: Identity, options: ConnectionOptions) {
    this.http = http
    this.identity = identity
    this.options = options
  }

  /** Waits while the feed is down. */
  readonly ready: Task = Effect.suspend(() => Deferred.await(this.connected))
  readonly lost: Effect.Effect<Failure> = Deferred.await(this.end)

  get isLost(): boolean {
    return Deferred.isDoneUnsafe(this.end)
  }

  lose(cause: Failure): void {
    if (this.isLost) return
    this.http.close(cause)
    const unready = Effect.fail(cause.with({ accepted: false }))
    const waiting = this.connected
    this.connected = Deferred.makeUnsafe()
    this.router.broadcast({ type: "lost", failure: cause })
    for (const connected of [this.connected, waiting]) Deferred.doneUnsafe(connected, unready)
    Deferred.doneUnsafe(this.end, Effect.succeed(cause))
  }

  /** A request that is safe to repeat. */
  ask<A>(request: Request<A>): Task<A> {
    return retried(this.once(request), this.options.reconnectMs, (cause, attempt) => {
      if (this.isLost) return false
      if (cause.errorName === "server.unreachable") return true
      // A session is gone only after two clear answers.
      return attempt < (cause.errorName === "server.malformed" ? 3 : cause.errorName === "session.not-found" ? 1 : 0)
    })
  }

  once<A>(request: Request<A>): Task<A> {
    return within(REQUEST_MS, this.http, request)
  }

  /** A request that makes work. A `lasting` one may take as long as that work does. */
  submit<A>(request: Request<A>, lasting = false): Task<A> {
    const send = Effect.suspend(() => {
      this.feed?.expectEvents()
      return lasting ? attempt(request) : this.once(request)
    })
    return Effect.andThen(this.ready, send)
  }

  /** Runs until the server is lost. */
  listen({ path, heartbeatMs, greetsEarly = false, receive }: FeedFormat): Effect.Effect<void> {
    let opened = Deferred.makeUnsafe<void>()
    let unsure = false
    let greetings = 0
    /** What the feed has failed to say is in the stored record. */
    const missed = (): void => {
      this.router.broadcast({ type: "gap" })
      this.router.broadcast({ type: "restored", restarted: false })
    }
    const event = (data: string): void => {
      this.http.trace?.("from opencode", { event: data })
      if (unsure) missed()
      unsure = false
      try {
        receive(JSON.parse(data))
      } catch {
        missed()
      }
    }
    const greeted = (): void => {
      // The first connection has no turn to miss: a catalog and a session are fetched before any prompt.
      unsure = greetsEarly && greetings++ > 0
      Deferred.doneUnsafe(opened, Effect.void)
    }
    const feed = new Feed(this.http, { path, heartbeatMs, event, opened: greeted })
    this.feed = feed
    /** Gives the wait for the connection's end. */
    const connect = Effect.suspend(() => {
      opened = Deferred.makeUnsafe()
      const broken = Deferred.makeUnsafe<never, Failure>()
      // It ends with its socket, which is closed when the server is lost.
      Effect.runFork(
        Deferred.into(
          attempt(({ signal }) => feed.read(signal)),
          broken,
        ),
      )
      const end = Deferred.await(broken)
      return Effect.as(Effect.raceFirst(Deferred.await(opened), end), end)
    })
    const keep = Effect.gen({ self: this }, function* () {
      let broken = yield* retried(connect, 0, () => !this.isLost)
      for (;;) {
        Deferred.doneUnsafe(this.connected, Effect.void)
        yield* Effect.ignore(broken)
        if (this.isLost) return
        this.connected = Deferred.makeUnsafe()
        this.router.broadcast({ type: "gap" })
        const { pid } = this.identity
        broken = yield* this.reconnect(connect)
        this.router.broadcast({ type: "restored", restarted: this.identity.pid !== pid })
      }
    })
    return Effect.catch(keep, (cause) => Effect.sync(() => this.lose(cause)))
  }

  private reconnect<A>(connect: Task<A>): Task<A> {
    const { reconnectMs, find } = this.options
    const text = `Lost the connection to opencode. Trying again for up to ${reconnectMs / 1000} s.`
    const tell = Effect.sync(() => this.router.broadcast({ type: "outage", text }))
    const look = probe(this.http, async (options) => {
      this.http.address = (await find?.()) ?? this.http.address
      return identify(this.http, options.signal, this.identity.major)
    })
    const once = Effect.flatMap(look, (identity) => {
      const same = identity.major === this.identity.major
      if (!same) this.lose(failure("server.restarted", `The server was replaced by opencode ${identity.version}.`))
      this.identity = identity
      return connect
    })
    return Effect.raceFirst(
      retried(once, reconnectMs, () => !this.isLost),
      Effect.andThen(Effect.delay(tell, SILENT_MS), Effect.never),
    )
  }
}

export const probe = <A>(http: Http, request: Request<A>): Task<A> => within(PROBE_MS, http, request)

/** Tries again with backoff, until both the time is up and there have been a few attempts. */
export function retried<A>(task: Task<A>, forMs: number, again: (cause: Failure, attempt: number) => boolean): Task<A> {
  return Effect.gen(function* () {
    const start = performance.now()
    for (let tries = 0; ; tries++) {
      const result = yield* Effect.result(task)
      if (Result.isSuccess(result)) return result.success
      const exhausted = tries + 1 >= MIN_ATTEMPTS && performance.now() - start >= forMs
      if (exhausted || !again(result.failure, tries)) return yield* result.failure
      yield* Effect.sleep(backoffMs(tries))
    }
  })
}

const within = <A>(ms: number, http: Http, request: Request<A>): Task<A> =>
  Effect.timeoutOrElse(attempt(request), {
    duration: ms,
    orElse: () => http.unreachable(`no answer in ${ms / 1000} s`),
  })

const attempt = <A>(request: Request<A>): Task<A> =>
  Effect.tryPromise({ try: (signal) => request({ signal }), catch: failureOf })

/** The clients wrap what our fetch throws. Anything else comes from reading a response. */
export function failureOf(thrown: unknown): Failure {
  const cause = thrown instanceof Error && thrown.cause instanceof Failure ? thrown.cause : thrown
  if (cause instanceof Failure) return cause
  // The cause's own message may quote the body, and a listing of providers holds keys.
  return failure("server.malformed", "opencode sent a response that could not be read.", "unknown")
}

/** For a request that may find nothing. */
export const orMissing = (thrown: unknown): undefined => {
  const cause = failureOf(thrown)
  if (cause.status === 404 && cause.errorName !== "session.not-found") return undefined
  throw cause
}

/** Makes a wrong shape fail where it enters. */
export function text(value: unknown): string {
  if (typeof value === "string") return value
  throw new TypeError("Expected a string")
}
