import type { Event as Raw } from "@opencode-ai/sdk/v2/types"
import * as Effect from "effect/Effect"
import type { Failure } from "../../session/model/failure.ts"
import type { Backend } from "../../session/ports/backend.ts"
import type { MakeBackend } from "../connection/connection.ts"
import { Malformed, object, text } from "../connection/shape.ts"
import { makeCatalogs, type CatalogCache } from "../mapping/catalogs.ts"
import { asks } from "./asks.ts"
import { catalogSource, dispose } from "./catalog.ts"
import { clientFor } from "./client.ts"
import { sessionOf, Translator } from "./events.ts"
import { logins } from "./logins.ts"
import { mcp } from "./mcp.ts"
import { sessions } from "./store.ts"
import { work } from "./work.ts"

export const makeBackend: MakeBackend = Effect.fnUntraced(function* (connection) {
  const client = clientFor(connection.http, stuck)
  const { router } = connection
  const translators = new Map<string, Translator>()
  const catalogs: CatalogCache = yield* makeCatalogs(catalogSource(client, connection, changed))
  const stored = sessions(client, connection)
  const { until, answerAgain, ...asking } = asks(client, connection)
  const { hasAdded, ...servers } = mcp(client, connection, stored)

  /** Only a restart makes the server read a configuration again that it has failed on. */
  function stuck(cause: Failure): Failure {
    if (connection.isLost) return cause
    if (connection.options.kind !== "private" || translators.values().some(({ busy }) => busy))
      return cause.with({ message: `${cause.message} opencode 1 remembers this error until its server is restarted.` })
    connection.lose(cause)
    return cause
  }

  function changed(directory?: string): void {
    catalogs.forget(directory)
    router.broadcast({ type: "catalog" })
  }

  function receive(raw: unknown): void {
    const { payload, directory = "" } = object(raw) as { payload: Raw; directory?: string }
    const event = object(payload)
    if (text(event.type) === "server.instance.disposed") return changed(directory)
    const session = sessionOf(event)
    if (session === undefined && /^(message\.|session\.status)/.test(event.type)) throw new Malformed("No session")
    if (session === undefined) return
    router.receive(event.id, session, () => {
      if (event.type === "message.updated" && stored.copied.has(object(event.properties.info).id)) return []
      if (event.type === "message.part.updated" && stored.copied.has(object(event.properties.part).messageID)) return []
      if (event.type === "permission.asked" && answerAgain(event.properties, directory)) return []
      return translators.getOrInsertComputed(session, () => new Translator(until)).factsOf(event)
    })
  }

  const backend: Backend = {
    ...stored.store,
    ...work(client, connection, stored),
    ...asking,
    ...servers,
    ...logins(client, connection),
    version: connection.identity.version,
    kind: connection.options.kind,
    local: connection.isLocal,
    subscribe: ({ id }, listener) => router.subscribe(id, listener),
    catalog: catalogs.get,
    reload: (directory) => Effect.map(dispose(client, connection, directory), () => catalogs.forget(directory)),
  }
  const usesMcp = (): boolean => hasAdded() || catalogs.usesMcp()
  return { backend, usesMcp, feed: { path: "/global/event", heartbeatMs: 10_000, greetsEarly: true, receive } }
})
