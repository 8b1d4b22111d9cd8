// What an error status means, and who sent it: opencode, or a proxy before it.
import * as Effect from "effect/Effect"
import { clipped } from "../../session/model/content.ts"
import { Failure, type ErrorName } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import { inWords } from "../config/files.ts"

interface ErrorBody {
  readonly _tag?: string
  readonly name?: string
  readonly message?: string
  readonly data?: { message?: string; path?: string; issues?: { path?: unknown[]; message?: string }[] }
}

/** Later lines are stack frames, or the values of a failed query. */
export const firstLine = (text: unknown): string => clipped(String(text).trim().split("\n", 1)[0] ?? "", 500)

export function refusalOf(status: number, body: string, url: string, location?: string): Failure {
  const error = errorIn(body)
  const { _tag, name, message, data } = error
  const said = firstLine(message ?? data?.message ?? `HTTP status ${status}`)
  const as = (errorName: ErrorName, text: string): Failure =>
    new Failure({ errorName, message: text, status, accepted: status < 500 ? false : "unknown" })
  if (status === 401)
    return as(
      "server.password",
      `The opencode server at ${url} refused the password. Set OPENCODE_PASSWORD to its password.`,
    )
  if (_tag === "SessionNotFoundError" || /^session not found/i.test(said)) return as("session.not-found", said)
  if (name?.startsWith("Config")) return as("config.invalid", configProblem(error))
  // opencode names each of its errors.
  if (_tag ?? name) return as("server.error", `opencode answered: ${said}`)
  if (status < 400) {
    const target = URL.canParse(location ?? "", url) ? new URL(location ?? "", url) : undefined
    const text = `${url} redirects (HTTP ${status}) to ${target ? target.origin + target.pathname : "another address"}.`
    return as("server.blocked", `${text} Give --server the final address, or the proxy's login with --header.`)
  }
  if (status === 403 || status === 407)
    return as(
      "server.blocked",
      `${url} forbids the request (HTTP ${status}). A proxy may want a --header, or may not let this machine in.`,
    )
  if (status >= 502 && status <= 504)
    return as("server.unreachable", `The opencode server at ${url} is out of reach (${said}).`)
  return as("server.error", `opencode answered: ${said}`)
}

function errorIn(body: string): ErrorBody {
  try {
    return JSON.parse(body) ?? {}
  } catch {
    return {}
  }
}

/** opencode 1's own message quotes the whole file, keys included. */
function configProblem({
  data: { path = "opencode's configuration", message = "", issues = [] } = {},
}: ErrorBody): string {
  const [issue] = issues
  const syntax = /^(\w+) at (line \d+, column \d+)/m.exec(message.slice(message.lastIndexOf("--- Errors ---")))
  const place = issue ? `${issue.path?.join(".")}: ${issue.message?.replace(/, got .*/s, "")}` : firstLine(message)
  return `${path} is not valid (${syntax ? `${syntax[2]}: ${inWords(syntax[1] ?? "")}` : place}). Correct it, then try again.`
}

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
