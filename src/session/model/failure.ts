import * as Data from "effect/Data"

/** The names that we give. opencode's own error types, such as `output-limit`, pass through beside them. */
export type ErrorName =
  | "request.invalid"
  | "request.cancelled"
  | "session.not-found"
  | "session.deleted"
  | "session.busy"
  | "session.outcome-lost"
  | "session.empty-response"
  | "session.interrupted"
  | "prompt.refused"
  | "prompt.undelivered"
  | "prompt.unconfirmed"
  | "output.invalid"
  | "compaction.failed"
  | "provider.auth"
  | "provider.content-filter"
  | "server.not-installed"
  | "server.start-failed"
  | "server.unsupported"
  | "server.password"
  | "server.unreachable"
  | "server.exited"
  | "server.restarted"
  | "server.crash-loop"
  | "server.malformed"
  | "server.error"

/** Whether the agent got the prompt. `false` means that sending it again is safe. */
export type Accepted = boolean | "unknown"

export class Failure extends Data.TaggedError("Failure")<{
  readonly errorName: ErrorName | (string & {})
  readonly message: string
  readonly accepted?: Accepted
  /** The HTTP status, where opencode answered with one. */
  readonly status?: number
}> {
  with(change: { errorName?: ErrorName; message?: string; accepted?: Accepted }): Failure {
    const { errorName, message, accepted, status } = this
    return new Failure({ errorName, message, accepted, status, ...change })
  }
}

export const failure = (errorName: ErrorName, message: string, accepted?: Accepted): Failure =>
  new Failure({ errorName, message, accepted })

export const invalid = (message: string): Failure => failure("request.invalid", message)

export const LOGIN_HINT = "Run `opencode auth login` (or `acp-opencode --login`), then try again."
