// How a job ends: what it prints, and its exit code.
import { usageOf } from "../../acp/answers.ts"
import { Failure, type ErrorName } from "../../session/model/failure.ts"
import { redact } from "../../session/model/secrets.ts"
import type { Answer } from "../../session/ports/editor.ts"
import { endingNote } from "../../session/turn/notes.ts"
import type { Refused } from "./editor.ts"

const BAD_INPUT: ReadonlySet<ErrorName> = new Set(["request.invalid", "session.not-found"])
const PASSING: ReadonlySet<ErrorName> = new Set([
  "server.unreachable",
  "server.exited",
  "server.restarted",
  "server.crash-loop",
  "session.busy",
  "prompt.undelivered",
  "provider.rate-limit",
])
/** EX_TEMPFAIL of sysexits.h. */
const TRY_AGAIN = 75

export function exitCodeOf({ ending }: Answer): number {
  if (!(ending instanceof Failure)) return ending === "end_turn" ? 0 : 3
  if (ending.accepted === false && BAD_INPUT.has(ending.errorName)) return 2
  if (ending.accepted === false && PASSING.has(ending.errorName)) return TRY_AGAIN
  return ending.errorName === "output-limit" ? 3 : 1
}

/** For stderr. */
export function complaintOf(answer: Answer): string | undefined {
  const note = endingNote(undefined, answer)
  if (answer.ending instanceof Failure) return `error: ${answer.ending.message}`
  return note?.type === "note" ? note.text : undefined
}

export function jsonOf(sessionId: string | undefined, answer: Answer, refused: readonly Refused[]): string {
  const { ending, budget, text, output, files, usage, cost, model } = answer
  const end =
    ending instanceof Failure
      ? {
          error: {
            errorName: ending.publicName,
            message: redact(ending.message),
            promptAccepted: ending.accepted ?? false,
          },
        }
      : { stopReason: ending, budget }
  return JSON.stringify({
    sessionId,
    ...end,
    text: text.toWellFormed(),
    output: output?.value,
    files,
    usage: usageOf(usage),
    cost,
    model,
    refused,
  })
}

/** What a turn said before it failed or was stopped is no answer. */
export function answerOf({ ending, output, text }: Answer): string {
  if (output) return JSON.stringify(output.value)
  return ending === "end_turn" || ending === "max_tokens" ? text.replace(/^\s*\n/, "").trimEnd() : ""
}
