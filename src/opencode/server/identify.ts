import { Failure, failure } from "../../session/model/failure.ts"
import type { Cancellation, Http } from "../connection/http.ts"

export interface Identity {
  readonly major: 1 | 2
  readonly version: string
  /** 1.x does not tell. */
  readonly pid?: number
}

/** Before 1.18.15, a turn whose prompt has an id that sorts after its reply's, as with an idempotency key, never ends. */
const OLDEST = { 1: "1.18.15", 2: "2.1" }

export const SUPPORTED = `2.x from ${OLDEST[2]}, and 1.x from ${OLDEST[1]}`

const numbersOf = (version: string): number[] => version.split(".").map((part) => parseInt(part))

export function majorOf(version: string): 1 | 2 {
  const [major, minor = 0, patch = 0] = numbersOf(version)
  if (major === 1 || major === 2) {
    const [, oldestMinor = 0, oldestPatch = 0] = numbersOf(OLDEST[major])
    if (minor > oldestMinor || (minor === oldestMinor && patch >= oldestPatch)) return major
  }
  throw failure("server.unsupported", `opencode ${version} is not supported. Supported are ${SUPPORTED}.`, false)
}

/** Each major serves a web page at the other's route, so it is the body that tells, and not the status. */
export async function identify(http: Http, signal: Cancellation, likely: 1 | 2 = 2): Promise<Identity> {
  const routes = ["/api/info", "/global/health"]
  const statuses: (number | undefined)[] = []
  for (const route of likely === 2 ? routes : routes.toReversed()) {
    try {
      const { version, pid } = JSON.parse(await http.textOf(await http.open(route, { signal }))) as Partial<Identity>
      if (typeof version === "string") return { major: majorOf(version), version, pid }
    } catch (cause) {
      if (cause instanceof Failure && cause.errorName !== "server.error") throw cause
      statuses.push(cause instanceof Failure ? cause.status : undefined)
    }
  }
  // opencode answers at one of the two, and its web page at any other.
  const [status] = statuses
  if (statuses.length === routes.length && status !== undefined && statuses.every(Boolean)) {
    const hint =
      status === 404
        ? "Check the URL's path, and where a proxy sends it."
        : "Look at the log of the server, or of its proxy."
    throw failure(
      "server.blocked",
      `${http.address.url} answers with HTTP ${status} where opencode's API should be. ${hint}`,
      false,
    )
  }
  const text = `The server at ${http.address.url} is no opencode that is supported. Supported are ${SUPPORTED}.`
  throw failure("server.unsupported", text, false)
}
