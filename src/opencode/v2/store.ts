// opencode 2's sessions and their messages.
import type { JsonValue, OpenCodeClient, SessionInfo, SessionMessageInfo } from "@opencode/client"
import * as Effect from "effect/Effect"
import type { Event } from "../../session/model/events.ts"
import { invalid } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Info, Notes, Page, Range, Ref, Store } from "../../session/ports/store.ts"
import { orMissing, type Connection } from "../connection/connection.ts"
import { list, object, text } from "../connection/shape.ts"
import { METADATA_KEY, sessionId } from "../mapping/ids.ts"
import { isIsolating, isolatingRules, LONG_TAGS } from "../mapping/mcp-names.ts"
import { snapshotsIn } from "../mapping/snapshots.ts"
import { deniesAll } from "./background.ts"
import { at, modelRef, selectionOf } from "./catalog.ts"
import type { Callers } from "./forms.ts"
import { recordOf } from "./record.ts"

const PAGE = 200
const CATCH_UP_PAGE = 20

const notesOf = ({ metadata }: SessionInfo): Notes & { alias?: string } => Object(metadata?.[METADATA_KEY])

function infoOf(session: SessionInfo): Info {
  const { id, location, title, agent, model, cost, time, fork, outcome, parentID, revert, projectID } = object(session)
  const { alias, home, hasFolders } = notesOf(session)
  return {
    id: text(id),
    cwd: text(object(location).directory),
    title,
    // A fork and a subagent inherit the metadata, but not the name.
    alias: fork || parentID ? undefined : alias,
    parent: fork ? undefined : parentID,
    project: projectID === "global" ? undefined : projectID,
    home,
    hasFolders,
    selection: { agent, ...selectionOf(model) },
    cost,
    created: object(time).created,
    updated: Math.max(time.updated, time.busy ?? 0, time.idle ?? 0),
    blank: !title && !time.busy && !outcome && !fork,
    archived: time.archived !== undefined,
    undone: revert && { from: revert.messageID, bySnapshot: Boolean(revert.files?.length) },
  }
}

export function store(client: OpenCodeClient, connection: Connection, callers: Callers, isolated: Set<string>): Store {
  const { session } = client
  const get = (sessionID: string): Task<SessionInfo> =>
    connection.ask(async (options) => object(await session.get({ sessionID }, options)))
  const idle = (sessionID: string): Task => connection.ask((options) => session.wait({ sessionID }, options))

  /** Oldest first. */
  const messagesIn = (sessionID: string, range: Range): Task<SessionMessageInfo[]> =>
    connection.ask(async (options) => {
      const newestFirst: SessionMessageInfo[] = []
      const isPast = ({ type, time }: SessionMessageInfo): boolean =>
        range === "last prompt" ? type === "user" : range !== "all" && object(time).created < range
      for (
        let cursor: string | undefined, limit = range === "all" || range === 0 ? PAGE : CATCH_UP_PAGE;
        ;
        limit = PAGE
      ) {
        const page = await client.message.list({ sessionID, limit, cursor }, options)
        const end = list(page.data).findIndex(isPast)
        newestFirst.push(...(end < 0 ? page.data : page.data.slice(0, range === "last prompt" ? end + 1 : end)))
        cursor = object(page.cursor).next ?? undefined
        if (end >= 0 || page.data.length < limit || !cursor) return newestFirst.reverse()
      }
    })

  const page = (
    query: { directory?: string; project?: string; parentID: string | null },
    cursor?: string,
  ): Task<Page> =>
    connection.ask(async (options) => {
      const { data, cursor: cursors } = await session.list({ limit: PAGE, ...(cursor ? { cursor } : query) }, options)
      return { sessions: list(data).map(infoOf), next: (data.length === PAGE && cursors.next) || undefined }
    })

  const children = (parentID: string, cursor?: string): Task<readonly Info[]> =>
    Effect.flatMap(page({ parentID }, cursor), ({ sessions, next }) => {
      const born = sessions.filter(({ parent }) => parent === parentID)
      for (const { id } of born) connection.router.follow(parentID, id)
      return next ? Effect.map(children(parentID, next), (more) => [...born, ...more]) : Effect.succeed(born)
    })

  /** A running command is stored without its shell's id, by which its output is paged. */
  function withShells(events: Event[], { id, cwd }: Ref): Task<Event[]> {
    const running = (event: Event): boolean =>
      event.type === "call" && event.call.name === "shell" && !event.call.end && !event.call.shell
    if (!events.some(running)) return Effect.succeed(events)
    return connection.ask(async (options) => {
      const known = new Set(events.map((event) => event.type === "call" && event.call.shell))
      const shells = list((await client.shell.list(at(cwd), options)).data).filter(
        (shell) => shell.metadata.sessionID === id && !known.has(shell.id),
      )
      return events.map((event) => {
        if (event.type !== "call" || !running(event)) return event
        const index = shells.findLastIndex(({ command }) => command === event.call.input?.command)
        return index < 0 ? event : { ...event, call: { ...event.call, shell: shells.splice(index, 1)[0]?.id } }
      })
    })
  }

  return {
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
        permissions: isolatingRules(id, LONG_TAGS),
      }
      isolated.add(id)
      return yield* connection.ask(async (options) => infoOf(await session.create(input, options)))
    }),

    get: ({ id }) =>
      connection.ask(async (options) => {
        const info = object(await session.get({ sessionID: id }, options))
        const rules = info.permissions?.filter((rule) => isIsolating(rule) || deniesAll(rule))
        if (JSON.stringify(rules) === JSON.stringify(isolatingRules(id, LONG_TAGS))) isolated.add(id)
        return infoOf(info)
      }),

    fork: Effect.fnUntraced(function* ({ id: sessionID }, _, before) {
      const { revert } = yield* get(sessionID)
      const isPrompt = (messageID: string): Task<boolean> =>
        connection.ask(
          async (options) =>
            (await session.message.get({ sessionID, messageID }, options).catch(orMissing))?.type === "user",
        )
      if (before !== undefined && !(before.startsWith("msg") && (yield* isPrompt(before))))
        return yield* invalid(`The session has no cursor "${before}".`)
      return yield* connection.once(async (options) =>
        infoOf(await session.fork({ sessionID, before: before ?? revert?.messageID }, options)),
      )
    }),

    move: ({ id }, directory) =>
      Effect.andThen(
        connection.once((options) => session.move({ sessionID: id, directory }, options)),
        idle(id),
      ),
    rename: ({ id }, title) => connection.ask((options) => session.update({ sessionID: id, title }, options)),
    archive: ({ id }, archived) => connection.ask((options) => session.update({ sessionID: id, archived }, options)),
    remove: ({ id }) => connection.ask((options) => session.remove({ sessionID: id }, options)),
    list: (directory, cursor) => page({ directory, parentID: null }, cursor),
    neighbours: (cwd) =>
      Effect.flatMap(
        connection.ask((options) => client.location.get(at(cwd), options)),
        ({ project }) => Effect.map(page({ project: project.id, parentID: null }), ({ sessions }) => sessions),
      ),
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
    notes: ({ id }) => Effect.map(get(id), notesOf),
    note: ({ id }, notes) =>
      Effect.flatMap(get(id), (stored) => {
        const metadata = { ...stored.metadata, [METADATA_KEY]: { ...notesOf(stored), ...notes } as JsonValue }
        return connection.ask((options) => session.update({ sessionID: id, metadata }, options))
      }),

    read: Effect.fnUntraced(function* ({ id }, range) {
      const active = connection.ask(async (options) => Object.keys(object(await session.active(options))))
      const rest = Effect.all([messagesIn(id, range), get(id)], { concurrency: 2 })
      const waiting = connection.ask(async (options) => list(await session.inbox.list({ sessionID: id }, options)))
      // In this order, whatever happens between two requests is seen by the later one.
      const inOrder = Effect.all([active, waiting, rest])
      const atOnce = Effect.all([active, waiting, rest], { concurrency: 3 })
      const unsure = ([running, , [newest]]: Effect.Success<typeof inOrder>): boolean =>
        !running.includes(id) &&
        newest.some(({ type }) => type === "user") &&
        newest.findLast(({ type }) => /user|assistant|idle/.test(type))?.type !== "idle"
      let read = yield* typeof range === "number" ? inOrder : atOnce
      // An execution that began or ended between the requests must not pass for one that has no outcome.
      if (unsure(read)) read = yield* inOrder
      const [running, inbox, [messages, stored]] = read
      const busy = running.includes(id)
      const info = yield* connection.once(async () => infoOf(stored))
      const told = yield* connection.once(async () =>
        recordOf(messages, inbox, stored.time.busy).map((fact) => ({ ...fact, session: id })),
      )
      const events = busy ? yield* withShells(told, info) : told
      if (busy) for (const event of events) callers.note(event)
      return {
        busy,
        othersBusy: running.filter((other) => other !== id),
        events,
        info,
        since: range === "last prompt" ? (messages[0]?.time.created ?? 0) : range === "all" ? 0 : range,
      }
    }),

    undo: ({ id }, undone) =>
      undone === undefined
        ? Effect.andThen(
            connection.ask((options) => session.revert.clear({ sessionID: id }, options)),
            idle(id),
          )
        : Effect.asVoid(
            connection.ask((options) =>
              session.revert.stage(
                { sessionID: id, messageID: undone.from, files: undone.bySnapshot === true },
                options,
              ),
            ),
          ),
    commitUndo: ({ id }) => connection.ask((options) => session.revert.commit({ sessionID: id }, options)),

    snapshots: ({ id, cwd }, prompt) =>
      connection.ask(async (options) => {
        const [diffs, { project }] = await Promise.all([
          session.diff({ sessionID: id, from: prompt }, options),
          client.location.get(at(cwd), options),
        ])
        return snapshotsIn(list(diffs), project.directory)
      }),
  }
}
