import * as Data from "effect/Data"

export type ErrorName =
  | "request.invalid"
  | "request.cancelled"
  | "config.invalid"
  | "session.not-found"
  | "session.deleted"
  | "session.busy"
  | "session.detached"
  | "session.outcome-lost"
  | "session.empty-response"
  | "session.interrupted"
  | "prompt.refused"
  | "prompt.undelivered"
  | "prompt.unconfirmed"
  | "output.invalid"
  | "output-limit"
  | "compaction.failed"
  | "provider.auth"
  | "provider.content-filter"
  | "provider.quota"
  | "provider.rate-limit"
  | "server.not-installed"
  | "server.start-failed"
  | "server.unsupported"
  | "server.password"
  | "server.blocked"
  | "server.certificate"
  | "server.unreachable"
  | "server.exited"
  | "server.restarted"
  | "server.crash-loop"
  | "server.malformed"
  | "server.error"
  /** Any other error of opencode's own, which goes by its `type`. */
  | "opencode"
  | "internal"

/** Whether the agent got the prompt. `false` means that sending it again is safe. */
export type Accepted = boolean | "unknown"

export class Failure extends Data.TaggedError("Failure")<{
  readonly errorName: ErrorName
  readonly message: string
  readonly accepted?: Accepted
  /** The HTTP status, where opencode answered with one. */
  readonly status?: number
  /** opencode's name for it, where it ended a turn. */
  readonly type?: string
}> {
  /** The name that clients are told. */
  get publicName(): string {
    return this.type ?? this.errorName
  }

  with(change: { errorName?: ErrorName; message?: string; accepted?: Accepted }): Failure {
    const { errorName, message, accepted, status, type } = this
    return new Failure({ errorName, message, accepted, status, type, ...change })
  }
}

export const failure = (errorName: ErrorName, message: string, accepted?: Accepted): Failure =>
  new Failure({ errorName, message, accepted })

export const invalid = (message: string): Failure => failure("request.invalid", message, false)

export const LOGIN_HINT = "Run `opencode auth login` (or `acp-opencode --login`), then try again."

export const NO_PROVIDER = failure("provider.auth", `opencode has no provider with a model. ${LOGIN_HINT}`, false)

export const DELETED = failure("session.deleted", "The session was deleted by another client.")

export const notOpen = (id: string): Failure => failure("session.not-found", `There is no open session "${id}".`, false)
