import * as Effect from "effect/Effect"
import { escaped, quoted } from "../model/content.ts"
import type { Task } from "../ports/backend.ts"
import type { Context, OwnCommand, Said } from "./command.ts"

export const mcp: OwnCommand = {
  name: "mcp",
  description: "Show the MCP servers, or connect them again",
  hint: "reconnect [name]",
  run: Effect.fnUntraced(function* (context) {
    const { backend, ref, text } = context
    if (!text) return yield* listed(context)
    const [, name] = /^reconnect\b\s*(.*)$/s.exec(text) ?? []
    if (name === undefined) return { text: "Use `/mcp`, `/mcp reconnect` or `/mcp reconnect NAME`." }
    const servers = (yield* backend.servers(ref)).filter((server) =>
      name ? server.name === name : server.status !== "disabled",
    )
    if (name && servers.length === 0) return { text: `There is no MCP server ${quoted(name)}.` }
    // The list says what came of it.
    yield* Effect.forEach(servers, (server) => Effect.ignore(backend.reconnectServer(ref, server)), {
      concurrency: "unbounded",
    })
    return yield* listed(context)
  }),
}

const listed = ({ backend, ref }: Context): Task<Said> =>
  Effect.map(backend.servers(ref), (servers) => {
    const lines = servers.map(({ name, fromEditor, status, error }) => {
      return `- ${quoted(name)}${fromEditor ? " (from the editor)" : ""}: ${status}${error ? `, ${escaped(error)}` : ""}`
    })
    return { text: lines.join("\n") || "There are no MCP servers." }
  })
