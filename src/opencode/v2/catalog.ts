import type { ConfigEntry, ModelRef, OpenCodeClient } from "@opencode/client"
import * as Effect from "effect/Effect"
import type { Selection } from "../../session/model/events.ts"
import { failure, type Failure } from "../../session/model/failure.ts"
import { isFolder, isSame } from "../../session/model/paths.ts"
import { keepSecretsOf } from "../../session/model/secrets.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Catalog } from "../../session/ports/catalog.ts"
import { configFiles } from "../config/files.ts"
import type { Connection } from "../connection/connection.ts"
import { list } from "../connection/shape.ts"
import { inFolder, type Source } from "../mapping/catalogs.ts"

export const at = (directory?: string): { location?: { directory: string } } =>
  directory ? { location: { directory } } : {}

export const selectionOf = (model?: ModelRef): Selection =>
  model
    ? { model: `${model.providerID}/${model.id}`, variant: model.variant === "default" ? undefined : model.variant }
    : {}

export function modelRef({ model, variant }: Selection): ModelRef | undefined {
  const slash = model?.indexOf("/") ?? -1
  return model ? { providerID: model.slice(0, slash), id: model.slice(slash + 1), variant } : undefined
}

/** The server gives up on its plugins after 5 s each time, and one may be installing. */
const PLUGIN_TRIES = 3
/** The server reads a changed file anew within this time. */
const WATCH_MS = 500

interface V2Source extends Source {
  /** A folder's start is announced as a change, and heard only after the read that waited for it has begun. */
  hasRead(cwd: string | undefined, time: number): boolean
}

export function catalogSource(client: OpenCodeClient, connection: Connection): V2Source {
  const local = connection.isLocal
  const readAt = new Map<string | undefined, number>()
  const configOf = (cwd?: string): Task<ConfigEntry[]> =>
    connection.ask(async (options) => list(await client.config.get(at(cwd), options)))

  /** Not while a turn runs, whose asks it would cancel. */
  const evict = (cwd: string): Task<boolean> =>
    connection.ask(async (options) => {
      const running = await Promise.all(
        Object.keys(await client.session.active(options)).map((sessionID) =>
          client.session.get({ sessionID }, options),
        ),
      )
      if (running.some(({ location }) => location.directory === cwd)) return false
      await client.debug.location.evict(at(cwd), options)
      return true
    })

  const hung = (cwd?: string): Task<never> =>
    Effect.flatMap(configOf(cwd), (config) => {
      const named = documentsOf(config).flatMap(({ info, path }) => (path ? (info.plugins ?? []) : []))
      const names = named.map((plugin) => (typeof plugin === "string" ? plugin : plugin.package))
      const which =
        names.length > 0
          ? `Configured are: ${names.join(", ")}.`
          : "Look in the plugin folders of opencode's configuration."
      return failure("config.invalid", `A plugin of opencode's has not finished loading. ${which}`, false)
    })

  const load = Effect.fnUntraced(function* (cwd?: string, again = true): Effect.fn.Return<Catalog, Failure> {
    const where = at(cwd)
    // This one waits for the plugins to load; commands and skills would answer with a part of them.
    const loaded = connection
      .ask(async (options) => (await client.model.default(where, options)).data)
      .pipe(
        Effect.retry({ times: PLUGIN_TRIES - 1, while: ({ status }) => status === 503 }),
        Effect.catchIf(
          ({ status, errorName }) => status === 503 && errorName === "server.error",
          () => hung(cwd),
        ),
      )
    const preferred = yield* inFolder(cwd, loaded)
    readAt.set(cwd, Date.now())
    const [models, agents, commands, skills, plugins, config] = yield* connection.ask(async (options) => {
      const data = async <T>(request: Promise<{ data: T[] }>): Promise<T[]> => list((await request).data)
      return Promise.all([
        data(client.model.list(where, options)),
        data(client.agent.list(where, options)),
        data(client.command.list(where, options)),
        data(client.skill.list(where, options)),
        data(client.plugin.list(where, options)),
        client.config.get(where, options).then(list),
      ])
    })
    const dropped = local && cwd !== undefined && isFolder(cwd) ? droppedFile(cwd, config) : undefined
    // An attached server may have read the folder before the file was there.
    if (dropped?.unread && again && cwd !== undefined && (yield* evict(cwd))) return yield* load(cwd, false)
    if (dropped)
      return yield* failure(
        "config.invalid",
        `${dropped.text} opencode would go on without its rules. Correct it, then try again.`,
        false,
      )

    for (const { settings, headers } of models) [settings, headers].forEach(keepSecretsOf)
    const documents = documentsOf(config).map(({ info }) => info)
    const failed = plugins.flatMap(({ id, source, state }) =>
      state.status === "failed"
        ? [`The plugin ${"path" in source ? source.path : "target" in source ? source.target : id} failed to load.`]
        : [],
    )
    return {
      // The server reports its default without the configured effort, and picks another if the configured one is missing.
      defaults:
        configuredModel(documents.map(({ model }) => model).findLast(Boolean)) ?? selectionOf(preferred ?? undefined),
      warnings: failed,
      servers: documents.flatMap(({ mcp }) => Object.keys(mcp?.servers ?? {})),
      models: models
        .filter(({ enabled }) => enabled)
        .map(({ id, providerID, name, variants, limit, capabilities }) => ({
          id: `${providerID}/${id}`,
          name: `${providerID}/${name}`,
          variants: variants.map((variant) => variant.id),
          context: limit.context,
          images: capabilities.input.includes("image"),
        })),
      agents: agents
        .filter(({ mode, hidden }) => mode !== "subagent" && !hidden)
        .map(({ id, name, description, model }) => ({ agent: id, name, description, ...selectionOf(model) })),
      commands: [
        ...commands.map(({ name, description = "" }) => ({ name, description, hint: "arguments" })),
        ...skills
          .filter(({ id }) => !commands.some(({ name }) => name === id))
          .map(({ id, description = "" }) => ({ name: id, description, hint: "what to do", skill: id })),
      ],
    }
  })

  return {
    local,
    load,
    hasRead: (cwd, time) => connection.options.kind === "private" && cwd !== undefined && time < (readAt.get(cwd) ?? 0),
    refresh: (cwd, before, now) =>
      before.folder === now.folder ? Effect.as(Effect.sleep(WATCH_MS), true) : evict(cwd),
  }
}

type Document = Extract<ConfigEntry, { type: "document" }>

const documentsOf = (config: readonly ConfigEntry[]): Document[] => config.filter((entry) => entry.type === "document")

function configuredModel(model: Document["info"]["model"]): Selection | undefined {
  if (typeof model !== "string") return model && selectionOf({ ...model, id: model.model })
  const [id, variant] = model.split("#")
  return { model: id, variant }
}

/** A file that the server has left out, or one of whose rules it has. */
function droppedFile(cwd: string, config: readonly ConfigEntry[]): { text: string; unread?: boolean } | undefined {
  if (process.env.OPENCODE_DISABLE_PROJECT_CONFIG) return undefined
  const globals = config.flatMap((entry) => (entry.type === "directory" ? [entry.path] : []))
  for (const { path, problem, content } of configFiles(cwd, globals)) {
    if (problem) return { text: `${path} is not valid (${problem}).` }
    const loaded = documentsOf(config).some((document) => document.path !== undefined && isSame(document.path, path))
    if (!loaded && Object.keys(content).length > 0)
      return { text: `${path} does not fit opencode's schema.`, unread: true }
  }
  return undefined
}
