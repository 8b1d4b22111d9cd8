import type { ConfigEntry, ModelRef, OpenCodeClient } from "@opencode/client"
import * as Effect from "effect/Effect"
import type { Catalog, Task } from "../../session/ports/backend.ts"
import type { Selection } from "../../session/model/events.ts"
import { keepSecretsOf } from "../../session/model/secrets.ts"
import { inFolder } from "../mapping/catalogs.ts"
import type { Connection } from "../connection/connection.ts"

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

export function loadCatalog(client: OpenCodeClient, connection: Connection, cwd?: string): Task<Catalog> {
  const where = at(cwd)
  // This one waits for the plugins to load; commands and skills would answer with a part of them.
  const loaded = inFolder(
    cwd,
    connection.ask(async (options) => (await client.model.default(where, options)).data),
  )
  return Effect.flatMap(loaded, (preferred) =>
    connection.ask(async (options) => {
      const [models, agents, commands, skills, config] = await Promise.all([
        client.model.list(where, options),
        client.agent.list(where, options),
        client.command.list(where, options),
        client.skill.list(where, options),
        client.config.get(where, options),
      ])
      for (const { settings, headers } of models.data) [settings, headers].forEach(keepSecretsOf)
      const defaults = preferred ? selectionOf({ ...preferred, variant: configuredVariant(config, preferred) }) : {}
      return {
        defaults,
        models: models.data
          .filter(({ enabled }) => enabled)
          .map(({ id, providerID, name, variants, limit, capabilities }) => ({
            id: `${providerID}/${id}`,
            name: `${providerID}/${name}`,
            variants: variants.map((variant) => variant.id),
            context: limit.context,
            images: capabilities.input.includes("image"),
          })),
        agents: agents.data
          .filter(({ mode, hidden }) => mode !== "subagent" && !hidden)
          .map(({ id, name, description, model }) => ({ agent: id, name, description, ...selectionOf(model) })),
        commands: [
          ...commands.data.map(({ name, description = "" }) => ({ name, description, hint: "arguments" })),
          ...skills.data
            .filter(({ id }) => !commands.data.some(({ name }) => name === id))
            .map(({ id, description = "" }) => ({ name: id, description, hint: "what to do", skill: id })),
        ],
      }
    }),
  )
}

/** The server reports its default model without the effort that the configuration gives it. */
function configuredVariant(config: readonly ConfigEntry[], preferred: ModelRef): string | undefined {
  const model = config.map((entry) => (entry.type === "document" ? entry.info.model : undefined)).findLast(Boolean)
  return typeof model === "object" && model.providerID === preferred.providerID && model.model === preferred.id
    ? model.variant
    : undefined
}
