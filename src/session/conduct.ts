// What a turn does for each kind of request, and when it follows up on the agent's answer.
import * as Effect from "effect/Effect"
import type { Task } from "./ports/backend.ts"
import type { SessionContext } from "./context.ts"
import { Failure, failure } from "./model/failure.ts"
import { travel, type Intent } from "./slash.ts"
import type { OutputFormat } from "./turn/structured-output.ts"
import type { StopReason } from "./turn/answer.ts"
import type { Turn } from "./turn/turn.ts"

export interface Ending {
  readonly stopReason: StopReason
  readonly output?: unknown
}

const BLANK = "Your last reply was empty. Answer the user's last message now."

export const conduct = Effect.fnUntraced(function* (
  context: SessionContext,
  turn: Turn,
  intent: Intent,
  id: string,
  format: OutputFormat | undefined,
): Effect.fn.Return<Ending, Failure> {
  const { tally } = turn
  const followUp = (text: string): Task<StopReason> =>
    Effect.mapError(turn.execute({ type: "follow-up", text }, context.backend.inputId()), (cause) =>
      cause.with({ accepted: true }),
    )
  const say = (text: string): void =>
    context.editor.send({ type: "text", message: `${id}:answer`, voice: "reply", text })

  if (intent.type === "undo" || intent.type === "redo") {
    turn.accept()
    const text = yield* Effect.raceFirst(travel(context, intent.type), turn.abandoned)
    if (text) say(text)
    return { stopReason: "end_turn" }
  }

  let stopReason = yield* turn.execute(intent.type === "prompt" ? { ...intent, framing: format?.framing } : intent, id)
  if (stopReason !== "end_turn") return { stopReason }

  // A failed compaction's execution still succeeds.
  if (intent.type === "compact" && tally.compactionError !== undefined)
    return yield* failure("compaction.failed", `The conversation was not compacted: ${tally.compactionError}`, true)

  if (intent.type === "prompt" && !tally.spoke) {
    stopReason = yield* followUp(BLANK)
    if (stopReason === "end_turn" && !tally.spoke)
      return yield* failure("session.empty-response", "The model gave an empty answer, also when asked again.", true)
  }
  if (!format || stopReason !== "end_turn") return { stopReason }

  let read = format.read(tally.reply.text)
  if ("problem" in read) {
    stopReason = yield* followUp(`${read.problem}\n${format.framing}`)
    if (stopReason !== "end_turn") return { stopReason }
    read = format.read(tally.reply.text)
  }
  if ("output" in read) return { stopReason, output: read.output }
  return yield* failure("output.invalid", `The answer does not match _meta.outputSchema. ${read.problem}`, true)
})
