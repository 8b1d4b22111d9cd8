import * as Effect from "effect/Effect"
import { escaped } from "../model/content.ts"
import type { OwnCommand } from "./command.ts"

export const rename: OwnCommand = {
  name: "rename",
  description: "Give this session a title",
  hint: "title",
  run({ backend, ref, text }) {
    const title = text.replace(/\s+/g, " ")
    if (!title) return Effect.succeed({ text: "Give the new title, as in `/rename Fix the login`." })
    return Effect.succeed({
      change: Effect.as(backend.rename(ref, title), { title, text: `Renamed to “${escaped(title)}”.` }),
    })
  },
}
