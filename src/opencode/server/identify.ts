import { Failure, failure } from "../../session/model/failure.ts"
import type { Cancellation, Http } from "../connection/http.ts"

export interface Identity {
  readonly major: 1 | 2
  readonly version: string
  /** 1.x does not tell. */
  readonly pid?: number
}

const OLDEST_MINOR: Readonly<Record<number, number>> = { 1: 19, 2: 1 }

export const SUPPORTED = "2.x from 2.1, and 1.x from 1.19"

export function majorOf(version: string): 1 | 2 {
  const [major = 0, minor = 0] = version.split(".").map(Number)
  if ((major === 1 || major === 2) && minor >= (OLDEST_MINOR[major] ?? 0)) return major
  throw failure("server.unsupported", `opencode ${version} is not supported. Supported are ${SUPPORTED}.`, false)
}

/** Each major serves a web page at the other's route, so it is the body that tells, and not the status. */
export async function identify(http: Http, signal: Cancellation, likely: 1 | 2 = 2): Promise<Identity> {
  const routes = ["/api/info", "/global/health"]
  for (const route of likely === 2 ? routes : routes.toReversed()) {
    try {
      const { version, pid } = JSON.parse(await http.textOf(await http.open(route, { signal }))) as Partial<Identity>
      if (typeof version === "string") return { major: majorOf(version), version, pid }
    } catch (cause) {
      if (cause instanceof Failure && cause.errorName !== "server.error") throw cause
    }
  }
  const text = `The server at ${http.address.url} is no opencode that is supported. Supported are ${SUPPORTED}.`
  throw failure("server.unsupported", text, false)
}
