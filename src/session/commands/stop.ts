import * as Effect from "effect/Effect"
import { quoted } from "../model/content.ts"
import type { OwnCommand } from "./command.ts"

/** The stopping begins when the prompt arrives, ahead of all that waits. This runs once it is over. */
export const stop: OwnCommand = {
  name: "stop",
  description: "Stop the running turn and all background work",
  run({ stopped: { turn, background } }) {
    const lines = [...(turn ? ["the running turn"] : []), ...background.map(quoted)].map((line) => `- ${line}`)
    return Effect.succeed({ text: lines.length > 0 ? `Stopped:\n\n${lines.join("\n")}` : "Nothing was running." })
  },
}
