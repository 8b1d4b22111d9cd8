// Putting work into an opencode 1 session, and taking it out again. The call that submits blocks until the work is
// over, which makes it the one sound sign of idle.
import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { failure, type Failure } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Ref } from "../../session/ports/store.ts"
import type { Receipt, Submission, Work } from "../../session/ports/work.ts"
import { orMissing, REQUEST_MS, type Connection, type Request } from "../connection/connection.ts"
import { ignoring, refused } from "../connection/refusal.ts"
import { list } from "../connection/shape.ts"
import { inputId, isOurs } from "../mapping/ids.ts"
import { readOutput } from "../mapping/output.ts"
import { frame } from "../mapping/prompt.ts"
import { strict } from "./client.ts"
import { where, type Sessions } from "./store.ts"

const ABORT_POLL_MS = 25
const POLL_MS = 250
/** A session can look idle while a prompt is still being prepared, so one idle status proves nothing. */
const IDLE_POLLS = 4
/** How long a call that has not returned is trusted over a status that says idle. */
const SUSPECT_MS = 5000
const RECENT = 20

export function work(
  { session }: OpencodeClient,
  connection: Connection,
  { statusOf, beforePrompt }: Sessions,
): Omit<Work, "asks" | "reply"> {
  const calls = new Map<string, Fiber.Fiber<unknown, Failure>>()
  const busy = (ref: Ref): Task<boolean> => Effect.map(statusOf(ref), ({ type }) => type !== "idle")
  const recent = (ref: Ref) =>
    connection.ask(async (options) =>
      list((await session.messages({ ...where(ref), limit: RECENT }, strict(options))).data),
    )
  /** A failed write can leave a message with no parts. */
  const holds = (ref: Ref, messageID: string): Task<boolean> =>
    connection.ask(async (options) =>
      Boolean(
        (await session.message({ ...where(ref), messageID }, strict(options)).catch(orMissing))?.data.parts.length,
      ),
    )
  const remove = (ref: Ref, messageID: string): Task =>
    ignoring(
      [404],
      connection.ask((options) => session.deleteMessage({ ...where(ref), messageID }, strict(options))),
    )

  function requestFor(
    ref: Ref,
    submission: Submission,
    system?: string,
  ): { send: Request<unknown>; unread?: readonly string[] } {
    const { agent, model = "", variant } = submission.selection
    const [providerID, modelID] = [model.slice(0, model.indexOf("/")), model.slice(model.indexOf("/") + 1)]
    const base = { ...where(ref), messageID: submission.id, agent, variant }
    const prompt = { ...base, model: { providerID, modelID }, system }
    if (submission.type === "compact")
      return { send: (options) => session.summarize({ ...where(ref), providerID, modelID }, strict(options)) }
    if (submission.type === "follow-up")
      return {
        send: (options) =>
          session.prompt(
            { ...prompt, parts: [{ type: "text", text: submission.text, synthetic: true }] },
            strict(options),
          ),
      }
    const { text, files, metadata, unread } = frame(
      submission.blocks,
      ref.cwd,
      submission.spellings,
      submission.type === "prompt" ? submission.framing : undefined,
    )
    const attached = files.map(({ uri, name, mime }) => ({ type: "file" as const, url: uri, filename: name, mime }))
    if (submission.type === "command")
      return {
        unread,
        send: (options) =>
          session.command(
            { ...base, model, command: submission.name, arguments: text, parts: attached },
            strict(options),
          ),
      }
    const parts = [
      { type: "text" as const, text, metadata: submission.steer ? { ...metadata, steer: true } : metadata },
      ...attached,
    ]
    return {
      unread,
      send: (options) => session.prompt({ ...prompt, noReply: submission.steer, parts }, strict(options)),
    }
  }

  const submit = Effect.fnUntraced(function* (ref: Ref, submission: Submission): Effect.fn.Return<Receipt, Failure> {
    const unsent = <A>(task: Task<A>): Task<A> => Effect.mapError(task, (cause) => cause.with({ accepted: false }))
    const { send, unread } = requestFor(ref, submission, yield* unsent(beforePrompt(ref)))
    if (submission.type === "prompt" && submission.steer)
      return yield* Effect.mapBoth(connection.submit(send), {
        onSuccess: () => ({ id: submission.id, unread }),
        onFailure: refused,
      })

    // A compaction's message gets an id of the server's, so it is known by being new.
    const before = submission.type === "compact" ? (yield* unsent(recent(ref))).map(({ info }) => info.id) : undefined
    if (before?.length === 0)
      return yield* failure("compaction.failed", "The conversation was not compacted: it is empty.", false)
    const isThis = (id: string): boolean => (before ? !before.includes(id) : id === submission.id)
    const stored: Task<string | undefined> = before
      ? Effect.map(
          recent(ref),
          (messages) => messages.find(({ info }) => info.role === "user" && isThis(info.id))?.info.id,
        )
      : Effect.map(holds(ref, submission.id), (held) => (held ? submission.id : undefined))

    // Only a step shows that the loop runs; an abort sent before that is lost.
    const heard = Deferred.makeUnsafe<string>()
    const listening = connection.router.subscribe(ref.id, (news) => {
      if (news.type === "delivered" && isThis(news.id)) Deferred.doneUnsafe(heard, Effect.succeed(news.id))
    })
    const call = yield* Effect.forkDetach(connection.submit(send, true), { startImmediately: true })
    calls.set(ref.id, call)
    const polled = Effect.repeat(
      Effect.delay(
        Effect.orElseSucceed(stored, () => undefined),
        POLL_MS * 2,
      ),
      { until: (id) => id !== undefined },
    )
    const returned = Effect.matchEffect(Fiber.join(call), {
      onSuccess: () => (before ? stored : Effect.succeed(submission.id)),
      onFailure: (cause) => {
        if (cause.accepted === false) return refused(cause)
        return Effect.flatMap(
          Effect.mapError(stored, () => cause),
          (id) => {
            if (id !== undefined) return Effect.succeed(id)
            return cause.status === 500 ? refused(cause) : cause
          },
        )
      },
    })
    // A command's template may run programs for any length of time first.
    const late = submission.type === "command" ? Effect.never : Effect.sleep(REQUEST_MS)
    const unanswered = Effect.andThen(late, () => connection.http.unreachable("no sign of the prompt"))
    const admission = Effect.raceAllFirst([Deferred.await(heard), returned, polled, unanswered])
    return {
      id: yield* Effect.ensuring(admission, Effect.sync(listening)),
      unread,
    }
  })

  const idleByStatus = Effect.fnUntraced(function* (ref: Ref, everyMs: number) {
    for (let idle = 0; idle < IDLE_POLLS; idle = (yield* busy(ref)) ? 0 : idle + 1) yield* Effect.sleep(everyMs)
  })

  const abort = Effect.fnUntraced(function* (ref: Ref) {
    const call = calls.get(ref.id)
    const start = performance.now()
    for (; ; yield* Effect.sleep(ABORT_POLL_MS)) {
      yield* connection.ask((options) => session.abort(where(ref), strict(options)))
      const pending = call && !call.pollUnsafe() && performance.now() - start < SUSPECT_MS
      if (!pending && !(yield* busy(ref))) return
    }
  })

  return {
    submit,
    inputId,
    isOurs,
    isDelivered: holds,
    // Its events carry no sequence number that a read could be checked against.
    caughtUp: () => Effect.never,
    // A command's output comes on the feed, and only all of a long one is in a file.
    output: (_, file, cursor, final) => readOutput(file, cursor, final),
    outputFile: (_, file) => Effect.succeed(file),

    wait: (ref) =>
      Effect.suspend(() => {
        const call = calls.get(ref.id)
        if (!call) return idleByStatus(ref, POLL_MS)
        // An error from opencode itself ends the work; a cut connection does not.
        const returned = Effect.catch(Fiber.join(call), ({ errorName }) =>
          errorName === "server.error" ? Effect.void : idleByStatus(ref, POLL_MS),
        )
        const over = Effect.raceFirst(returned, idleByStatus(ref, SUSPECT_MS))
        return Effect.map(over, () => void (calls.get(ref.id) === call && calls.delete(ref.id)))
      }),

    interrupt: (sessions) => Effect.forEach(sessions, abort, { discard: true }),

    withdraw: Effect.fnUntraced(function* (ref, id) {
      const messages = yield* recent(ref)
      const place = messages.findIndex(({ info }) => info.id === id)
      if (place < 0) return !(yield* holds(ref, id))
      const since = messages.slice(place).map(({ info }) => info)
      if (since.some((info) => info.role === "assistant" && since.some((parent) => parent.id === info.parentID)))
        return false
      // A busy session lets nothing be removed, and will take the message up.
      if (yield* busy(ref)) return false
      return yield* Effect.as(remove(ref, id), true)
    }),

    // Nothing here runs later of itself: a prompt that was never answered is only history.
    sweep: () => Effect.void,
  }
}
