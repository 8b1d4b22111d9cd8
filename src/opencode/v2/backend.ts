import type { V2Event } from "@opencode/client"
import * as Effect from "effect/Effect"
import type { Backend, Task } from "../../session/ports/backend.ts"
import type { FileRequest, Review } from "../../session/ports/review.ts"
import type { MakeBackend } from "../connection/connection.ts"
import { Malformed, object, text } from "../connection/shape.ts"
import { makeCatalogs } from "../mapping/catalogs.ts"
import { FILE_EVENT, PLUGIN_ID } from "../plugin/protocol.ts"
import { asks } from "./asks.ts"
import { background } from "./background.ts"
import { at, catalogSource } from "./catalog.ts"
import { clientFor } from "./client.ts"
import { factsOf, sessionOf } from "./events.ts"
import { Callers, NO_SESSION } from "./forms.ts"
import { logins } from "./logins.ts"
import { mcp } from "./mcp.ts"
import { store } from "./store.ts"
import { work } from "./work.ts"

const CATALOG_EVENTS = new Set(["model.updated", "agent.updated", "command.updated", "skill.updated", "config.updated"])

export const makeBackend: MakeBackend = Effect.fnUntraced(function* (connection) {
  const client = clientFor(connection.http)
  const { router } = connection
  const source = catalogSource(client, connection)
  const catalogs = yield* makeCatalogs(source)
  const callers = new Callers()
  /** The last sequence number that the feed has brought, for each session that we follow. */
  const sequences = new Map<string, number>()
  /** Sessions that have just been seen to have their rules and no others of ours, which saves asking. */
  const isolated = new Set<string>()
  const { placeForm, ...asking } = asks(client, connection, callers)
  const { hasAdded, ...servers } = mcp(client, connection, isolated)

  const rpc = (method: string, cwd: string, input: object): Task =>
    connection.ask(
      async (options) =>
        void (await client.rpc.call({ rpcID: PLUGIN_ID, method, ...at(cwd), input: { ...input } }, options)),
    )
  const review: Review = {
    enable: (cwd) => rpc("enable", cwd, {}),
    answer: (cwd, id, answer) => rpc("answer", cwd, { id, ...answer }),
  }

  function receive(raw: unknown): void {
    const event = object(raw) as V2Event
    if (CATALOG_EVENTS.has(text(event.type))) {
      if (source.hasRead(event.location?.directory, Object(event).created)) return
      catalogs.forget(event.location?.directory)
      return router.broadcast({ type: "catalog" })
    }
    if (event.type === FILE_EVENT) {
      const request = object(event.data) as FileRequest
      if (router.follows(request.session)) return router.deliver({ type: "file", request, session: request.session })
      return void Effect.runFork(Effect.ignore(review.answer(event.location?.directory ?? "", request.id, {})))
    }
    let session = sessionOf(event)
    if (session === undefined && /^session\.(execution|text|reasoning|tool|inbox)\./.test(event.type))
      throw new Malformed("No session")
    if (session === NO_SESSION && event.type === "form.created")
      return placeForm(event.data.form, event.location?.directory)
    if (session === NO_SESSION) session = callers.sessionOf(String((event.data as { id?: string }).id))
    if (session === undefined) return
    router.receive(event.id, session, () => {
      const facts = factsOf(event)
      for (const fact of facts) callers.note({ ...fact, session })
      if ("durable" in event && event.durable.aggregateID === session) sequences.set(session, event.durable.seq)
      return facts
    })
  }

  const backend: Backend = {
    ...store(client, connection, callers, isolated),
    ...work(client, connection, sequences),
    ...asking,
    ...servers,
    ...logins(client, connection),
    review: connection.options.kind === "private" ? review : undefined,
    background: background(client, connection),
    version: connection.identity.version,
    kind: connection.options.kind,
    local: connection.isLocal,
    subscribe: ({ id }, listener) => router.subscribe(id, listener),
    catalog: catalogs.get,
    reload: () =>
      connection.ask(async (options) => {
        if (Object.keys(await client.session.active(options)).length === 0) await client.location.reload(options)
        catalogs.forget()
      }),
  }
  const usesMcp = (): boolean => hasAdded() || catalogs.usesMcp()
  return { backend, usesMcp, feed: { path: "/api/event", heartbeatMs: 15_000, receive } }
})
