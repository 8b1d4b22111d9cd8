import * as Effect from "effect/Effect"
import type { Task } from "../../session/ports/backend.ts"
import type { Failure } from "../../session/model/failure.ts"

/** An error that opencode itself gave to a submission, once it is known that nothing was stored. */
export const refused = (cause: Failure): Failure =>
  cause.errorName === "server.error"
    ? cause.with({
        errorName: "prompt.refused",
        accepted: false,
        message: cause.message.replace("answered", "refused the prompt"),
      })
    : cause

/** For a request whose aim is met just as well if the thing is gone or settled already. */
export const ignoring = (statuses: readonly number[], request: Task<unknown>): Task =>
  Effect.catchIf(
    Effect.asVoid(request),
    ({ status = 0 }) => statuses.includes(status),
    () => Effect.void,
  )
