import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import type { PermissionRule } from "@opencode-ai/sdk/v2/types"
import * as Effect from "effect/Effect"
import { failure } from "../../session/model/failure.ts"
import type { Mcp, McpStatus } from "../../session/ports/mcp.ts"
import type { Connection } from "../connection/connection.ts"
import { ignoring } from "../connection/refusal.ts"
import { list, object } from "../connection/shape.ts"
import { carriedRules, isolatingRules, ownServer, safe, serverName, SHORT_TAGS } from "../mapping/mcp-names.ts"
import { limitingRules } from "../mapping/tool-limits.ts"
import { strict } from "./client.ts"
import { where, type Sessions } from "./store.ts"

export function mcp(
  client: OpencodeClient,
  connection: Connection,
  { lastRead, remember }: Sessions,
): Mcp & { hasAdded(this: void): boolean } {
  const added = new Set<string>()

  const servers: Mcp["servers"] = ({ id, cwd }) =>
    connection.ask(async (options) =>
      Object.entries(object((await client.mcp.status({ directory: cwd }, strict(options))).data)).flatMap(
        ([name, state]): McpStatus[] => {
          const own = ownServer(id, name, SHORT_TAGS)
          const { status } = state
          const known = status === "connected" || status === "disabled" || status === "failed" ? status : "needs login"
          return own ? [{ ...own, status: known, error: "error" in state ? state.error : undefined }] : []
        },
      ),
    )

  return {
    servers,
    hasAdded: () => added.size > 0,

    isolate: Effect.fnUntraced(function* (ref, names, agent, tools) {
      const { id, cwd } = ref
      const { permission: held = [] } = yield* lastRead(ref)
      const others = tools.only ? (yield* servers(ref)).filter(({ fromEditor }) => !fromEditor) : []
      const named = new Map([
        ...others.map(({ name }) => [name, safe(name)] as const),
        ...names.map((name) => [name, serverName(id, name, SHORT_TAGS)] as const),
      ])
      yield* connection.ask(async (options) => {
        const agents = names.length > 0 ? list((await client.app.agents({ directory: cwd }, strict(options))).data) : []
        const configured = (agents.find(({ name }) => name === agent)?.permission ?? []).map(
          ({ permission, pattern, action }) => ({
            action: permission,
            resource: pattern,
            effect: action,
          }),
        )
        const has = new Set(held.map(({ permission, action }) => `${permission} ${action}`))
        // An update appends.
        const missing = [
          ...carriedRules(id, names, configured, SHORT_TAGS),
          ...limitingRules(tools, named, 1),
          ...isolatingRules(id, SHORT_TAGS),
        ]
          .filter(({ action, effect }) => !has.has(`${action} ${effect}`))
          .map(({ action, resource, effect }): PermissionRule => ({
            permission: action,
            pattern: resource,
            action: effect,
          }))
        if (missing.length > 0)
          remember((await client.session.update({ ...where(ref), permission: missing }, strict(options))).data)
      })
    }),

    addServer: ({ id, cwd }, { name, ...config }) =>
      connection.ask(async (options) => {
        const server = serverName(id, name, SHORT_TAGS)
        added.add(server)
        const status = (await client.mcp.add({ directory: cwd, name: server, config }, strict(options))).data[server]
        if (status?.status !== "connected")
          throw failure("server.error", status && "error" in status ? status.error : "it needs a login")
      }),

    removeServer({ id, cwd }, name) {
      const server = serverName(id, name, SHORT_TAGS)
      added.delete(server)
      return ignoring(
        [404],
        connection.ask((options) => client.mcp.disconnect({ directory: cwd, name: server }, strict(options))),
      )
    },

    reconnectServer: ({ id, cwd }, { name, fromEditor }) =>
      Effect.asVoid(
        connection.once((options) =>
          client.mcp.connect(
            { directory: cwd, name: fromEditor ? serverName(id, name, SHORT_TAGS) : name },
            strict(options),
          ),
        ),
      ),
  }
}
