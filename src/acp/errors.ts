// The one place where a failure becomes a JSON-RPC error.
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import type { ErrorName, Failure } from "../session/model/failure.ts"
import { redact } from "../session/model/secrets.ts"
import type { Answer } from "../session/ports/editor.ts"
import { metaOf, usageOf } from "./answers.ts"

const CODES: Partial<Record<ErrorName, number>> = {
  "request.invalid": -32602,
  "request.cancelled": -32800,
  "provider.auth": -32000,
  "session.not-found": -32002,
  "provider.quota": -32003,
}

export function errorOf(cause: Failure, sessionId: string | undefined, isPrompt: boolean, more?: object): RequestError {
  const data = {
    errorName: cause.publicName,
    sessionId,
    promptAccepted: isPrompt && (cause.accepted ?? false),
    ...more,
  }
  return new RequestError(CODES[cause.errorName] ?? -32603, redact(cause.message), data)
}

export const failedWith = (cause: Failure, answer: Answer, sessionId: string): RequestError =>
  errorOf(cause, sessionId, true, { usage: usageOf(answer.usage), ...metaOf(answer) })

interface WireError {
  readonly code: number
  readonly message: string
  readonly data?: unknown
}

/** The SDK says only "Invalid params", and hides the field in a tree. */
export function inWords<E extends WireError>(error: E): E {
  if (error.code !== -32602 || !Array.isArray(Object(error.data)._errors)) return error
  const problems = problemsIn(error.data, "params")
  // A union's other branches complain too, and the branch that was meant goes deepest.
  const deepest = Math.max(...problems.map(({ depth }) => depth))
  const told = problems.filter(({ depth }) => depth === deepest).slice(0, 3)
  return { ...error, message: `Invalid params: ${told.map(({ text }) => text).join("; ")}.` }
}

function problemsIn(tree: unknown, field: string, depth = 0): { text: string; depth: number }[] {
  const { _errors: [said] = [], ...fields } = Object(tree) as { _errors?: string[] }
  const [, wanted, got] = /expected (.+), received (.+)/.exec(said ?? "") ?? []
  const problem =
    got === "undefined"
      ? "is missing"
      : wanted
        ? `must be of the type ${wanted}, not ${got}`
        : `is not valid (${said?.replace(/^Invalid input:? ?/, "") || "no form fits it"})`
  const inner = Object.entries(fields).flatMap(([key, below]) =>
    problemsIn(below, /^\d+$/.test(key) ? `${field}[${key}]` : depth === 0 ? key : `${field}.${key}`, depth + 1),
  )
  return [...(said ? [{ text: `"${field}" ${problem}`, depth }] : []), ...inner]
}
