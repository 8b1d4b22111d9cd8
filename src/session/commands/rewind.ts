import * as Effect from "effect/Effect"
import { readPast } from "../files/turns.ts"
import { invalid } from "../model/failure.ts"
import type { OwnCommand } from "./command.ts"
import { quoteOf, travel } from "./travel.ts"

const LISTED = 30

export const rewind: OwnCommand = {
  name: "rewind",
  description: "Go back some prompts, as /undo does; alone, list them",
  hint: "number of prompts",
  needsIdle: true,
  run: Effect.fnUntraced(function* (context) {
    const { text, before } = context
    const past = yield* readPast(context)
    const kept = past.turns.slice(0, past.kept)
    if (before !== undefined) {
      const index = kept.findIndex(({ id }) => id === before)
      return yield* index < 0 ? invalid(`The session has no cursor "${before}".`) : travel(context, past, index)
    }
    if (kept.length === 0) return { text: "Nothing to rewind." }
    if (/^[1-9]\d*$/.test(text) && Number(text) <= kept.length)
      return yield* travel(context, past, kept.length - Number(text))
    const lines = kept
      .toReversed()
      .slice(0, LISTED)
      .map((turn, index) => `${index + 1}. ${quoteOf(turn)}`)
    const lead = text ? `Give a number from 1 to ${kept.length}. ` : ""
    return { text: `${lead}\`/rewind N\` takes back prompt N and all that followed it:\n\n${lines.join("\n")}` }
  }),
}
