// The one place where a failure becomes a JSON-RPC error.
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Cause from "effect/Cause"
import { Failure } from "../session/model/failure.ts"
import { redact } from "../session/model/secrets.ts"

const CODES: Readonly<Record<string, number>> = {
  "request.invalid": -32602,
  "request.cancelled": -32800,
  "provider.auth": -32000,
  "session.not-found": -32002,
}

export function errorOf(cause: Cause.Cause<Failure>, sessionId: string | undefined, isPrompt: boolean): RequestError {
  const thrown = Cause.squash(cause)
  const {
    errorName,
    message,
    accepted = false,
  } = thrown instanceof Failure
    ? thrown
    : { errorName: "internal", message: `acp-opencode failed: ${String(thrown)}`, accepted: "unknown" }
  const data = { errorName, sessionId, promptAccepted: isPrompt && accepted }
  return new RequestError(CODES[errorName] ?? -32603, redact(message), data)
}
