import type { OpenCodeClient } from "@opencode/client"
import type { Background } from "../../session/ports/work.ts"
import type { Connection } from "../connection/connection.ts"
import { ignoring } from "../connection/refusal.ts"
import { list } from "../connection/shape.ts"
import type { Rule } from "../mapping/mcp-names.ts"
import { at } from "./catalog.ts"
import { reportOf } from "./events.ts"

/** No user writes this rule, so one that a crash has left behind is known for ours. */
const DENY_ALL: Rule = { action: "*", resource: "**", effect: "deny" }
const RECENT = 100

export const deniesAll = ({ action, resource }: Rule): boolean =>
  action === DENY_ALL.action && resource === DENY_ALL.resource

export const background = ({ session, shell, message }: OpenCodeClient, connection: Connection): Background => ({
  shells: (cwd) =>
    connection.ask(async (options) => list((await shell.list(at(cwd), options)).data).map(({ id }) => id)),

  removeShell: (cwd, id) =>
    ignoring(
      [404],
      connection.ask((options) => shell.remove({ id, ...at(cwd) }, options)),
    ),

  reports: ({ id: sessionID }) =>
    connection.ask(async (options) => {
      // The inbox first, since inputs move out of it.
      const inbox = list(await session.inbox.list({ sessionID }, options))
      const delivered = list((await message.list({ sessionID, type: "synthetic", limit: RECENT }, options)).data)
      const all = [
        ...inbox.map((item) => ({
          id: item.id,
          waiting: true,
          report: item.type === "synthetic" && reportOf(item.payload),
        })),
        ...delivered.map((item) => ({
          id: item.id,
          waiting: false,
          report: item.type === "synthetic" && reportOf(item),
        })),
      ]
      return all.flatMap(({ report, ...input }) => (report ? [{ ...input, report }] : []))
    }),

  denyTools: ({ id: sessionID }, on) =>
    connection.ask(async (options) => {
      const { permissions = [] } = await session.get({ sessionID }, options)
      if (permissions.some(deniesAll) === on) return
      await session.update(
        { sessionID, permissions: on ? [...permissions, DENY_ALL] : permissions.filter((rule) => !deniesAll(rule)) },
        options,
      )
    }),
})
