import * as Effect from "effect/Effect"
import { quoted } from "../model/content.ts"
import type { OwnCommand } from "./command.ts"

const SERVERS = { private: "a private server", shared: "the background service", attached: "an attached server" }

export const status: OwnCommand = {
  name: "status",
  description: "Show the model, mode, context, cost, server and background work",
  run({ backend, ref, selection, approval, context: { used, size }, cost, working, background }) {
    const { model = "none", variant, agent = "none" } = selection
    const share = size ? ` of ${size.toLocaleString("en")} (${Math.round((100 * used) / size)}%)` : ""
    const running = background.map(({ kind, title }) => `\n  - ${kind} ${quoted(title)}`).join("")
    const lines = [
      `Model: ${quoted(model)}${variant ? `, effort ${quoted(variant)}` : ""}`,
      `Mode: ${quoted(agent)}, approval ${quoted(approval)}`,
      `Context: ${used.toLocaleString("en")} tokens${share}`,
      `Cost: $${cost.toFixed(4)}`,
      `Server: opencode ${backend.version}, ${SERVERS[backend.kind]}`,
      `Session: ${quoted(ref.id)} in ${quoted(ref.cwd)}${working ? ", at work" : ""}`,
      `Background work:${running || " none"}`,
    ]
    return Effect.succeed({ text: lines.map((line) => `- ${line}`).join("\n") })
  },
}
