// One prompt's hold on a session: runs its executions one after another, and leaves nothing behind.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Asks } from "../asks.ts"
import type { Backend, Receipt, Submission, Task, Work } from "../ports/backend.ts"
import type { Block } from "../model/content.ts"
import type { SessionContext } from "../context.ts"
import { Driver } from "../driver.ts"
import type { News } from "../ports/editor.ts"
import type { Event, Mark, Selection, Signal } from "../model/events.ts"
import { begin, type Input, type Verdict } from "./execution.ts"
import { Failure, failure } from "../model/failure.ts"
import type { Follower, Observer } from "../follower.ts"
import type { Chore, Leftovers } from "./cleanup.ts"
import { Steers } from "./steering.ts"
import type { StopReason, Tally } from "./answer.ts"

export interface Stage {
  readonly context: SessionContext
  readonly follower: Follower
  readonly asks: Asks
  readonly leftovers: Leftovers
  readonly drainMs: number
}

/** Cancel is promised an answer within 5 s. */
const CANCEL_MS = 4000
const TIDY_MS = 2000
/** Deleting a session interrupts it first, which looks like a user's stop until the deletion follows. */
const DELETION_MS = 150

export const DELETED = failure("session.deleted", "The session was deleted by another client.")

export class Turn implements Observer {
  readonly tally: Tally
  cancelled = false
  private readonly stage: Stage
  private readonly selection: Selection
  private readonly onAccepted: () => void
  private readonly heard: Mark[] = []
  /** Background subagents whose report this turn has yet to see through, and those further down that still run. */
  private readonly background = new Set<string>()
  private readonly deeper = new Set<string>()
  private readonly steers: Steers
  /** True once the first input is admitted, false if the turn ends before that. */
  private readonly accepted = Deferred.makeUnsafe<boolean>()
  private readonly expired = Deferred.makeUnsafe<void>()
  /** Returns when a cancel has waited as long as it may. */
  readonly abandoned: Effect.Effect<void> = Deferred.await(this.expired)
  private deadline?: Fiber.Fiber<void>
  private driver?: Driver
  private gap = false
  private over = false
  private stillWorking = false
  /** Something is left that should be cleared before the answer. An interrupt that has had its effect is not. */
  private owing = false
  /** The server has the current submission, or has answered it. */
  private arrived = Deferred.makeUnsafe<void>()
  /** A command's work can begin before its acknowledgement says which input it is. */
  private acceptsOnNews = false

  constructor(stage: Stage, selection: Selection, tally: Tally, onAccepted: () => void) {
    this.stage = stage
    this.selection = selection
    this.tally = tally
    this.onAccepted = onAccepted
    this.steers = new Steers(stage.context)
    stage.follower.observe(this)
  }

  /** Submits work, and follows it and the background subagents that it starts to their end. */
  execute(work: Work, id: string): Task<StopReason> {
    return Effect.gen({ self: this }, function* () {
      if (this.cancelled) return "cancelled"
      let stop = yield* this.judge(yield* this.submit({ ...work, id, selection: this.selection }))
      for (const child of this.background) {
        if (stop !== "end_turn" || this.cancelled) break
        stop = yield* this.judge({ ...(yield* this.awaitReport(child)), accepted: true })
        if (stop === "end_turn") this.background.delete(child)
      }
      return stop
    })
  }

  /** The work needs nothing of the agent, and so is accepted as it is. */
  accept(): void {
    if (Deferred.isDoneUnsafe(this.accepted)) return
    this.onAccepted()
    Deferred.doneUnsafe(this.accepted, Effect.succeed(true))
  }

  /** True once the agent has taken it up; false if the turn ended first, and it has been removed. */
  steer(blocks: readonly Block[]): Task<boolean> {
    return Effect.gen({ self: this }, function* () {
      if (!(yield* Deferred.await(this.accepted)) || this.over || this.cancelled) return false
      const id = this.stage.context.backend.inputId()
      this.stage.follower.transcript.known(id)
      const steer = { type: "prompt", blocks, steer: true, id, selection: this.selection } as const
      return yield* this.steers.send(steer, (receipt) => this.nameUnread(receipt))
    })
  }

  cancel(): void {
    if (this.cancelled || this.over) return
    this.cancelled = true
    this.stage.asks.suspend()
    this.driver?.feed({ type: "cancel" })
    const expire = Effect.sync(() => {
      this.driver?.feed({ type: "failed", failure: failure("server.unreachable", "opencode did not stop in time.") })
      Deferred.doneUnsafe(this.expired, Effect.void)
    })
    this.deadline = this.stage.context.spawn(Effect.delay(expire, CANCEL_MS))
  }

  /** Closes what is open on both sides. False if the server has yet to confirm that. */
  close(): Effect.Effect<boolean> {
    return Effect.gen({ self: this }, function* () {
      const { context, follower, leftovers } = this.stage
      this.over = true
      Deferred.doneUnsafe(this.accepted, Effect.succeed(false))
      this.listLeftovers()
      const tidy = Effect.andThen(
        Effect.suspend(() => (this.owing ? Fiber.await(context.spawn(leftovers.clear(context.backend))) : Effect.void)),
        Effect.suspend(() => follower.completeOverwrites()),
      )
      const limit = this.deadline ? this.abandoned : Effect.sleep(TIDY_MS)
      yield* Effect.raceFirst(tidy, limit)
      this.deadline?.interruptUnsafe()
      if (this.stillWorking) follower.seal(this.cancelled ? "cancelled" : "failed")
      follower.muted = this.stillWorking
      follower.observer = undefined
      this.dismissAsks()
      if (this.cancelled) this.stage.asks.resume()
      this.steers.giveUp()
      return !leftovers.any
    })
  }

  input(input: Input): void {
    if (input.type === "heard") this.heard.push(input.mark)
    if (input.type === "gap") this.gap = true
    const { driver } = this
    if (!driver) return
    driver.feed(input)
    if (!driver.state.admitted) return
    this.accept()
    Deferred.doneUnsafe(this.arrived, Effect.void)
  }

  event(event: Event | Signal): void {
    this.tally.event(event)
    if (event.type === "deleted") this.input({ type: "failed", failure: DELETED })
    if (event.type === "delivered") this.steers.settle(event.id, true)
  }

  news(news: News): void {
    if (this.acceptsOnNews) this.accept()
    this.tally.news(news)
    if (news.type !== "subagent" || !news.background) return
    if (news.status === "running") (news.child ? this.deeper : this.background).add(news.id)
    else this.deeper.delete(news.id)
  }

  private submit(submission: Submission): Effect.Effect<Verdict> {
    const { context, follower } = this.stage
    const sent = (this.arrived = Deferred.makeUnsafe<void>())
    this.acceptsOnNews = submission.type === "command" && !follower.busy
    const driver = this.drive(submission.id, context.backend.wait(context.ref), Deferred.await(sent), follower.busy)
    const tell = (input: Input): void => (this.driver === driver ? this.input(input) : undefined)
    follower.transcript.known(submission.id)
    this.tally.submitted()
    const sending = Effect.match(context.backend.submit(context.ref, { ...submission, queued: follower.busy }), {
      onSuccess: (receipt) => {
        if (receipt.child) this.background.add(receipt.child)
        if (!this.over) this.accept()
        this.nameUnread(receipt)
        tell({ type: "acknowledged", id: receipt.id })
      },
      onFailure: (cause) =>
        tell(cause.accepted === "unknown" ? { type: "unacknowledged" } : { type: "refused", failure: cause }),
    })
    context.spawn(Effect.ensuring(sending, Deferred.succeed(sent, undefined)))
    return driver.verdict
  }

  /** A background subagent's end wakes its parent with a report, and the answer to that belongs to this turn. */
  private awaitReport(child: string): Effect.Effect<Verdict> {
    const { backend, ref } = this.stage.context
    const driver = this.drive(
      child,
      Effect.andThen(backend.wait({ ...ref, id: child }), backend.wait(ref)),
      Effect.void,
      false,
    )
    driver.feed({ type: "acknowledged", id: child })
    return Effect.map(driver.verdict, (verdict) => (reportMissing(verdict) ? LOST : verdict))
  }

  private drive(target: string, wait: Task, sent: Effect.Effect<void>, behindOthers: boolean): Driver {
    const { context, follower, leftovers, drainMs } = this.stage
    const { ref, spawn } = context
    const withdraw = (backend: Backend): Task<boolean> =>
      Effect.suspend(() =>
        driver.state.delivered ? Effect.succeed(false) : backend.withdraw(ref, driver.state.target ?? target),
      )
    const stop = (backend: Backend): Task =>
      Effect.gen({ self: this }, function* () {
        // An interrupt that overtakes the prompt would be lost.
        yield* sent
        // Work that was there before ours is not ours to stop.
        if (behindOthers && (yield* withdraw(backend))) return
        yield* this.halt(backend)
      })
    const driver: Driver = new Driver(begin({ target, heard: [...this.heard], gap: this.gap, drainMs }), {
      spawn,
      wait,
      caughtUp: context.backend.caughtUp(ref),
      read: () => follower.requestRecord(),
      stop: () => {
        leftovers.add(stop)
        spawn(Effect.ignore(leftovers.clear(context.backend)))
      },
      finish: ({ outcome, left }) => {
        const stopped = outcome.type === "cancelled" || outcome.type === "interrupted"
        if (!behindOthers || driver.state.delivered) follower.seal(stopped ? "cancelled" : "failed", true)
        if (left === "work") this.owe(stop)
        if (left) this.owe(withdraw)
        this.stillWorking ||= left === "work"
      },
    })
    this.driver = driver
    return driver
  }

  private halt(backend: Backend): Task {
    const { follower, context } = this.stage
    return Effect.andThen(follower.flushOutput(), backend.stop(context.ref, [...this.background, ...this.deeper]))
  }

  private judge(verdict: Verdict): Task<StopReason> {
    const { backend, ref } = this.stage.context
    const judged = this.tally.judge(verdict, this.selection.model)
    if (judged instanceof Failure) return Effect.fail(judged)
    if (verdict.outcome.type !== "interrupted") return Effect.succeed(judged)
    return Effect.delay(backend.get(ref), DELETION_MS).pipe(
      Effect.timeoutOption(TIDY_MS),
      Effect.as(judged),
      Effect.catch(({ errorName }) =>
        errorName === "session.not-found" ? DELETED.with({ accepted: verdict.accepted }) : Effect.succeed(judged),
      ),
    )
  }

  private listLeftovers(): void {
    const { follower } = this.stage
    if (this.background.size + this.deeper.size > 0) {
      this.stillWorking = true
      this.owe((backend) => this.halt(backend))
    }
    for (const chore of this.steers.withdrawals()) this.owe(chore)
    this.dismissAsks()
    if (!this.stillWorking) return
    // What the server did before it stopped is taken from the record, so that none of it leaks into the next turn.
    this.owe(() =>
      Effect.map(follower.catchUp(), () => {
        follower.seal("cancelled")
        follower.muted = this.stillWorking = false
      }),
    )
  }

  private dismissAsks(): void {
    const { context, follower, asks } = this.stage
    const { calls } = follower.transcript
    for (const ask of asks.withdraw(({ call }) => this.stillWorking || !calls.isOpen(call ?? "")))
      this.owe((backend) => backend.reply(context.ref.cwd, ask, { type: "reject", message: "The turn has ended." }))
  }

  private owe(chore: Chore): void {
    this.owing = true
    this.stage.leftovers.add(chore)
  }

  private nameUnread({ unread = [] }: Receipt): void {
    for (const name of this.over ? [] : unread)
      this.stage.context.editor.send({
        type: "notice",
        severity: "warning",
        text: `The model got only the name of ${name}.`,
      })
  }
}

const LOST: Verdict = { outcome: { type: "lost" }, accepted: true }

const reportMissing = ({ outcome }: Verdict): boolean =>
  outcome.type === "failed" && outcome.failure.errorName === "prompt.undelivered"
