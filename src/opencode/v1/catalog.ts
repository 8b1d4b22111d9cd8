import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { failure, type Failure } from "../../session/model/failure.ts"
import { isFolder } from "../../session/model/paths.ts"
import { keepSecret, keepSecretsOf } from "../../session/model/secrets.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Catalog } from "../../session/ports/catalog.ts"
import { configFiles } from "../config/files.ts"
import type { Connection } from "../connection/connection.ts"
import { list, object } from "../connection/shape.ts"
import { inFolder, type Source } from "../mapping/catalogs.ts"
import { strict } from "./client.ts"

const PLUGINS_MS = 15_000
/** The list of commands waits for every MCP server. */
const COMMANDS_MS = 3000

/** Disposing of a folder's instance aborts its turns, so it is done only where none runs. */
export const dispose = (client: OpencodeClient, connection: Connection, directory?: string): Task<boolean> =>
  connection.ask(async (options) => {
    const statuses = await client.session.status({ directory }, strict(options)).then(
      ({ data }) => data,
      () => ({}),
    )
    const idle = Object.values<{ type: string }>(statuses).every(({ type }) => type === "idle")
    if (idle) await client.instance.dispose({ directory }, strict(options))
    return idle
  })

export function catalogSource(client: OpencodeClient, connection: Connection, changed: (cwd?: string) => void): Source {
  const local = connection.isLocal
  const STALE = "The permission rules have changed, and opencode 1 cannot read them while a turn runs in this folder."

  function hung(directory?: string): Task<never> {
    const named =
      local && directory ? configFiles(directory).flatMap(({ content }) => [content.plugin ?? []].flat()) : []
    const names = named.map((plugin) => String([plugin].flat()[0]))
    const which =
      names.length > 0
        ? `Configured are: ${names.join(", ")}.`
        : "Look in the plugin folders of opencode's configuration."
    return failure(
      "config.invalid",
      `opencode has not finished loading the folder, most likely for a plugin. ${which}`,
      false,
    )
  }

  const load = Effect.fnUntraced(function* (directory?: string, again = true): Effect.fn.Return<Catalog, Failure> {
    if (local && directory) yield* checkFiles(directory)
    // Every other route takes a missing folder for an empty one. This one is slow, so it is spared where we can look.
    const exists: Task<unknown> =
      connection.options.kind === "private" && isFolder(directory ?? ".")
        ? Effect.void
        : inFolder(
            directory,
            connection.ask((options) => client.file.list({ directory, path: "." }, strict(options))),
          )
    const listing = yield* Effect.forkDetach(
      connection.ask(async (options) => list((await client.command.list({ directory }, strict(options))).data)),
      { startImmediately: true },
    )
    const reading = connection.ask(async (options) => {
      const [providers, agents, config] = await Promise.all([
        client.config.providers({ directory }, strict(options)),
        client.app.agents({ directory }, strict(options)),
        client.config.get({ directory }, strict(options)),
      ])
      return [object(providers.data), list(agents.data), object(config.data)] as const
    })
    const [, [listed, agents, config]] = yield* Effect.all([exists, reading], { concurrency: 2 }).pipe(
      Effect.timeoutOrElse({ duration: PLUGINS_MS, orElse: () => hung(directory) }),
    )
    // An attached server may have read the folder long before we came.
    const own =
      connection.options.kind === "attached" && local && directory
        ? configFiles(directory, []).at(-1)?.content
        : undefined
    const differs = (given: unknown, held: unknown): boolean =>
      typeof given === "object" && given
        ? Object.entries(given).some(([key, value]) => differs(value, Object(held)[key]))
        : typeof given === "string" && !given.includes("{") && typeof held !== "object" && given !== held
    const stale = own && differs({ model: own.model, permission: own.permission }, config)
    if (stale && again && (yield* dispose(client, connection, directory))) return yield* load(directory, false)

    const commands = Option.getOrUndefined(yield* Effect.timeoutOption(Fiber.join(listing), COMMANDS_MS))
    if (!commands) listing.addObserver(() => changed(directory))
    for (const { key, options: settings } of listed.providers) {
      keepSecret(key)
      keepSecretsOf(settings)
    }
    const models = listed.providers.flatMap((provider) =>
      Object.entries(provider.models).map(([id, { name, variants = {}, limit, capabilities }]) => ({
        id: `${provider.id}/${id}`,
        name: `${provider.id}/${name}`,
        variants: Object.keys(variants),
        context: limit.context,
        images: capabilities.input.image,
      })),
    )
    // opencode's own free models are there for everyone, so a provider that the user has set up comes first.
    const suggested = Object.entries(listed.default).toSorted(
      ([a], [b]) => Number(a === "opencode") - Number(b === "opencode"),
    )
    return {
      models,
      warnings: [],
      servers: Object.keys(config.mcp ?? {}),
      defaults: { model: config.model ?? suggested[0]?.join("/") },
      agents: agents
        .filter(({ mode, hidden }) => mode !== "subagent" && !hidden)
        .map(({ name, description, model, variant }) => ({
          agent: name,
          name,
          description: description ?? undefined,
          ...(model && { model: `${model.providerID}/${model.modelID}`, variant: variant ?? undefined }),
        })),
      commands: (commands ?? []).map(({ name, description, hints }) => ({
        name,
        description: description ?? "",
        hint: hints.join(" ").replace("$ARGUMENTS", "arguments") || "arguments",
      })),
    }
  })

  return {
    local,
    load,
    refresh: Effect.fnUntraced(function* (cwd, before, now) {
      yield* checkFiles(cwd)
      const done = yield* dispose(client, connection, cwd)
      if (done || before.rules === now.rules) return done
      return yield* failure("config.invalid", `${STALE} Try again when that has ended.`, false)
    }),
  }
}

/** The server would remember the error after the file has been corrected. */
function checkFiles(cwd: string): Task {
  const { path, problem } = configFiles(cwd).find((file) => file.problem) ?? {}
  return problem
    ? failure("config.invalid", `${path} is not valid (${problem}). Correct it, then try again.`, false)
    : Effect.void
}
