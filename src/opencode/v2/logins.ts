import type { IntegrationInfo, OpenCodeClient } from "@opencode/client"
import * as Effect from "effect/Effect"
import { failure } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { LoginMethod, Logins } from "../../session/ports/logins.ts"
import type { Connection } from "../connection/connection.ts"
import { list } from "../connection/shape.ts"
import { at } from "./catalog.ts"

const POLL_MS = 250

export function logins({ integration, credential, mcp, model }: OpenCodeClient, connection: Connection): Logins {
  const integrations = (cwd?: string): Task<(IntegrationInfo & { forMcp: boolean })[]> =>
    connection.ask(async (options) => {
      // This one waits for the plugins, which bring the methods.
      await model.default(at(cwd), options)
      const [all, servers] = await Promise.all([integration.list(at(cwd), options), mcp.list(at(cwd), options)])
      return list(all.data).map((each) => ({
        ...each,
        forMcp: servers.data.some((server) => server.integrationID === each.id),
      }))
    })

  const methodsOf = ({ id: target, name, methods, forMcp }: IntegrationInfo & { forMcp: boolean }): LoginMethod[] =>
    methods.flatMap((method) => {
      if (method.type !== "oauth") return []
      const needed = (method.form ?? []).flatMap((field) => {
        if (field.type === "external" || !field.required || field.when) return []
        return [[field.key, field.default ?? ("options" in field ? field.options?.[0]?.value : undefined)]]
      })
      if (needed.some(([, value]) => value === undefined)) return []
      return [
        { target, forMcp, method: method.id, name: `${name}, ${method.label}`, inputs: Object.fromEntries(needed) },
      ]
    })

  return {
    loginMethods: (cwd) => Effect.map(integrations(cwd), (all) => all.flatMap(methodsOf)),

    login: Effect.fnUntraced(function* ({ target: integrationID, method: methodID, inputs: answer }, cwd) {
      const { attemptID, url, instructions, mode } = yield* connection.once(
        async (options) =>
          (await integration.oauth.connect({ integrationID, methodID, answer, ...at(cwd) }, options)).data,
      )
      const attempt = { integrationID, attemptID, ...at(cwd) }
      yield* Effect.addFinalizer(() =>
        Effect.ignore(connection.once((options) => integration.oauth.cancel(attempt, options))),
      )
      const done = Effect.gen(function* () {
        for (; ; yield* Effect.sleep(POLL_MS)) {
          const state = yield* connection.ask(
            async (options) => (await integration.oauth.status(attempt, options)).data,
          )
          if (state.status === "complete") return
          const why = state.status === "failed" ? `failed: ${state.message}` : "has expired."
          if (state.status !== "pending") return yield* failure("provider.auth", `The login ${why}`, false)
        }
      })
      return { url, instructions, done: mode === "auto" ? done : undefined }
    }),

    credentials: () =>
      Effect.map(integrations(), (all) =>
        all.flatMap(({ id: target, name, connections }) =>
          connections.flatMap((each) =>
            each.type === "credential" ? [{ id: each.id, target, name: `${name}, ${each.label}` }] : [],
          ),
        ),
      ),
    logout: (credentialID) => connection.ask((options) => credential.remove({ credentialID }, options)),
  }
}
