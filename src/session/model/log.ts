import { inSource } from "./stack.ts"
import { Failure, failure } from "./failure.ts"
import { redact } from "./secrets.ts"

export const log = (text: string): void => void process.stderr.write(`acp-opencode: ${redact(text)}\n`)

/** Whatever is thrown and is no `Failure` is a bug of ours. Its stack goes to stderr. */
export function asFailure(thrown: unknown): Failure {
  if (thrown instanceof Failure) return thrown
  log(thrown instanceof Error ? inSource(thrown.stack ?? thrown.message) : String(thrown))
  return failure("internal", `acp-opencode failed: ${String(thrown)}`, "unknown")
}
