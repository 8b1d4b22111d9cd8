// Putting work into an opencode 2 session, and taking it out again.
import type { OpenCodeClient } from "@opencode/client"
import * as Effect from "effect/Effect"
import { createParser } from "eventsource-parser"
import type { Failure } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Ref } from "../../session/ports/store.ts"
import type { Receipt, Submission, Work } from "../../session/ports/work.ts"
import { orMissing, type Connection } from "../connection/connection.ts"
import { refused } from "../connection/refusal.ts"
import { list, object, text as string } from "../connection/shape.ts"
import { inputId, isOurs } from "../mapping/ids.ts"
import { wholeCharacters } from "../mapping/output.ts"
import { frame, type Attachment } from "../mapping/prompt.ts"
import { at } from "./catalog.ts"
import { reportOf } from "./events.ts"

const POLL_MS = 50
const WAIT_RETRY_MS = 250
const SEQUENCE_POLL_MS = 10

/** Queued in an idle session, an input would wait for a model call on what else is in the inbox, such as a mode's reminder. */
const deliveryOf = ({ queued }: Submission): "queue" | "steer" => (queued ? "queue" : "steer")

export function work(
  client: OpenCodeClient,
  connection: Connection,
  sequences: ReadonlyMap<string, number>,
): Omit<Work, "asks" | "reply"> {
  const { session } = client
  const inbox = (sessionID: string) =>
    connection.ask(async (options) => list(await session.inbox.list({ sessionID }, options)))
  const active = connection.ask(async (options) => object(await session.active(options)))
  const cancel = (sessionID: string, inboxID: string): Task =>
    connection.ask((options) => session.inbox.cancel({ sessionID, inboxID }, options))
  const stored = (sessionID: string, messageID: string): Task<boolean> =>
    connection.ask(
      async (options) => (await session.message.get({ sessionID, messageID }, options).catch(orMissing)) !== undefined,
    )
  const holds = ({ id }: Ref, input: string): Task<boolean> =>
    Effect.flatMap(inbox(id), (items) =>
      items.some((item) => item.id === input) ? Effect.succeed(true) : stored(id, input),
    )

  /** The latest inputs, wherever they are, and the latest children. The inbox first, since inputs move out of it. */
  const inputs = (sessionID: string) =>
    connection.ask(async (options) => {
      const waiting = await session.inbox.list({ sessionID }, options)
      const [messages, children] = await Promise.all([
        client.message.list({ sessionID, limit: 20 }, options),
        session.list({ parentID: sessionID, limit: 20 }, options),
      ])
      const all = [
        ...list(messages.data)
          .toReversed()
          .flatMap((input) =>
            input.type === "user" || input.type === "synthetic" ? [{ ...input, waits: false }] : [],
          ),
        ...list(waiting).flatMap(({ id, type, payload }) =>
          "text" in payload ? [{ ...payload, id, type, waits: true }] : [],
        ),
      ]
      return { all: all.filter((input) => !reportOf(input)), children: list(children.data).map(({ id }) => id) }
    })

  /** An attachment that the server cannot read makes it refuse the whole prompt, which then goes without it. */
  function withFiles(
    files: readonly Attachment[],
    send: (files: readonly Attachment[]) => Task<unknown>,
  ): Task<string[]> {
    return Effect.catch(Effect.as(send(files), []), (cause) => {
      const named = files.findLast(
        ({ uri, name }) => cause.message.includes(uri.slice(0, 300)) || cause.message.includes(`: ${name}`),
      )
      const unreadable =
        cause.status === 400 && (named ?? (/attachment|image|file/i.test(cause.message) && files.at(-1)))
      if (!unreadable) return cause
      return Effect.map(
        withFiles(
          files.filter((file) => file !== unreadable),
          send,
        ),
        (more) => [unreadable.name, ...more],
      )
    })
  }

  /** A command ignores our id, so its work is whatever is new once it has returned. */
  const command = Effect.fnUntraced(function* (
    { id: sessionID, cwd }: Ref,
    submission: Submission & { type: "command" },
  ) {
    const [{ name, blocks }, delivery] = [submission, deliveryOf(submission)]
    const { text, files, unread } = frame(blocks, cwd, submission.spellings)
    const before = yield* Effect.mapError(inputs(sessionID), (cause) => cause.with({ accepted: false }))
    const found = Effect.gen(function* () {
      // An input that wakes the session makes it active in the same step.
      const running = sessionID in (yield* active)
      const { all, children } = yield* inputs(sessionID)
      const added = all.filter(({ id }) => !before.all.some((old) => old.id === id))
      // A plugin's command can answer by itself, with words that wait for the next prompt.
      if (added.length > 0 && !running && added.every(({ type, waits }) => waits && type === "synthetic"))
        return { text: added.map((input) => input.text).join("\n\n") }
      const input = added.find(({ type }) => type === "user") ?? added[0]
      return input ? { id: input.id } : { child: children.find((child) => !before.children.includes(child)) }
    }).pipe(Effect.mapError((cause) => cause.with({ accepted: "unknown" })))
    const sending = withFiles(files, (attached) =>
      connection.submit(
        (options) => session.command({ sessionID, name, text, files: attached, delivery }, options),
        true,
      ),
    )
    return yield* Effect.matchEffect(sending, {
      onSuccess: (dropped) =>
        Effect.map(found, (receipt): Receipt => ({ ...receipt, unread: [...unread, ...dropped] })),
      onFailure: (cause) =>
        Effect.flatMap(found, (receipt: Receipt): Task<Receipt> => {
          if (receipt.id || receipt.child) return Effect.succeed(receipt)
          // It has no other way to tell its status.
          const status = name === "goal" && text.trim() === "" && cause.status === 500
          return status ? Effect.succeed({ text: cause.message.replace(/^opencode answered: /, "") }) : refused(cause)
        }),
    })
  })

  function input({ id: sessionID, cwd }: Ref, submission: Exclude<Submission, { type: "command" }>): Task<Receipt> {
    const { id } = submission
    const base = { sessionID, id, delivery: deliveryOf(submission) }
    if (submission.type === "compact")
      return Effect.as(
        connection.submit((options) => session.compact(base, options)),
        { id },
      )
    if (submission.type === "follow-up")
      return Effect.as(
        connection.submit((options) => session.synthetic({ ...base, text: submission.text }, options)),
        { id },
      )
    const { text, files, metadata, unread } = frame(submission.blocks, cwd, submission.spellings, submission.framing)
    const skills = submission.skill ? [{ id: submission.skill }] : undefined
    const steering = submission.steer ? ({ delivery: "steer", resume: false } as const) : {}
    const sending = withFiles(files, (attached) =>
      connection.submit((options) =>
        session.prompt({ ...base, text, files: attached, metadata, skills, ...steering }, options),
      ),
    )
    return Effect.map(sending, (dropped) => ({ id, unread: [...unread, ...dropped] }))
  }

  return {
    inputId,
    isOurs,
    isDelivered: ({ id }, input) => stored(id, input),

    submit(ref, submission) {
      if (submission.type === "command") return command(ref, submission)
      return Effect.catch(input(ref, submission), (cause: Failure) => {
        if (cause.status !== 500) return refused(cause)
        const held = Effect.mapError(holds(ref, submission.id), () => cause)
        return Effect.flatMap(held, (arrived) => (arrived ? Effect.succeed({ id: submission.id }) : refused(cause)))
      })
    },

    wait: Effect.fnUntraced(function* ({ id: sessionID }) {
      // The deadline of an ordinary request applies, so a wait that died in silence is noticed and put again.
      while (!(yield* Effect.isSuccess(connection.once((options) => session.wait({ sessionID }, options))))) {
        if (!(sessionID in (yield* active))) return
        yield* Effect.sleep(WAIT_RETRY_MS)
      }
    }),

    caughtUp: Effect.fnUntraced(function* ({ id }) {
      const last = yield* connection.once(async ({ signal }) => {
        const path = `/api/experimental/session/${encodeURIComponent(id)}/log?after=${Number.MAX_SAFE_INTEGER}`
        let seq = Infinity
        const onEvent = ({ data }: { data: string }): void =>
          void (seq = (JSON.parse(data) as { seq?: number }).seq ?? seq)
        createParser({ onEvent }).feed((await connection.http.request(path, { signal })).body)
        return seq
      })
      while ((sequences.get(id) ?? -1) < last) yield* Effect.sleep(SEQUENCE_POLL_MS)
    }),

    interrupt: Effect.fnUntraced(function* (sessions) {
      for (let running = sessions; running.length > 0;) {
        for (const { id } of running) yield* connection.ask((options) => session.interrupt({ sessionID: id }, options))
        const busy = yield* active
        running = sessions.filter(({ id }) => id in busy)
        if (running.length > 0) yield* Effect.sleep(POLL_MS)
      }
    }),

    output: (cwd, id, cursor, final) =>
      wholeCharacters(cursor, final, (limit) =>
        connection.ask(async (options) => {
          const data = object((await client.shell.output({ id, ...at(cwd), cursor, limit }, options)).data)
          return { text: string(data.output), cursor: data.cursor, size: data.size }
        }),
      ),
    outputFile: (cwd, id) =>
      connection.ask(async (options) => (await client.shell.get({ id, ...at(cwd) }, options)).data.file),

    withdraw: ({ id }, input) =>
      input.startsWith("msg")
        ? Effect.andThen(
            cancel(id, input),
            Effect.map(stored(id, input), (has) => !has),
          )
        : Effect.succeed(false),

    sweep: Effect.fnUntraced(function* ({ id }) {
      const stale = (yield* inbox(id)).filter((item) => isOurs(item.id))
      // In a busy session they are another editor's, and about to run.
      if (stale.length > 0 && !(id in (yield* active))) for (const item of stale) yield* cancel(id, item.id)
    }),
  }
}
