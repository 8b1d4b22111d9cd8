import * as Effect from "effect/Effect"
import { readPast } from "../files/turns.ts"
import type { OwnCommand, Result } from "./command.ts"
import { travel } from "./travel.ts"

export const undo: OwnCommand = {
  name: "undo",
  description: "Take back the last prompt and the agent's edits",
  needsIdle: true,
  run: (context) =>
    Effect.flatMap(readPast(context), (past) =>
      past.kept > 0 ? travel(context, past, past.kept - 1) : Effect.succeed<Result>({ text: "Nothing to undo." }),
    ),
}
