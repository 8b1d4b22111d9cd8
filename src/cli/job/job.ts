// `run`, `wait` and `cancel`: one turn through the same sessions that an editor gets.
import { constants } from "node:os"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { ServerOptions } from "../../opencode/server/supervisor.ts"
import { Failure, invalid } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Answer } from "../../session/ports/editor.ts"
import type { Options, Replay, Setup } from "../../session/ports/requests.ts"
import type { Sessions } from "../../session/registry.ts"
import { hasLimits } from "../../session/turn/budget.ts"
import { unsent } from "../../session/turn/queue.ts"
import { signalled, withSessions } from "../sessions.ts"
import { PAUSES } from "../setup.ts"
import { JobEditor } from "./editor.ts"
import { promptOf, type JobFlags } from "./input.ts"
import { plain } from "./progress.ts"
import { answerOf, complaintOf, exitCodeOf, jsonOf } from "./result.ts"

interface Job {
  readonly sessions: Sessions
  readonly editor: JobEditor
  readonly flags: JobFlags
  readonly options: Options
  /** Set once the session is open, and once our prompt has gone to it. */
  id?: string
  prompted?: boolean
}

/** Undefined where there is no turn to report. */
type Outcome = Task<Answer | undefined>

const setupIn = (cwd: string, systemPrompt?: string): Setup => ({
  cwd,
  systemPrompt,
  directories: [],
  servers: [],
  choices: [],
})

const open = Effect.fnUntraced(function* (job: Job): Effect.fn.Return<string, Failure> {
  const { sessions, editor, flags, options } = job
  const setup = setupIn(process.cwd(), flags.systemPrompt)
  let name = flags.session
  if (flags.continue) name = (yield* sessions.list({ cwd: setup.cwd, archived: "exclude" })).sessions[0]?.id
  if (flags.continue && name === undefined) return yield* invalid(`There is no session in ${setup.cwd} to continue.`)
  const opening =
    name === undefined ? sessions.create(setup, () => editor) : sessions.resume(name, setup, () => editor, "nothing")
  const id = (job.id = (yield* Effect.scoped(opening)).name)
  if (name !== undefined)
    for (const choice of options.defaults)
      yield* Effect.scoped(sessions.request(id, { type: "choose", choice, announce: false }))
  return id
})

const run = Effect.fnUntraced(function* (job: Job, words: string): Effect.fn.Return<Answer | undefined, Failure> {
  const { sessions, editor, flags } = job
  const prompt = { ...(yield* promptOf(words, flags)), early: flags.detach }
  const name = yield* open(job)
  job.prompted = true
  const sent = yield* Effect.forkChild(Effect.scoped(sessions.request(name, { type: "prompt", name, prompt })), {
    startImmediately: true,
  })
  // Behind other work, the prompt goes to wait in the server.
  if (flags.detach && editor.working) yield* Effect.scoped(sessions.close(name))
  const response = yield* Fiber.join(sent)
  if ("accepted" in response) return undefined
  return flags.detach && response.ending instanceof Failure && response.ending.errorName === "session.detached"
    ? undefined
    : response
})

const attach = (job: Job, id: string, replay: Replay): Task =>
  Effect.flatMap(job.sessions.folderOf(id), (cwd) =>
    Effect.map(
      Effect.scoped(job.sessions.resume(id, setupIn(cwd), () => job.editor, replay)),
      () => void (job.id = id),
    ),
  )

const wait = Effect.fnUntraced(function* (job: Job, id: string): Effect.fn.Return<Answer, Failure> {
  const { editor, options } = job
  if (hasLimits(options.budget)) return yield* invalid("`wait` takes no budget. Stop the turn with `cancel`.")
  yield* attach(job, id, "last turn")
  yield* job.sessions.status(id)
  if (!editor.working && !Deferred.isDoneUnsafe(editor.answer))
    return yield* invalid(`The session "${id}" has had no prompt.`)
  return yield* Deferred.await(editor.answer)
})

const cancel = Effect.fnUntraced(function* (job: Job, id: string): Effect.fn.Return<Answer | undefined, Failure> {
  const { sessions, editor } = job
  yield* attach(job, id, "nothing")
  yield* sessions.status(id)
  if (!editor.working) return void editor.progress.line("No turn is running.")
  sessions.cancel(id)
  const answer = yield* Deferred.await(editor.answer)
  if (answer.ending instanceof Failure) return answer
  editor.progress.line(answer.ending === "cancelled" ? "Cancelled." : "The turn has just ended by itself.")
  return undefined
})

export async function runJob(
  name: "run" | "wait" | "cancel",
  argument: string,
  flags: JobFlags,
  server: ServerOptions,
  given: Options,
): Promise<number> {
  const options = name === "cancel" ? { ...given, defaults: [] } : given
  const editor = new JobEditor(name === "cancel" || flags.detach === true)
  process.stdout.on("error", () => {})
  return withSessions(server, options, (sessions) =>
    Effect.gen(function* () {
      const job: Job = { sessions, editor, flags, options }
      const outcome: Outcome = { run, wait, cancel }[name](job, argument)
      const working = yield* Effect.forkChild(
        Effect.catch(outcome, (cause) =>
          Effect.succeed(unsent(job.prompted ? cause : cause.with({ accepted: false }))),
        ),
      )
      const signal = yield* Effect.raceFirst(Effect.as(Fiber.await(working), undefined), signalled)
      if (signal && !job.prompted) yield* Fiber.interrupt(working)
      // This stops what we have started, and a prompt then gets its answer.
      if (signal) yield* sessions.closeAll()
      const answer = signal && !job.prompted ? undefined : yield* Fiber.join(working)
      yield* Effect.promise(() => report(job, name === "run" && !signal, answer, server))
      yield* sessions.closeAll()
      return signal ? 128 + constants.signals[signal] : answer ? exitCodeOf(answer) : 0
    }),
  )
}

function report(
  { id, editor, flags }: Job,
  detached: boolean,
  answer: Answer | undefined,
  { attach: address }: ServerOptions,
): Promise<unknown> {
  const complaint = answer && complaintOf(answer)
  if (complaint) editor.progress.line(complaint)
  if (!answer && detached)
    editor.progress.line(
      `${PAUSES}\nFollow it with: acp-opencode ${address ? `--server ${address.url} ` : ""}wait ${id}`,
    )
  editor.progress.pause()
  let text = ""
  if (answer) text = flags.json ? jsonOf(id, answer, editor.refused) : answerOf(answer)
  else if (detached) text = flags.json ? JSON.stringify({ sessionId: id }) : (id ?? "")
  return new Promise((done) => process.stdout.write(text && `${process.stdout.isTTY ? plain(text) : text}\n`, done))
}
