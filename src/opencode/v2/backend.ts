import { OpenCode, type SessionInfo, type SessionMessageInfo, type V2Event } from "@opencode/client"
import * as Effect from "effect/Effect"
import { createParser } from "eventsource-parser"
import type { Backend, Info, Ref, Task } from "../../session/ports/backend.ts"
import { failure, invalid } from "../../session/model/failure.ts"
import { Catalogs } from "../mapping/catalogs.ts"
import { ORIGIN } from "../connection/http.ts"
import { inputId, METADATA_KEY, sessionId } from "../mapping/ids.ts"
import { text } from "../connection/connection.ts"
import { carriedRules, isIsolating, isolatingRules, serverName, type Rule } from "../mapping/mcp-names.ts"
import { ignoring } from "../connection/refusal.ts"
import { oldTextIn } from "../mapping/snapshots.ts"
import type { MakeBackend } from "../server/supervisor.ts"
import { describe } from "../mapping/tools.ts"
import { at, loadCatalog, modelRef, selectionOf } from "./catalog.ts"
import { factsOf, formOf, permissionOf, sessionOf } from "./events.ts"
import { recordOf } from "./record.ts"
import { work } from "./work.ts"

const PAGE = 200
const CATCH_UP_PAGE = 20
const OUTPUT_PAGE_BYTES = 256 * 1024
const SEQUENCE_POLL_MS = 10
/** A server's tools reach the model a moment after it has connected, and no event says when. */
const MCP_SETTLE_MS = 300
const CATALOG_EVENTS = new Set(["model.updated", "agent.updated", "command.updated", "skill.updated", "config.updated"])

function infoOf({ id, location, title, metadata, agent, model, cost, time, fork, outcome }: SessionInfo): Info {
  const alias = (metadata?.[METADATA_KEY] as { alias?: string } | undefined)?.alias
  return {
    id: text(id),
    cwd: text(location.directory),
    title,
    // A fork inherits the metadata, but not the name.
    alias: fork ? undefined : alias,
    selection: { agent, ...selectionOf(model) },
    cost,
    created: time.created,
    updated: Math.max(time.updated, time.busy ?? 0, time.idle ?? 0),
    blank: !title && !time.busy && !outcome && !fork,
  }
}

export const makeBackend: MakeBackend = (connection) => {
  const client = OpenCode.make({ baseUrl: ORIGIN, fetch: connection.http.fetch })
  const { session } = client
  const { router } = connection
  const catalogs = new Catalogs((cwd) => loadCatalog(client, connection, cwd))
  const working = work(client, connection)
  /** The last sequence number that the feed has brought, for each session that we follow. */
  const sequences = new Map<string, number>()
  /** Sessions that have just been seen to have their rules and no others of ours, which saves asking. */
  const isolated = new Set<string>()
  const get = (sessionID: string): Task<SessionInfo> => connection.ask((options) => session.get({ sessionID }, options))

  function receive(raw: unknown): void {
    const event = raw as V2Event
    if (CATALOG_EVENTS.has(text(event.type))) {
      catalogs.forget(event.location?.directory)
      return router.broadcast({ type: "catalog" })
    }
    const id = sessionOf(event)
    if (id === undefined && /^session\.(execution|text|reasoning|tool|inbox)\./.test(event.type))
      throw new TypeError("No session")
    if (id === undefined || !router.follows(id) || router.isRepeat(event.id)) return
    for (const fact of factsOf(event)) router.deliver({ ...fact, session: id })
    if ("durable" in event && event.durable.aggregateID === id) sequences.set(id, event.durable.seq)
  }

  const messagesSince = (sessionID: string, since = 0): Task<SessionMessageInfo[]> =>
    connection.ask(async (options) => {
      const newestFirst: SessionMessageInfo[] = []
      for (let cursor: string | undefined, limit = since ? CATCH_UP_PAGE : PAGE; ; limit = PAGE) {
        const { data, cursor: cursors } = await client.message.list({ sessionID, limit, cursor }, options)
        newestFirst.push(...data)
        cursor = cursors.next ?? undefined
        if (data.length < limit || !cursor || (data.at(-1)?.time.created ?? 0) < since) break
      }
      return newestFirst
    })

  const list = (query: { directory?: string; parentID: string | null }, cursor?: string) =>
    connection.ask(async (options) => {
      const page = await session.list({ limit: PAGE, ...(cursor ? { cursor } : query) }, options)
      return { sessions: page.data.map(infoOf), next: (page.data.length === PAGE && page.cursor.next) || undefined }
    })

  const children = (parentID: string, cursor?: string): Task<Info[]> =>
    Effect.flatMap(list({ parentID }, cursor), ({ sessions, next }) =>
      next ? Effect.map(children(parentID, next), (more) => [...sessions, ...more]) : Effect.succeed(sessions),
    )

  const mcpServers = (cwd: string) => connection.ask(async (options) => (await client.mcp.list(at(cwd), options)).data)

  const backend: Backend = {
    ...working,
    version: connection.identity.version,
    describe,
    inputId,
    subscribe: ({ id }, listener) => router.subscribe(id, listener),
    catalog: catalogs.get,

    reload: () =>
      connection.ask(async (options) => {
        if (Object.keys(await session.active(options)).length === 0) await client.location.reload(options)
        catalogs.forget()
      }),

    create: Effect.fnUntraced(function* (cwd, selection, alias) {
      const chosen = alias !== undefined && /^ses[\w-]*$/.test(alias)
      const id = chosen ? alias : sessionId()
      // opencode would hand back the session that has this id.
      if (chosen && (yield* Effect.isSuccess(connection.once((options) => session.get({ sessionID: id }, options)))))
        return yield* invalid(`The session id "${id}" is in use.`)
      const metadata = alias === undefined || chosen ? undefined : { [METADATA_KEY]: { alias } }
      const input = {
        id,
        ...at(cwd),
        agent: selection.agent,
        model: modelRef(selection),
        metadata,
        permissions: isolatingRules(id),
      }
      isolated.add(id)
      return yield* connection.ask(async (options) => infoOf(await session.create(input, options)))
    }),
    get: ({ id }) =>
      connection.ask(async (options) => {
        const info = await session.get({ sessionID: id }, options)
        if (JSON.stringify(info.permissions?.filter(isIsolating)) === JSON.stringify(isolatingRules(id)))
          isolated.add(id)
        return infoOf(info)
      }),
    fork: ({ id }) => connection.once(async (options) => infoOf(await session.fork({ sessionID: id }, options))),
    rename: ({ id }, title) => connection.ask((options) => session.update({ sessionID: id, title }, options)),
    remove: ({ id }) => connection.ask((options) => session.remove({ sessionID: id }, options)),
    list: (directory, cursor) => list({ directory, parentID: null }, cursor),
    children: ({ id }) => children(id),

    select: ({ id: sessionID }, from, to) =>
      connection.ask(async (options) => {
        const model = modelRef(to)
        if (to.agent && to.agent !== from.agent) await session.switchAgent({ sessionID, agent: to.agent }, options)
        if (model && (to.model !== from.model || to.variant !== from.variant))
          await session.switchModel({ sessionID, model }, options)
        return to
      }),
    instruct: ({ id }, key, value) =>
      connection.ask((options) =>
        session.instructions.entry.put({ sessionID: id, key: `editor-${key}`, value }, options),
      ),

    caughtUp: Effect.fnUntraced(function* ({ id }: Ref) {
      const last = yield* connection.once(async ({ signal }) => {
        const path = `/api/experimental/session/${encodeURIComponent(id)}/log?after=${Number.MAX_SAFE_INTEGER}`
        let seq = Infinity
        const onEvent = ({ data }: { data: string }): void =>
          void (seq = (JSON.parse(data) as { seq?: number }).seq ?? seq)
        createParser({ onEvent }).feed(await connection.http.textOf(await connection.http.open(path, { signal })))
        return seq
      })
      while ((sequences.get(id) ?? -1) < last) yield* Effect.sleep(SEQUENCE_POLL_MS)
    }),

    read: Effect.fnUntraced(function* ({ id }: Ref, since) {
      const active = connection.ask((options) => session.active(options))
      const rest = Effect.all([messagesSince(id, since), get(id)], { concurrency: 2 })
      const waiting = connection.ask((options) => session.inbox.list({ sessionID: id }, options))
      // In this order, whatever happens between two requests is seen by the later one. A replay decides nothing.
      const [running, inbox, [newestFirst, info]] = yield* since === undefined
        ? Effect.all([active, Effect.succeed([]), rest], { concurrency: 3 })
        : Effect.all([active, waiting, rest])
      const [newest] = newestFirst
      // A step under way is wanted even if it began before the session was resumed.
      const underWay = id in running && newest?.type === "assistant" && newest.time.completed === undefined
      const wanted = newestFirst.findLastIndex(({ time }) => time.created >= (since ?? 0)) + 1
      const messages = newestFirst.slice(0, Math.max(wanted, Number(underWay))).toReversed()
      const events = yield* connection.once(async () =>
        recordOf(messages, inbox, info.time.busy).map((fact) => ({ ...fact, session: id })),
      )
      return { busy: id in running, events, undoneFrom: info.revert?.messageID }
    }),

    revert: (ref, messageID) =>
      messageID === undefined
        ? Effect.andThen(
            connection.ask((options) => session.revert.clear({ sessionID: ref.id }, options)),
            working.wait(ref),
          )
        : Effect.asVoid(
            connection.ask((options) => session.revert.stage({ sessionID: ref.id, messageID, files: true }, options)),
          ),

    asks: (cwd) =>
      connection.ask(async (options) => {
        const [permissions, forms] = await Promise.all([
          client.permission.request.list(at(cwd), options),
          client.form.list(at(cwd), options),
        ])
        return [...permissions.data.map(permissionOf), ...forms.data.map(formOf)]
      }),

    reply: (_, { type, id, session: sessionID }, reply) => {
      const message = reply.type === "reject" ? reply.message : undefined
      const send = connection.ask((options) => {
        if (reply.type === "answers")
          return session.form.reply({ sessionID, formID: id, answer: reply.answers }, options)
        if (type === "questions") return session.form.cancel({ sessionID, formID: id, message }, options)
        return client.permission.reply({ sessionID, requestID: id, decision: reply.type, message }, options)
      })
      return ignoring([404, 409], send)
    },

    output: (cwd, id, cursor) =>
      connection.ask(async (options) => {
        const { data } = await client.shell.output({ id, ...at(cwd), cursor, limit: OUTPUT_PAGE_BYTES }, options)
        return { text: text(data.output), cursor: data.cursor, size: data.size }
      }),

    textBefore: ({ id, cwd }, prompt, path) =>
      connection.ask(async (options) => {
        const [diffs, { project }] = await Promise.all([
          session.diff({ sessionID: id, from: prompt }, options),
          client.location.get(at(cwd), options),
        ])
        return oldTextIn(diffs, project.directory, path)
      }),

    isolate: ({ id, cwd }, names, agentID) =>
      isolated.delete(id) && names.length === 0
        ? Effect.void
        : connection.ask(async (options) => {
            const { permissions = [] } = await session.get({ sessionID: id }, options)
            const agent =
              names.length > 0 && agentID ? await client.agent.get({ agentID, ...at(cwd) }, options) : undefined
            const own: Rule[] = permissions.filter((rule) => !isIsolating(rule))
            const wanted = [...own, ...carriedRules(id, names, agent?.data.permissions ?? []), ...isolatingRules(id)]
            if (JSON.stringify(wanted) !== JSON.stringify(permissions))
              await session.update({ sessionID: id, permissions: wanted }, options)
          }),

    knownServers: ({ id, cwd }, names) =>
      Effect.map(mcpServers(cwd), (known) =>
        names.filter((name) => known.some((server) => server.name === serverName(id, name))),
      ),

    addServer: Effect.fnUntraced(function* ({ id, cwd }: Ref, { name, ...config }) {
      const server = serverName(id, name)
      yield* connection.ask((options) => client.mcp.add({ server, ...at(cwd), config }, options))
      const status = (yield* mcpServers(cwd)).find((known) => known.name === server)?.status
      if (status && "error" in status) return yield* failure("server.error", status.error)
      yield* Effect.sleep(MCP_SETTLE_MS)
    }),

    removeServer: ({ id, cwd }, name) =>
      ignoring(
        [404],
        connection.ask((options) => client.mcp.remove({ server: serverName(id, name), ...at(cwd) }, options)),
      ),
  }
  return { backend, feed: { path: "/api/event", heartbeatMs: 15_000, receive } }
}
