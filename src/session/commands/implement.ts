import * as Effect from "effect/Effect"
import type { OwnCommand } from "./command.ts"

/** In plan mode the command is this prompt, sent to the other agent. */
export const IMPLEMENT = { from: "plan", to: "build", text: "Implement the plan." }

export const implement: OwnCommand = {
  name: "implement",
  description: "Leave plan mode and start on the plan",
  hint: "anything to add",
  run: () => Effect.succeed({ text: "`/implement` starts on a plan, and works in plan mode only." }),
}
