// Putting work into an opencode 2 session, and taking it out again.
import type { OpenCodeClient } from "@opencode/client"
import * as Effect from "effect/Effect"
import type { Backend, Receipt, Ref, Submission, Task } from "../../session/ports/backend.ts"
import type { Failure } from "../../session/model/failure.ts"
import { isOurs } from "../mapping/ids.ts"
import { orMissing, type Connection } from "../connection/connection.ts"
import { frame, type Attachment } from "../mapping/prompt.ts"
import { refused } from "../connection/refusal.ts"
import { reportOf } from "./events.ts"

const POLL_MS = 50
const WAIT_RETRY_MS = 250
const REPORT_POLLS = 40

/** Queued in an idle session, an input would wait while 2.1 first resumes a turn that was cut off. */
const deliveryOf = ({ queued }: Submission): "queue" | "steer" => (queued ? "queue" : "steer")

export function work(
  client: OpenCodeClient,
  connection: Connection,
): Pick<Backend, "submit" | "wait" | "holds" | "stop" | "withdraw" | "sweep"> {
  const { session } = client
  const inbox = (sessionID: string) => connection.ask((options) => session.inbox.list({ sessionID }, options))
  const active = connection.ask((options) => session.active(options))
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
      const delivered = messages.data.filter(({ type }) => type === "user" || type === "synthetic").toReversed()
      const all = [
        ...delivered,
        ...waiting.map(({ id, payload }) => ({ id, metadata: "metadata" in payload ? payload.metadata : undefined })),
      ]
      return {
        all: all.map(({ id, metadata }) => ({ id, report: reportOf(metadata) })),
        children: children.data.map(({ id }) => id),
      }
    })

  /** An attachment that the server cannot read makes it refuse the whole prompt, which then goes without it. */
  function withFiles(
    files: readonly Attachment[],
    send: (files: readonly Attachment[]) => Task<unknown>,
  ): Task<string[]> {
    return Effect.catch(Effect.as(send(files), []), (cause) => {
      const unreadable =
        cause.status === 400 &&
        files.findLast(({ uri, name }) => cause.message.endsWith(uri) || cause.message.endsWith(`: ${name}`))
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
    const { text, files, unread } = frame(blocks, cwd)
    const before = yield* Effect.mapError(inputs(sessionID), (cause) => cause.with({ accepted: false }))
    const found = Effect.map(inputs(sessionID), ({ all, children }): Receipt => {
      const id = all.find((input) => !input.report && !before.all.some((old) => old.id === input.id))?.id
      return id ? { id } : { child: children.find((child) => !before.children.includes(child)) }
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
        Effect.flatMap(found, (receipt) => (receipt.id || receipt.child ? Effect.succeed(receipt) : refused(cause))),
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
    const { text, files, metadata, unread } = frame(submission.blocks, cwd, submission.framing)
    const skills = submission.skill ? [{ id: submission.skill }] : undefined
    const steering = submission.steer ? ({ delivery: "steer", resume: false } as const) : {}
    const sending = withFiles(files, (attached) =>
      connection.submit((options) =>
        session.prompt({ ...base, text, files: attached, metadata, skills, ...steering }, options),
      ),
    )
    return Effect.map(sending, (dropped) => ({ id, unread: [...unread, ...dropped] }))
  }

  /** Interrupts until none of them runs, and returns those that did. */
  const halt = Effect.fnUntraced(function* (sessions: readonly string[]) {
    const halted = new Set<string>()
    for (let running = sessions; ; yield* Effect.sleep(POLL_MS)) {
      for (const sessionID of running)
        if ((yield* connection.ask((options) => session.interrupt({ sessionID }, options))).interrupted)
          halted.add(sessionID)
      const busy = yield* active
      running = sessions.filter((id) => id in busy)
      if (running.length === 0) return halted
    }
  })

  return {
    holds,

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

    stop: Effect.fnUntraced(function* ({ id }, background) {
      const halted = yield* halt([id, ...background])
      if (background.length === 0) return
      // Each subagent's end wakes its parent with a report, a moment later.
      const children = (yield* inputs(id)).children.filter((child) => halted.has(child))
      for (let polls = 0; polls < REPORT_POLLS; polls++, yield* Effect.sleep(POLL_MS)) {
        const { all } = yield* inputs(id)
        yield* halt([id, ...background])
        if (children.every((child) => all.some(({ report }) => report?.child === child))) break
      }
      for (const item of yield* inbox(id))
        if (item.type === "synthetic" && reportOf(item.payload.metadata)) yield* cancel(id, item.id)
    }),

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
