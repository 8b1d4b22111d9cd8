import type { OpenCodeClient } from "@opencode/client"
import * as Effect from "effect/Effect"
import { failure } from "../../session/model/failure.ts"
import type { Mcp, McpStatus } from "../../session/ports/mcp.ts"
import type { Connection } from "../connection/connection.ts"
import { ignoring } from "../connection/refusal.ts"
import { list } from "../connection/shape.ts"
import {
  carriedRules,
  isIsolating,
  isolatingRules,
  LONG_TAGS,
  ownServer,
  safe,
  serverName,
} from "../mapping/mcp-names.ts"
import { limitingRules } from "../mapping/tool-limits.ts"
import { deniesAll } from "./background.ts"
import { at } from "./catalog.ts"

/** A server's tools reach the model a moment after it has connected, and no event says when. */
const SETTLE_MS = 300

export function mcp(
  client: OpenCodeClient,
  connection: Connection,
  isolated: Set<string>,
): Mcp & { hasAdded(this: void): boolean } {
  const { session } = client
  const added = new Set<string>()

  const servers: Mcp["servers"] = ({ id, cwd }) =>
    connection.ask(async (options) =>
      list((await client.mcp.list(at(cwd), options)).data).flatMap(({ name, status, integrationID }): McpStatus[] => {
        const own = ownServer(id, name, LONG_TAGS)
        const state = status.status === "needs_auth" ? "needs login" : status.status
        return own
          ? [{ ...own, status: state, error: "error" in status ? status.error : undefined, login: integrationID }]
          : []
      }),
    )

  return {
    servers,
    hasAdded: () => added.size > 0,

    isolate: Effect.fnUntraced(function* (ref, names, agentID, tools) {
      const { id, cwd } = ref
      if (isolated.delete(id) && names.length + tools.deny.length === 0 && !tools.only) return
      const configured = tools.only ? (yield* servers(ref)).filter(({ fromEditor }) => !fromEditor) : []
      const named = new Map([
        ...configured.map(({ name }) => [name, safe(name)] as const),
        ...names.map((name) => [name, serverName(id, name, LONG_TAGS)] as const),
      ])
      yield* connection.ask(async (options) => {
        const { permissions = [] } = await session.get({ sessionID: id }, options)
        const agent = names.length > 0 && agentID ? await client.agent.get({ agentID, ...at(cwd) }, options) : undefined
        const limits = limitingRules(tools, named, 2)
        const own = permissions.filter(
          (rule) => !isIsolating(rule) && !deniesAll(rule) && !limits.some(({ action }) => action === rule.action),
        )
        const carried = carriedRules(id, names, agent?.data.permissions ?? [], LONG_TAGS)
        const wanted = [...own, ...carried, ...limits, ...isolatingRules(id, LONG_TAGS)]
        if (JSON.stringify(wanted) !== JSON.stringify(permissions))
          await session.update({ sessionID: id, permissions: wanted }, options)
      })
    }),

    addServer: Effect.fnUntraced(function* (ref, { name, ...config }) {
      const server = serverName(ref.id, name, LONG_TAGS)
      added.add(server)
      yield* connection.ask((options) => client.mcp.add({ server, ...at(ref.cwd), config }, options))
      const { error } = (yield* servers(ref)).find((known) => known.fromEditor && known.name === name) ?? {}
      if (error !== undefined) return yield* failure("server.error", error)
      yield* Effect.sleep(SETTLE_MS)
    }),

    removeServer({ id, cwd }, name) {
      const server = serverName(id, name, LONG_TAGS)
      added.delete(server)
      return ignoring(
        [404],
        connection.ask((options) => client.mcp.remove({ server, ...at(cwd) }, options)),
      )
    },

    reconnectServer({ id, cwd }, { name, fromEditor }) {
      const named = { server: fromEditor ? serverName(id, name, LONG_TAGS) : name, ...at(cwd) }
      const again = connection.once(async (options) => {
        await client.mcp.disconnect(named, options)
        await client.mcp.connect(named, options)
      })
      return Effect.andThen(again, Effect.sleep(SETTLE_MS))
    },
  }
}
