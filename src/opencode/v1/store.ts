// opencode 1's sessions and their messages.
import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import type { Session, SessionStatus } from "@opencode-ai/sdk/v2/types"
import * as Effect from "effect/Effect"
import { failure, invalid } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Range, Ref, Store, Undone } from "../../session/ports/store.ts"
import type { Connection } from "../connection/connection.ts"
import { ignoring } from "../connection/refusal.ts"
import { absolute } from "../../session/model/paths.ts"
import { list, object } from "../connection/shape.ts"
import { METADATA_KEY } from "../mapping/ids.ts"
import { snapshotsIn } from "../mapping/snapshots.ts"
import { strict } from "./client.ts"
import { retryFacts, saidFacts } from "./events.ts"
import { infoOf, notesOf, type Notes } from "./info.ts"
import { recordOf, type StoredMessage } from "./record.ts"

const PAGE = 200
const CATCH_UP_PAGE = 20
/** A step's diffs are worked out after the step. */
const DIFF_POLLS = 10
const DIFF_POLL_MS = 50

export const where = ({ id, cwd }: Ref): { sessionID: string; directory?: string } => ({
  sessionID: id,
  directory: cwd || undefined,
})

export interface Sessions {
  readonly store: Store
  /** A fork announces its copies of old messages as new ones, and those events trail its response. */
  readonly copied: ReadonlySet<string>
  statusOf(this: void, session: Ref): Task<SessionStatus>
  /** As it was last read, which saves asking again for what only we change. */
  lastRead(this: void, session: Ref): Task<Session>
  remember(this: void, session: Session): Session
  /** Removes what has been set aside, and gives the session's system prompt. */
  beforePrompt(this: void, session: Ref): Task<string | undefined>
}

export function sessions(client: OpencodeClient, connection: Connection): Sessions {
  const { session } = client
  const copied = new Set<string>()
  const known = new Map<string, Session>()

  function remember(stored: Session): Session {
    known.set(object(stored).id, stored)
    return stored
  }
  const get = (ref: Ref): Task<Session> =>
    connection.ask(async (options) => remember((await session.get(where(ref), strict(options))).data))
  const lastRead = (ref: Ref): Task<Session> =>
    Effect.suspend(() => (known.has(ref.id) ? Effect.succeed(known.get(ref.id) as Session) : get(ref)))
  const update = (ref: Ref, change: Partial<Parameters<typeof session.update>[0]>): Task<Session> =>
    connection.ask(async (options) =>
      remember((await session.update({ ...where(ref), ...change }, strict(options))).data),
    )
  const note = (ref: Ref, change: (notes: Notes) => Notes): Task<Session> =>
    Effect.flatMap(get(ref), (stored) =>
      update(ref, {
        metadata: { ...stored.metadata, [METADATA_KEY]: { ...notesOf(stored), ...change(notesOf(stored)) } },
      }),
    )
  const statusOf = ({ id, cwd }: Ref): Task<SessionStatus> =>
    connection.ask(
      async (options) =>
        object((await session.status({ directory: cwd }, strict(options))).data)[id] ?? { type: "idle" },
    )

  /** Oldest first, and back to the one that `reached` picks. */
  const messagesTo = (ref: Ref, reached?: (message: StoredMessage) => boolean): Task<StoredMessage[]> =>
    connection.ask(async (options) => {
      const pages: StoredMessage[][] = []
      for (let before: string | undefined, limit = reached ? CATCH_UP_PAGE : PAGE; ; limit = PAGE) {
        const { data, response } = await session.messages({ ...where(ref), limit, before }, strict(options))
        list(data).forEach(({ info, parts }) => list(parts) && object(object(info).time))
        const first = reached ? data.findLastIndex(reached) : -1
        pages.unshift(data.slice(Math.max(0, first)))
        before = response.headers.get("x-next-cursor") ?? undefined
        if (!before || first >= 0) return pages.flat()
      }
    })

  function messagesIn(ref: Ref, range: Range): Task<StoredMessage[]> {
    if (range === "all" || range === 0) return messagesTo(ref)
    if (range === "last prompt")
      return messagesTo(ref, ({ info, parts }) => info.role === "user" && saidFacts(info.id, parts).length > 0)
    const isOlder = ({ info }: StoredMessage): boolean => info.time.created < range
    return Effect.map(messagesTo(ref, isOlder), (messages) => messages.filter((message) => !isOlder(message)))
  }

  /** The files that a prompt's latest steps have changed. They are stored before its diffs are worked out. */
  const changedLately = (ref: Ref, prompt: string): Task<string[]> =>
    connection.ask(async (options) =>
      list((await session.messages({ ...where(ref), limit: CATCH_UP_PAGE }, strict(options))).data)
        .filter(({ info }) => info.role === "assistant" && info.parentID === prompt)
        .flatMap(({ parts }) => parts.flatMap((part) => (part.type === "patch" ? part.files : [])))
        .map((file) => absolute(ref.cwd, file)),
    )

  const lastMessage = (ref: Ref): Task<string | undefined> =>
    Effect.map(
      messagesTo(ref, () => true),
      ([last]) => last?.info.id,
    )

  /** Another client's prompt since has made what we set aside part of the history again. */
  function undoneOf(ref: Ref, stored: Session): Task<Undone | undefined> {
    const { undone } = notesOf(stored)
    if (!undone || stored.revert) return Effect.succeed(infoOf(stored).undone)
    return Effect.map(lastMessage(ref), (last) => (last === undone.last ? { from: undone.from } : undefined))
  }

  const commitUndo = Effect.fnUntraced(function* (ref: Ref) {
    const undone = yield* undoneOf(ref, yield* get(ref))
    // opencode removes what it has reverted itself.
    const messages = undone && !undone.bySnapshot ? yield* messagesTo(ref, ({ info }) => info.id === undone.from) : []
    // The last goes last, so that the note holds until all are gone.
    const [first, ...rest] = messages[0]?.info.id === undone?.from ? messages.map(({ info }) => info.id) : []
    for (const messageID of first === undefined ? [] : [...rest.slice(0, -1), first, ...rest.slice(-1)])
      yield* ignoring(
        [404],
        connection.ask((options) => session.deleteMessage({ ...where(ref), messageID }, strict(options))),
      )
    yield* note(ref, () => ({ undone: undefined }))
  })

  const store: Store = {
    create: (directory, _, alias) =>
      connection.ask(async (options) => {
        const metadata = alias === undefined ? undefined : { [METADATA_KEY]: { alias } }
        return infoOf(remember((await session.create({ directory, metadata }, strict(options))).data))
      }),
    // Any other id would get a bare 500.
    get: (ref) =>
      ref.id.startsWith("ses") ? Effect.map(get(ref), infoOf) : failure("session.not-found", "No such session."),

    fork: Effect.fnUntraced(function* (ref, selection, before) {
      const [first] = before === undefined ? [] : yield* messagesTo(ref, ({ info }) => info.id === before)
      if (before !== undefined && (first?.info.id !== before || first.info.role !== "user"))
        return yield* invalid(`The session has no cursor "${before}".`)
      const messageID = before ?? (yield* undoneOf(ref, yield* get(ref)))?.from
      const forked = yield* connection.once(async (options) =>
        object((await session.fork({ ...where(ref), messageID }, strict(options))).data),
      )
      const fork = { ...ref, id: forked.id }
      for (const { info } of yield* messagesTo(fork)) copied.add(info.id)
      return infoOf(yield* note(fork, () => ({ alias: undefined, undone: undefined, selection })))
    }),
    rename: (ref, title) => Effect.asVoid(update(ref, { title })),
    archive: (ref, archived) => Effect.asVoid(update(ref, { time: { archived: archived ? Date.now() : 0 } })),
    remove: (ref) => Effect.asVoid(connection.ask((options) => session.delete(where(ref), strict(options)))),

    list: (directory, cursor) =>
      connection.ask(async (options) => {
        // The server's cursor is a time, and skips sessions that share it. Ours takes that time in again.
        const [time, ...seen] = cursor?.split(" ") ?? []
        const query = {
          directory,
          roots: true,
          archived: true,
          limit: PAGE + seen.length,
          cursor: time === undefined ? undefined : Number(time) + 1,
        }
        const { data, response } = await client.experimental.session.list(query, strict(options))
        const last = list(data).at(-1)?.time.updated
        const tied = data.filter((each) => each.time.updated === last).map(({ id }) => id)
        const next = response.headers.get("x-next-cursor") ? [last, ...tied].join(" ") : undefined
        return { sessions: data.filter(({ id }) => !seen.includes(id)).map(infoOf), next }
      }),
    // The server resolves a folder's spelling itself, and moves no session.
    neighbours: () => Effect.succeed([]),
    children: (ref) =>
      connection.ask(async (options) => {
        const born = list((await session.children(where(ref), strict(options))).data).map(infoOf)
        for (const { id } of born) connection.router.follow(ref.id, id)
        return born
      }),
    select: (_, held) => Effect.succeed(held),
    instruct: (ref, key, words) =>
      Effect.asVoid(note(ref, ({ instructions }) => ({ instructions: { ...instructions, [key]: words } }))),
    notes: (ref) => Effect.map(get(ref), notesOf),
    note: (ref, notes) => Effect.asVoid(note(ref, () => notes)),

    read: Effect.fnUntraced(function* (ref, range) {
      const rest = Effect.all([messagesIn(ref, range), get(ref)], { concurrency: 2 })
      // An idle session's record is complete only if it is read afterwards.
      const inOrder = Effect.all([statusOf(ref), rest])
      let read = yield* typeof range === "number" ? inOrder : Effect.all([statusOf(ref), rest], { concurrency: 2 })
      const newest = read[1][0].at(-1)?.info
      // An execution that began or ended between the requests must not pass for one that has no outcome.
      if (
        read[0].type === "idle" &&
        newest &&
        (newest.role === "user" || !newest.time.completed || newest.finish === "tool-calls")
      )
        read = yield* inOrder
      const [status, [messages, stored]] = read
      const busy = status.type !== "idle"
      const events = yield* connection.once(async () =>
        [...recordOf(messages, busy), ...retryFacts(ref.id, status)].map((fact) => ({ ...fact, session: ref.id })),
      )
      const since = range === "last prompt" ? (messages[0]?.info.time.created ?? 0) : range === "all" ? 0 : range
      // No subagent runs while its parent rests.
      return {
        busy,
        othersBusy: [],
        events,
        since,
        info: { ...infoOf(stored), undone: yield* undoneOf(ref, stored) },
      }
    }),

    undo: Effect.fnUntraced(function* (ref, undone) {
      const { revert } = yield* get(ref)
      if (undone?.bySnapshot)
        yield* connection.ask((options) => session.revert({ ...where(ref), messageID: undone.from }, strict(options)))
      else if (revert) yield* connection.ask((options) => session.unrevert(where(ref), strict(options)))
      const last = undone && !undone.bySnapshot ? yield* lastMessage(ref) : undefined
      yield* note(ref, () => ({ undone: undone && last !== undefined ? { from: undone.from, last } : undefined }))
    }),
    commitUndo,

    snapshots: Effect.fnUntraced(function* (ref, messageID, awaited) {
      const changed = awaited === "all" ? yield* changedLately(ref, messageID) : []
      const look = connection.ask(async (options) => {
        const [diffs, paths] = await Promise.all([
          session.diff({ ...where(ref), messageID }, strict(options)),
          client.path.get({ directory: ref.cwd }, strict(options)),
        ])
        const { worktree } = object(paths.data)
        return worktree === "/" ? undefined : snapshotsIn(list(diffs.data), worktree)
      })
      for (let polls = 1; ; polls++, yield* Effect.sleep(DIFF_POLL_MS)) {
        const found = yield* look
        const paths = new Set(found?.map(({ path }) => path))
        const whole = awaited === "any" ? paths.size > 0 : changed.every((path) => paths.has(path))
        if (!found || whole || polls === DIFF_POLLS) return found ?? []
      }
    }),
  }

  const beforePrompt = Effect.fnUntraced(function* (ref: Ref) {
    const { undone, instructions = {} } = notesOf(yield* lastRead(ref))
    if (undone) yield* commitUndo(ref)
    return Object.values(instructions).join("\n\n") || undefined
  })

  return { store, copied, statusOf, lastRead, remember, beforePrompt }
}
