import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import * as Effect from "effect/Effect"
import type { Catalog, Task } from "../../session/ports/backend.ts"
import { isFolder } from "../../session/model/paths.ts"
import { keepSecret, keepSecretsOf } from "../../session/model/secrets.ts"
import { inFolder } from "../mapping/catalogs.ts"
import type { Connection } from "../connection/connection.ts"

/** Makes the client throw, and so type its results as present. */
export const strict = <T extends object>(options: T): T & { throwOnError: true } => ({ ...options, throwOnError: true })

export function loadCatalog(client: OpencodeClient, connection: Connection, directory?: string): Task<Catalog> {
  // Every other route takes a missing folder for an empty one. This one is slow, so it is spared where we can look.
  const exists: Task<unknown> =
    connection.options.own && isFolder(directory ?? ".")
      ? Effect.void
      : inFolder(
          directory,
          connection.ask((options) => client.file.list({ directory, path: "." }, strict(options))),
        )
  const load = connection.ask(async (options): Promise<Catalog> => {
    const [{ data: listed }, { data: agents }, { data: commands }, { data: config }] = await Promise.all([
      client.config.providers({ directory }, strict(options)),
      client.app.agents({ directory }, strict(options)),
      client.command.list({ directory }, strict(options)),
      client.config.get({ directory }, strict(options)),
    ])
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
      defaults: { model: config.model ?? suggested[0]?.join("/") },
      agents: agents
        .filter(({ mode, hidden }) => mode !== "subagent" && !hidden)
        .map(({ name, description, model, variant }) => ({
          agent: name,
          name,
          description: description ?? undefined,
          ...(model && { model: `${model.providerID}/${model.modelID}`, variant: variant ?? undefined }),
        })),
      commands: commands.map(({ name, description, hints }) => ({
        name,
        description: description ?? "",
        hint: hints.join(" ").replace("$ARGUMENTS", "arguments") || "arguments",
      })),
    }
  })
  return Effect.map(Effect.all([exists, load], { concurrency: 2 }), ([, catalog]) => catalog)
}
