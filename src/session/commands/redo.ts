import * as Effect from "effect/Effect"
import { readPast } from "../files/turns.ts"
import type { OwnCommand, Result } from "./command.ts"
import { travel } from "./travel.ts"

export const redo: OwnCommand = {
  name: "redo",
  description: "Bring back what /undo took back",
  needsIdle: true,
  run: (context) =>
    Effect.flatMap(readPast(context), (past) =>
      past.kept < past.turns.length
        ? travel(context, past, past.kept + 1)
        : Effect.succeed<Result>({ text: "Nothing to redo." }),
    ),
}
