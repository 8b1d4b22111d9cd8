import { createOpencodeClient } from "@opencode-ai/sdk/v2/client"
import type { Event as Raw, PermissionRule, Session } from "@opencode-ai/sdk/v2/types"
import * as Effect from "effect/Effect"
import type { Backend, Ref, Task } from "../../session/ports/backend.ts"
import { failure } from "../../session/model/failure.ts"
import { Catalogs } from "../mapping/catalogs.ts"
import { ORIGIN } from "../connection/http.ts"
import { inputId, METADATA_KEY } from "../mapping/ids.ts"
import { text } from "../connection/connection.ts"
import { carriedRules, isolatingRules, serverName } from "../mapping/mcp-names.ts"
import { ignoring } from "../connection/refusal.ts"
import { oldTextIn } from "../mapping/snapshots.ts"
import type { MakeBackend } from "../server/supervisor.ts"
import { describe } from "../mapping/tools.ts"
import { loadCatalog, strict } from "./catalog.ts"
import { permissionOf, questionsOf, retryFacts, sessionOf, Translator } from "./events.ts"
import { infoOf, notesOf, type Notes } from "./info.ts"
import { recordOf, type StoredMessage } from "./record.ts"
import { work } from "./work.ts"

const PAGE = 200
const CATCH_UP_PAGE = 20
/** A step's diffs are worked out after the step. */
const DIFF_POLLS = 10
const DIFF_POLL_MS = 50

export const makeBackend: MakeBackend = (connection) => {
  const client = createOpencodeClient({ baseUrl: ORIGIN, fetch: connection.http.fetch })
  const { session } = client
  const { router } = connection
  const catalogs = new Catalogs((cwd) => loadCatalog(client, connection, cwd))
  const translators = new Map<string, Translator>()
  /** A fork announces its copies of old messages as new ones, and those events trail its response. */
  const copied = new Set<string>()
  /** Each session as it was last read, which saves asking again for what only we change. */
  const known = new Map<string, Session>()
  const where = ({ id, cwd }: Ref): { sessionID: string; directory?: string } => ({
    sessionID: id,
    directory: cwd || undefined,
  })

  function remember(stored: Session): Session {
    known.set(stored.id, stored)
    return stored
  }
  const get = (ref: Ref): Task<Session> =>
    connection.ask(async (options) => remember((await session.get(where(ref), strict(options))).data))
  const note = (stored: Session, notes: Notes): Task<Session> =>
    connection.ask(async (options) => {
      const metadata = { ...stored.metadata, [METADATA_KEY]: { ...notesOf(stored), ...notes } }
      return remember(
        (await session.update({ sessionID: stored.id, directory: stored.directory, metadata }, strict(options))).data,
      )
    })
  const lastRead = (ref: Ref): Task<Session> =>
    Effect.suspend(() => (known.has(ref.id) ? Effect.succeed(known.get(ref.id) as Session) : get(ref)))
  const systemOf = (stored: Session): string | undefined =>
    Object.values(notesOf(stored).instructions ?? {}).join("\n\n") || undefined
  const { statusOf, ...working } = work(client, connection, (ref) => Effect.map(lastRead(ref), systemOf))

  function receive(raw: unknown): void {
    const { payload: event, directory } = raw as { payload: Raw; directory?: string }
    if (text(event.type) === "server.instance.disposed") {
      catalogs.forget(directory)
      return router.broadcast({ type: "catalog" })
    }
    const id = sessionOf(event)
    if (id === undefined && /^(message\.|session\.status)/.test(event.type)) throw new TypeError("No session")
    if (id === undefined || !router.follows(id) || router.isRepeat(event.id)) return
    if (event.type === "message.updated" && copied.has(event.properties.info.id)) return
    if (event.type === "message.part.updated" && copied.has(event.properties.part.messageID)) return
    const translator = translators.get(id) ?? new Translator()
    translators.set(id, translator)
    for (const fact of translator.factsOf(event)) router.deliver({ ...fact, session: id })
  }

  const messagesSince = (ref: Ref, since = 0): Task<StoredMessage[]> =>
    connection.ask(async (options) => {
      const pages: StoredMessage[][] = []
      for (let before: string | undefined, limit = since ? CATCH_UP_PAGE : PAGE; ; limit = PAGE) {
        const { data, response } = await session.messages({ ...where(ref), limit, before }, strict(options))
        pages.unshift(data)
        before = response.headers.get("x-next-cursor") ?? undefined
        if (!before || (data[0]?.info.time.created ?? 0) < since) break
      }
      return pages.flat()
    })

  const backend: Backend = {
    ...working,
    version: connection.identity.version,
    describe,
    inputId,
    subscribe: ({ id }, listener) => router.subscribe(id, listener),
    catalog: catalogs.get,

    reload: (directory) =>
      connection.ask(async (options) => {
        const { data: statuses } = await session.status({ directory }, strict(options))
        // Disposing of a folder's instance aborts its turns.
        if (Object.values(statuses).every(({ type }) => type === "idle"))
          await client.instance.dispose({ directory }, strict(options))
        catalogs.forget(directory)
      }),

    create: (directory, _, alias) =>
      connection.ask(async (options) => {
        const metadata = alias === undefined ? undefined : { [METADATA_KEY]: { alias } }
        return infoOf(remember((await session.create({ directory, metadata }, strict(options))).data))
      }),
    // Any other id would get a bare 500.
    get: (ref) =>
      ref.id.startsWith("ses") ? Effect.map(get(ref), infoOf) : failure("session.not-found", "No such session."),
    fork: Effect.fnUntraced(function* (ref: Ref, selection) {
      const forked = yield* connection.once(async (options) =>
        remember((await session.fork(where(ref), strict(options))).data),
      )
      for (const { info } of yield* messagesSince({ ...ref, id: forked.id })) copied.add(info.id)
      return infoOf(yield* note(forked, { alias: undefined, selection }))
    }),
    rename: (ref, title) =>
      Effect.asVoid(connection.ask((options) => session.update({ ...where(ref), title }, strict(options)))),
    remove: (ref) => Effect.asVoid(connection.ask((options) => session.delete(where(ref), strict(options)))),
    list: (directory, cursor) =>
      connection.ask(async (options) => {
        // The server's cursor is a time, and skips sessions that share it. Ours takes that time in again.
        const [time, ...seen] = cursor?.split(" ") ?? []
        const query = {
          directory,
          roots: true,
          limit: PAGE + seen.length,
          cursor: time === undefined ? undefined : Number(time) + 1,
        }
        const { data, response } = await client.experimental.session.list(query, strict(options))
        const last = data.at(-1)?.time.updated
        const tied = data.filter((each) => each.time.updated === last).map(({ id }) => id)
        const next = response.headers.get("x-next-cursor") ? [last, ...tied].join(" ") : undefined
        return { sessions: data.filter(({ id }) => !seen.includes(id)).map(infoOf), next }
      }),
    children: (ref) =>
      connection.ask(async (options) => (await session.children(where(ref), strict(options))).data.map(infoOf)),
    select: (_, held) => Effect.succeed(held),
    instruct: (ref, key, words) =>
      Effect.flatMap(get(ref), (stored) =>
        Effect.asVoid(note(stored, { instructions: { ...notesOf(stored).instructions, [key]: words } })),
      ),

    // Its events carry no sequence number that a read could be checked against.
    caughtUp: () => Effect.never,

    read: Effect.fnUntraced(function* (ref: Ref, since) {
      const rest = Effect.all([messagesSince(ref, since), get(ref)], { concurrency: 2 })
      // An idle session's record is complete only if it is read afterwards. A replay decides nothing.
      const [status, [all, { revert }]] = yield* Effect.all([statusOf(ref), rest], {
        concurrency: since === undefined ? 2 : 1,
      })
      const running = status.type !== "idle"
      // A step under way is wanted even if it began before the session was resumed.
      const underWay = ({ info }: StoredMessage): boolean =>
        running && info === all.at(-1)?.info && info.role === "assistant"
      const messages = all.filter((message) => message.info.time.created >= (since ?? 0) || underWay(message))
      const events = yield* connection.once(async () =>
        [...recordOf(messages, running), ...retryFacts(ref.id, status)].map((fact) => ({ ...fact, session: ref.id })),
      )
      return { busy: running, events, undoneFrom: revert?.messageID }
    }),

    revert: (ref, messageID) =>
      connection.ask(async (options) => {
        await (messageID
          ? session.revert({ ...where(ref), messageID }, strict(options))
          : session.unrevert(where(ref), strict(options)))
      }),

    asks: (directory) =>
      connection.ask(async (options) => {
        const [permissions, questions] = await Promise.all([
          client.permission.list({ directory }, strict(options)),
          client.question.list({ directory }, strict(options)),
        ])
        return [...permissions.data.map(permissionOf), ...questions.data.map(questionsOf)]
      }),

    reply: (directory, ask, reply) => {
      const to = { requestID: ask.id, directory }
      const message = reply.type === "reject" ? reply.message : undefined
      const send = connection.ask<unknown>((options) => {
        if (ask.type === "permission")
          return client.permission.reply(
            { ...to, reply: reply.type === "answers" ? "reject" : reply.type, message },
            strict(options),
          )
        // Rejecting a question would end the turn, so the refusal is given as its answer.
        const answers = ask.questions.map(({ key }) =>
          [(reply.type === "answers" ? reply.answers[key] : message) ?? []].flat().map(String),
        )
        return client.question.reply({ ...to, answers }, strict(options))
      })
      return ignoring([404], send)
    },

    output: () => failure("server.error", "opencode 1 sends a command's output on the feed, and has none to page."),

    textBefore: Effect.fnUntraced(function* (ref: Ref, messageID, path, patient) {
      const look = connection.ask(async (options) => {
        const [diffs, paths] = await Promise.all([
          session.diff({ ...where(ref), messageID }, strict(options)),
          client.path.get({ directory: ref.cwd }, strict(options)),
        ])
        return { text: oldTextIn(diffs.data, paths.data.worktree, path), snapshots: paths.data.worktree !== "/" }
      })
      for (let polls = 1; ; polls++, yield* Effect.sleep(DIFF_POLL_MS)) {
        const found = yield* look
        if (found.text !== undefined || !found.snapshots || !patient || polls === DIFF_POLLS) return found.text
      }
    }),

    isolate: (ref, names, agent) =>
      connection.ask(async (options) => {
        const { permission: held = [] } = known.get(ref.id) ?? (await session.get(where(ref), strict(options))).data
        const agents = names.length > 0 ? (await client.app.agents({ directory: ref.cwd }, strict(options))).data : []
        const configured = agents.find(({ name }) => name === agent)?.permission ?? []
        const carried = carriedRules(
          ref.id,
          names,
          configured.map(({ permission, pattern, action }) => ({
            action: permission,
            resource: pattern,
            effect: action,
          })),
        )
        // An update appends.
        const missing = [...carried, ...isolatingRules(ref.id)]
          .map(({ action, resource, effect }): PermissionRule => ({
            permission: action,
            pattern: resource,
            action: effect,
          }))
          .filter(
            (rule) => !held.some(({ permission, action }) => permission === rule.permission && action === rule.action),
          )
        if (missing.length > 0)
          remember((await session.update({ ...where(ref), permission: missing }, strict(options))).data)
      }),

    knownServers: ({ id, cwd }, names) =>
      connection.ask(async (options) => {
        const { data } = await client.mcp.status({ directory: cwd }, strict(options))
        return names.filter((name) => (data[serverName(id, name)]?.status ?? "disabled") !== "disabled")
      }),

    addServer: ({ id, cwd }, { name, ...config }) =>
      connection.ask(async (options) => {
        const server = serverName(id, name)
        const status = (await client.mcp.add({ directory: cwd, name: server, config }, strict(options))).data[server]
        if (status?.status !== "connected")
          throw failure("server.error", status && "error" in status ? status.error : "it needs a login")
      }),

    removeServer: ({ id, cwd }, name) =>
      ignoring(
        [404],
        connection.ask((options) =>
          client.mcp.disconnect({ directory: cwd, name: serverName(id, name) }, strict(options)),
        ),
      ),
  }
  return { backend, feed: { path: "/global/event", heartbeatMs: 10_000, greetsEarly: true, receive } }
}
