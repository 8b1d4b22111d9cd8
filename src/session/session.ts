// One session as the editor addresses it. Requests take effect in the order that they were sent, even when they
// arrive before the session is open.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import { SILENT_MS, type Backend, type Info, type Task } from "./ports/backend.ts"
import { conduct, type Ending } from "./conduct.ts"
import { NO_TOKENS, type Block, type Tokens } from "./model/content.ts"
import { atMost, spawnIn } from "./context.ts"
import type { Choices, Editor } from "./ports/editor.ts"
import { failure, invalid, type Failure } from "./model/failure.ts"
import { Lane } from "./lane.ts"
import { OpenSession, type Setup } from "./open-session.ts"
import { real, within } from "./model/paths.ts"
import { intentOf } from "./slash.ts"
import { outputFormat } from "./turn/structured-output.ts"
import { Tally } from "./turn/answer.ts"
import { Turn } from "./turn/turn.ts"

export interface Prompt {
  readonly blocks: readonly Block[]
  readonly outputSchema?: unknown
  /** Prompts with the same key run once. */
  readonly key?: string
  /** Cancels this prompt alone. */
  readonly signal?: AbortSignal
  /** Called when the agent has the prompt, before any of its work is sent. `repeated` work is not run again. */
  onAccepted?(this: void, id: string, repeated: boolean): void
}

export interface Answer extends Ending {
  readonly usage: Tokens
}

export interface Services {
  readonly connect: Task<Backend>
  readonly drainMs: number
}

/** A request whose place in the session's order is held until its scope closes, after its response. */
export type Held<A> = Effect.Effect<A, Failure, Scope.Scope>

const CLOSE_MS = 2000

export const notFound = (id: string): Failure =>
  failure("session.not-found", `There is no open session "${id}".`, false)

export class Session {
  private readonly services: Services
  private readonly scope = Scope.makeUnsafe()
  private readonly spawn = spawnIn(this.scope)
  private readonly requests = new Lane()
  private readonly turns = new Lane()
  private readonly cancels = new Set<() => void>()
  private state: OpenSession | Failure
  private turn?: Turn
  private starting?: Deferred.Deferred<void>

  constructor(services: Services, name: string) {
    this.services = services
    this.state = notFound(name)
  }

  get isOpen(): boolean {
    return this.state instanceof OpenSession
  }

  /** Opens it, or sets it up anew if it is open. Later requests wait for this one's response. */
  open(
    find: (backend: Backend) => Task<Info>,
    editorFor: (info: Info) => Editor,
    setup: Setup,
    replay: boolean,
  ): Held<OpenSession> {
    const opening = Effect.gen({ self: this }, function* () {
      const backend = yield* this.services.connect
      if (this.state instanceof OpenSession) {
        const { context } = this.state
        this.state.use(backend)
        yield* checkFolder(context.ref.cwd, setup.cwd)
        if (replay) context.editor = editorFor(yield* backend.get(context.ref))
        return yield* this.fill(this.state, setup, replay)
      }
      const info = yield* find(backend)
      yield* checkFolder(info.cwd, setup.cwd)
      const context = { ref: { id: info.id, cwd: info.cwd }, backend, editor: editorFor(info), spawn: this.spawn }
      const open = new OpenSession(context, info, yield* backend.catalog(info.cwd), this.services.drainMs)
      yield* Scope.addFinalizer(
        this.scope,
        Effect.sync(() => open.follower.detach()),
      )
      return (this.state = yield* this.fill(open, setup, replay))
    })
    const remember = (cause: Failure): Effect.Effect<void> =>
      Effect.sync(() => void (this.isOpen || (this.state = cause)))
    return Effect.andThen(this.requests.enter, Effect.tapError(opening, remember))
  }

  prompt(prompt: Prompt): Held<Answer> {
    return Effect.gen({ self: this }, function* () {
      const cancelled = Deferred.makeUnsafe<undefined>()
      let turn: Turn | undefined
      const cancel = (): void => void (turn ? turn.cancel() : Deferred.doneUnsafe(cancelled, Effect.undefined))
      this.cancels.add(cancel)
      if (prompt.signal?.aborted) cancel()
      prompt.signal?.addEventListener("abort", cancel)
      yield* Effect.addFinalizer(() => Effect.sync(() => this.cancels.delete(cancel)))
      const ready = yield* Effect.raceFirst(this.awaitTurn(prompt), Deferred.await(cancelled)).pipe(
        Effect.mapError((cause) => cause.with({ accepted: false })),
      )
      if (!ready || Deferred.isDoneUnsafe(cancelled)) return { stopReason: "cancelled", usage: NO_TOKENS }
      const { open, id, format, repeated } = ready
      if (repeated) {
        prompt.onAccepted?.(id, true)
        return { stopReason: "end_turn", usage: NO_TOKENS }
      }
      turn = new Turn(open, open.settings.forTurn(), new Tally(format !== undefined), () => {
        prompt.onAccepted?.(id, false)
        warnOfImages(open, prompt.blocks)
      })
      this.turn = turn
      if (this.starting) Deferred.doneUnsafe(this.starting, Effect.void)
      const intent = intentOf(prompt.blocks, open.settings.catalog.commands)
      const ending = yield* Effect.exit(conduct(open.context, turn, intent, id, format))
      const tidy = yield* turn.close()
      this.turn = undefined
      const { usage } = turn.tally
      if (turn.cancelled) return { stopReason: "cancelled", usage }
      const result = yield* Effect.result(ending)
      if (Result.isSuccess(result)) return { ...result.success, usage }
      open.loginDoubtful ||= result.failure.errorName === "provider.auth"
      // While the server may still hold the prompt, another client could make it run.
      return yield* tidy || result.failure.accepted ? result.failure : result.failure.with({ accepted: "unknown" })
    })
  }

  /** Ends the running turn and those that wait behind it. */
  cancel(): void {
    for (const cancel of [...this.cancels].toReversed()) cancel()
  }

  /** Whether it joined the running turn. */
  steer(blocks: readonly Block[]): Task<boolean> {
    return Effect.gen({ self: this }, function* () {
      yield* this.requests.run(Effect.void)
      // A prompt sent just before may still be on its way to becoming the running turn.
      if (!this.turn && this.starting) yield* Deferred.await(this.starting)
      return this.turn ? yield* this.turn.steer(blocks) : false
    })
  }

  choose(option: string, value: unknown, announce = false): Task<Choices> {
    return this.request((open) =>
      Effect.gen({ self: this }, function* () {
        const { settings } = open
        yield* settings.choose(option, value) ?? Effect.void
        const { shown } = settings
        const place = this.turns.take()
        const apply = Effect.suspend(() => {
          settings.due = shown
          return settings.apply()
        })
        // If this fails, the next prompt applies it or fails in its stead.
        const applying = this.spawn(
          Effect.ensuring(Effect.andThen(place.reached, Effect.ignore(apply)), Effect.sync(place.leave)),
        )
        if (place.first) yield* Fiber.await(applying)
        if (option === "approval" && settings.approval === "auto" && !this.turn?.cancelled) open.asks.approveWaiting()
        if (announce) settings.announce()
        return settings.choices
      }),
    )
  }

  rename(title: string): Task {
    return this.request((open) =>
      Effect.map(open.context.backend.rename(open.context.ref, title), () => open.retitle(title)),
    )
  }

  /** Runs when all that was sent before it, prompts included, is over. */
  afterTurns<A>(task: (open: OpenSession) => Task<A>): Task<A> {
    return Effect.scoped(
      Effect.flatMap(
        Effect.flatMap(this.joinTurns(), () => this.connected()),
        task,
      ),
    )
  }

  /** Waits for the answers to all prompts so far. */
  readonly settled: Effect.Effect<void> = Effect.suspend(() => Effect.scoped(this.joinTurns()))

  close(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      this.cancel()
      yield* this.settled
      const { state } = this
      this.state = failure("session.not-found", "The session has been closed.", false)
      if (state instanceof OpenSession) {
        const { leftovers, context, mcp } = state
        yield* atMost(
          CLOSE_MS,
          Effect.all([Effect.ignore(leftovers.clear(context.backend)), mcp.stop()], { concurrency: 2 }),
        )
      }
      yield* Scope.close(this.scope, Exit.void)
    })
  }

  private fill(open: OpenSession, setup: Setup, replay: boolean): Task<OpenSession> {
    const history = replay ? open.replay() : Effect.void
    return Effect.as(Effect.all([open.setUp(setup), history], { concurrency: 2 }), open)
  }

  private joinTurns(): Effect.Effect<void, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      const request = this.requests.take()
      const place = yield* Effect.ensuring(
        Effect.andThen(request.reached, this.turns.reserve),
        Effect.sync(request.leave),
      )
      if (place.first) {
        const starting = (this.starting = Deferred.makeUnsafe<void>())
        yield* Effect.addFinalizer(() => Deferred.succeed(starting, undefined))
      }
      yield* place.reached
    })
  }

  private awaitTurn({ outputSchema, key }: Prompt) {
    return Effect.gen({ self: this }, function* () {
      yield* this.joinTurns()
      const format = outputSchema === undefined ? undefined : yield* outputFormat(outputSchema)
      const open = yield* this.connected()
      const { backend, ref } = open.context
      yield* open.prepare()
      const id = backend.inputId(key === undefined ? undefined : `${ref.id} ${key}`)
      return { open, id, format, repeated: key !== undefined && (yield* backend.holds(ref, id)) }
    })
  }

  private request<A>(task: (open: OpenSession) => Task<A>): Task<A> {
    return this.requests.run(Effect.flatMap(this.connected(), task))
  }

  private connected(): Task<OpenSession> {
    return Effect.suspend(() => {
      const { state } = this
      if (!(state instanceof OpenSession)) return Effect.fail(state)
      const text = "Still waiting for the opencode server."
      const tell = setTimeout(() => state.context.editor.send({ type: "notice", severity: "warning", text }), SILENT_MS)
      return this.services.connect.pipe(
        Effect.ensuring(Effect.sync(() => clearTimeout(tell))),
        Effect.map((backend) => state.use(backend)),
        Effect.as(state),
      )
    })
  }
}

export function checkFolder(own: string, asked: string): Task {
  if (within(own, asked) === "" || real(own) === real(asked)) return Effect.void
  return Effect.fail(invalid(`The session belongs to the folder ${own}, not to ${asked}.`))
}

function warnOfImages({ settings, context }: OpenSession, blocks: readonly Block[]): void {
  const { model } = settings
  if (model && !model.images && blocks.some((block) => block.type === "media" && block.mime.startsWith("image/")))
    context.editor.send({ type: "notice", severity: "warning", text: `${model.name} cannot see the attached image.` })
}
