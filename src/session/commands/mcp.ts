import * as Effect from "effect/Effect"
import { logIn } from "../login.ts"
import { escaped, quoted } from "../model/content.ts"
import { redactMcp } from "../model/secrets.ts"
import type { Task } from "../ports/backend.ts"
import type { McpStatus } from "../ports/mcp.ts"
import type { Context, OwnCommand, Said } from "./command.ts"

export const mcp: OwnCommand = {
  name: "mcp",
  description: "Show the MCP servers, connect them again, or log in to one",
  hint: "reconnect [name] | login name",
  run: Effect.fnUntraced(function* (context) {
    const { backend, ref, text, editor } = context
    if (!text) return yield* listed(context)
    const [, verb, name] = /^(reconnect|login)\b\s*(.*)$/s.exec(text) ?? []
    if (name === undefined) return { text: "Use `/mcp`, `/mcp reconnect`, `/mcp reconnect NAME` or `/mcp login NAME`." }
    const servers = (yield* backend.servers(ref)).filter((server) =>
      name ? server.name === name : verb === "login" ? server.status === "needs login" : server.status !== "disabled",
    )
    if (name && servers.length === 0) return { text: `There is no MCP server ${quoted(name)}.` }
    for (const server of verb === "login" ? servers : []) {
      const method = (yield* backend.loginMethods(ref.cwd)).find(({ target }) => target === server.login)
      if (!method || !editor.visit) return { text: inTerminal(server) }
      yield* logIn(backend, method, editor.visit, ref.cwd)
    }
    // The list says what came of it.
    yield* Effect.forEach(servers, (server) => Effect.ignore(backend.reconnectServer(ref, server)), {
      concurrency: "unbounded",
    })
    return yield* listed(context)
  }),
}

function inTerminal({ name, fromEditor }: McpStatus): string {
  if (fromEditor)
    return `${quoted(name)} cannot be logged in to from here. Give it its token as a header in the editor.`
  const word = /^[\w.-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`
  return `Run ${quoted(`opencode mcp auth ${word}`)} in a terminal, then ${quoted(`/mcp reconnect ${name}`)} here.`
}

const listed = ({ backend, ref }: Context): Task<Said> =>
  Effect.map(backend.servers(ref), (servers) => {
    const lines = servers.map(({ name, fromEditor, status, error }) => {
      return `- ${quoted(name)}${fromEditor ? " (from the editor)" : ""}: ${status}${error ? `, ${escaped(redactMcp(error))}` : ""}`
    })
    return { text: lines.join("\n") || "There are no MCP servers." }
  })
