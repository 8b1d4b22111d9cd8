import { Failure, type ErrorName } from "../../session/model/failure.ts"
import { firstLine } from "../connection/refusal.ts"

const KNOWN: readonly ErrorName[] = [
  "provider.auth",
  "provider.content-filter",
  "provider.quota",
  "provider.rate-limit",
  "output-limit",
]
const USED_UP = /^provider\.(free|go|budget|chatgpt|usage)-?limit/

/** An error that ended a step or a turn. The provider's raw body stays behind, also where the message quotes it. */
export function turnFailure(type: string, message: string, status?: number, body = ""): Failure {
  // A 403 can also mean a region, a model or a firewall that is closed to the user.
  if (type === "provider.auth" && status === 403 && !/key|token|credential|log ?in|sign ?in|auth/i.test(message))
    type = "provider.forbidden"
  const errorName = USED_UP.test(type) ? "provider.quota" : (KNOWN.find((name) => name === type) ?? "opencode")
  const clean = message.replace(body, "").replace(/[:\s]+$/, "")
  return new Failure({ errorName, type, status, message: firstLine(clean || inBody(body) || type) })
}

/** Where the message is nothing but the body, the provider's own words are inside. */
function inBody(body: string): string | undefined {
  const [, words] = /"message"\s*:\s*"((?:[^"\\]|\\.){1,500})"/.exec(body) ?? []
  return words?.replace(/\\(["\\/])/g, "$1").replace(/\\n/g, " ")
}

/** The reason for a retry may be the provider's JSON. */
export const readable = (reason: string): string => {
  const json = reason.indexOf('{"')
  return firstLine(
    json < 0
      ? reason
      : `${reason.slice(0, json)}${inBody(reason) ?? ""}`.replace(/[:\s]+$/, "") || "the provider failed",
  )
}
