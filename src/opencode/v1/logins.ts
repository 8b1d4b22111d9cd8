// For an MCP server, opencode 1 opens a browser itself, on its own machine. So that login is left to its command.
import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import * as Effect from "effect/Effect"
import type { LoginMethod, Logins } from "../../session/ports/logins.ts"
import { loginsFile, readConfig } from "../config/files.ts"
import type { Connection } from "../connection/connection.ts"
import { list, object } from "../connection/shape.ts"
import { strict } from "./client.ts"

export const logins = ({ provider, auth }: OpencodeClient, connection: Connection): Logins => ({
  loginMethods: (directory) =>
    connection.ask(async (options) =>
      Object.entries(object((await provider.auth({ directory }, strict(options))).data)).flatMap(([target, methods]) =>
        list(methods).flatMap(({ type, label, prompts = [] }, index): LoginMethod[] => {
          const needed = prompts
            .filter(({ when }) => !when)
            .map((each) => [each.key, each.type === "select" && each.options[0]?.value])
          if (type !== "oauth" || needed.some(([, value]) => !value)) return []
          return [{ target, method: String(index), name: `${target}, ${label}`, inputs: Object.fromEntries(needed) }]
        }),
      ),
    ),

  login: ({ target: providerID, method, inputs }, directory) =>
    connection.once(async (options) => {
      const which = { providerID, directory, method: Number(method) }
      const {
        url,
        instructions,
        method: mode,
      } = object((await provider.oauth.authorize({ ...which, inputs }, strict(options))).data)
      const done = connection
        .submit((later) => provider.oauth.callback(which, strict(later)), true)
        .pipe(
          Effect.mapBoth({
            onSuccess: () => {},
            onFailure: (cause) =>
              cause.with({ errorName: "provider.auth", message: `The login failed. ${cause.message}` }),
          }),
        )
      return { url, instructions, done: mode === "auto" ? done : undefined }
    }),

  // No route lists them, so they are known only for a server on this machine.
  credentials: () =>
    Effect.sync(() =>
      Object.keys((connection.isLocal && readConfig(loginsFile())?.content) || {}).map((id) => ({
        id,
        target: id,
        name: id,
      })),
    ),
  logout: (providerID) => Effect.asVoid(connection.ask((options) => auth.remove({ providerID }, strict(options)))),
})
