// Our hold on one server: requests with deadlines and retries, and a feed that reconnects until the server is lost.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { Failure, failure } from "../../session/model/failure.ts"
import { asFailure } from "../../session/model/log.ts"
import { SILENT_MS, type Backend, type Task } from "../../session/ports/backend.ts"
import { identify, type Identity } from "../server/identify.ts"
import { Feed } from "./feed.ts"
import { NEW_CONNECTION, type Address, type Cancellation, type Http } from "./http.ts"
import { Router } from "./router.ts"
import { Malformed } from "./shape.ts"

/** The clients pass these on to our transport untouched. */
export interface RequestOptions {
  readonly signal: AbortSignal & Cancellation
  readonly headers?: Record<string, string>
}

export type Request<A> = (options: RequestOptions) => Promise<A>

/** An "always" answer, where the server would forget it. */
export interface Always {
  readonly cwd: string
  readonly action: string
  readonly patterns: readonly string[]
}

export interface Served {
  readonly backend: Backend
  readonly feed: FeedFormat
  /** It runs MCP servers, which may hold state. */
  usesMcp(this: void): boolean
}

export type MakeBackend = (connection: Connection) => Effect.Effect<Served>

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
  readonly kind: Backend["kind"]
  /** Those given to earlier private servers, and to this one. */
  readonly always?: Always[]
  /** Where the server is now, if it can move. */
  readonly find?: () => Address | undefined
}

export const REQUEST_MS = 60_000
const PROBE_MS = 5000
const RESEND_MS = 1000
/** A machine that has slept must not give up on the first try after it wakes. */
const MIN_ATTEMPTS = 3

const BACKOFF = Schedule.min([Schedule.exponential(25), Schedule.spaced(1000)])

export class Connection {
  readonly router = new Router()
  readonly http: Http
  identity: Identity
  readonly options: ConnectionOptions
  private readonly end = Deferred.makeUnsafe<Failure>()
  private connected = Deferred.makeUnsafe<void, Failure>()
  private feed?: Feed
  private reconnecting = false

  constructor(http: Http, identity: Identity, options: ConnectionOptions) {
    this.http = http
    this.identity = identity
    this.options = options
  }

  /** Waits while the feed is down. */
  readonly ready: Task = Effect.suspend(() => Deferred.await(this.connected))
  readonly lost: Effect.Effect<Failure> = Deferred.await(this.end)

  /** It runs on this machine, as far as can be told. */
  get isLocal(): boolean {
    return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(this.http.address.url).hostname)
  }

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
    const once = this.once(request)
    // A 1.x server that is still starting takes requests, and never answers them.
    const send = Effect.suspend(() =>
      this.reconnecting
        ? Effect.raceFirst(once, Effect.andThen(Effect.ignore(this.ready), Effect.delay(once, RESEND_MS)))
        : once,
    )
    return retried(send, this.options.reconnectMs, (cause, attempt) => {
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
      const fresh: Request<A> = (options) => request({ ...options, headers: NEW_CONNECTION })
      return lasting ? attempt(fresh) : this.once(fresh)
    })
    return Effect.andThen(this.ready, send)
  }

  /** Runs until the server is lost. */
  listen({ path, heartbeatMs, greetsEarly = false, receive }: FeedFormat): Effect.Effect<void> {
    let opened = Deferred.makeUnsafe<void>()
    let unsure = false
    let greetings = 0
    const event = (data: string): void => {
      this.http.trace?.("from opencode", { event: data })
      if (unsure) this.router.missed()
      unsure = false
      try {
        receive(JSON.parse(data))
      } catch (thrown) {
        const cause = failureOf(thrown)
        if (cause.errorName === "internal") this.router.broadcast({ type: "defect", failure: cause })
        else this.router.missed()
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
    const connectIn = Effect.fnUntraced(function* (scope: Scope.Scope) {
      opened = yield* Deferred.make<void>()
      const end = Fiber.join(
        yield* Effect.forkIn(
          attempt(({ signal }) => feed.read(signal)),
          scope,
        ),
      )
      return yield* Effect.as(Effect.raceFirst(Deferred.await(opened), end), end)
    })
    const keep = Effect.gen({ self: this }, function* () {
      const connect = connectIn(yield* Effect.scope)
      let broken = yield* retried(connect, 0, () => !this.isLost)
      for (;;) {
        Deferred.doneUnsafe(this.connected, Effect.void)
        yield* Effect.ignore(broken)
        if (this.isLost) return
        this.connected = Deferred.makeUnsafe()
        this.reconnecting = true
        this.router.broadcast({ type: "gap" })
        const { pid } = this.identity
        broken = yield* this.reconnect(connect)
        this.reconnecting = false
        this.router.broadcast({ type: "restored", restarted: this.identity.pid !== pid })
      }
    })
    return Effect.catch(Effect.scoped(keep), (cause) => Effect.sync(() => this.lose(cause)))
  }

  private reconnect<A>(connect: Task<A>): Task<A> {
    const { reconnectMs, find } = this.options
    const text = `Lost the connection to opencode. Trying again for up to ${reconnectMs / 1000} s.`
    const tell = Effect.sync(() => this.router.broadcast({ type: "outage", text }))
    const look = probe(this.http, async (options) => {
      this.http.address = find?.() ?? this.http.address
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

export const probe = <A>(http: Http, request: Request<A>, ms = PROBE_MS): Task<A> => within(ms, http, request)

/** Tries again with backoff, until both the time is up and there have been a few attempts. */
export function retried<A>(task: Task<A>, forMs: number, again: (cause: Failure, attempt: number) => boolean): Task<A> {
  const goesOn = ({ input, attempt: tries, elapsed }: Schedule.InputMetadata<Failure>): boolean =>
    (tries < MIN_ATTEMPTS || elapsed < forMs) && again(input, tries - 1)
  return Effect.retry(task, BACKOFF.pipe(Schedule.setInputType<Failure>(), Schedule.while(goesOn)))
}

const within = <A>(ms: number, http: Http, request: Request<A>): Task<A> =>
  attempt(request, { ms, late: () => http.unreachable(`no answer in ${ms / 1000} s`) })

const attempt = <A>(request: Request<A>, deadline?: { ms: number; late(): Failure }): Task<A> =>
  Effect.callback((resume) => {
    const signal = { aborted: false, onabort: null } as Cancellation
    const abort = (): void => {
      clearTimeout(timer)
      signal.aborted = true
      signal.onabort?.()
    }
    const timer = deadline && setTimeout(() => (resume(Effect.fail(deadline.late())), abort()), deadline.ms)
    const settle = (result: Task<A>): void => (clearTimeout(timer), resume(result))
    request({ signal } as RequestOptions).then(
      (value) => settle(Effect.succeed(value)),
      (thrown) => settle(Effect.fail(failureOf(thrown))),
    )
    return Effect.sync(abort)
  })

/** The 2.x client wraps what our transport throws, and has an error of its own for a body that it cannot read. */
export function failureOf(thrown: unknown): Failure {
  const cause = thrown instanceof Error && thrown.cause instanceof Failure ? thrown.cause : thrown
  const unreadable =
    cause instanceof Malformed ||
    cause instanceof SyntaxError ||
    (cause instanceof Error && cause.name === "ClientError")
  // The cause's own message may quote the body, and a listing of providers holds keys.
  return unreadable
    ? failure("server.malformed", "opencode sent a response that could not be read.", "unknown")
    : asFailure(cause)
}

/** For a request that may find nothing. */
export const orMissing = (thrown: unknown): undefined => {
  const cause = failureOf(thrown)
  if (cause.status === 404 && cause.errorName !== "session.not-found") return undefined
  throw cause
}
