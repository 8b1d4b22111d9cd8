// Follows one session and its subagents: takes the feed's events in order, catches up from the record when it must,
// and passes what is new to the editor and to the running turn.
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type { Asks } from "./asks.ts"
import type { Backend, Subscription, Task } from "./ports/backend.ts"
import { atMost, type SessionContext } from "./context.ts"
import type { News } from "./ports/editor.ts"
import { isMark, type Ask, type Event, type Signal } from "./model/events.ts"
import type { Input } from "./turn/execution.ts"
import { failure } from "./model/failure.ts"
import { readHistory } from "./transcript/history.ts"
import { Lane } from "./lane.ts"
import { Overwrites } from "./transcript/overwrites.ts"
import { Pager } from "./transcript/shell-output.ts"
import { Transcript } from "./transcript/transcript.ts"

export interface Observer {
  input(input: Input): void
  /** Every event and signal, as it is handled. */
  event(event: Event | Signal): void
  news(news: News): void
}

/** What the session itself needs to hear of. */
export interface Owner {
  event(event: Event | Signal): void
  step(step: News & { type: "step" }, replayed: boolean): void
}

type Source = "heard" | "stored" | "replayed"
type Mail = Event | Signal | { readonly type: "wake" }

const FLUSH_MS = 500
const HOLD_MS = 50
const HOLD_TRIES = 40
const REREAD_EVERY = 10

export class Follower {
  observer?: Observer
  /** An execution is running, whoever started it. */
  busy = false
  /** Set while the server may still be at work on a turn that has been answered. */
  muted = false
  /** Something was kept from the editor while muted. */
  withheld = false
  transcript: Transcript
  private readonly context: SessionContext
  private readonly asks: Asks
  private readonly owner: Owner
  private readonly mailbox: Queue.Queue<Mail> = Effect.runSync(Queue.unbounded())
  private readonly lane = new Lane()
  private readonly pagers = new Map<string, Pager>()
  private overwrites: Overwrites
  private subscription?: Subscription
  private since: number
  private recordDue = false

  constructor(context: SessionContext, asks: Asks, owner: Owner, since: number) {
    this.context = context
    this.asks = asks
    this.owner = owner
    this.since = since
    this.transcript = this.blankTranscript()
    this.overwrites = new Overwrites(context)
    context.spawn(Effect.forever(Effect.flatMap(Queue.takeAll(this.mailbox), (mail) => this.lane.run(this.sort(mail)))))
  }

  attach(backend: Backend): void {
    if (this.subscription) {
      this.subscription.close()
      this.transcript.gap()
    }
    this.subscription = backend.subscribe(this.context.ref, (news) => {
      // The mailbox may be held up by the very outage that this is about.
      if (news.type !== "outage") Queue.offerUnsafe(this.mailbox, news)
      else if (this.observer) this.context.editor.send({ type: "notice", severity: "warning", text: news.text })
    })
  }

  detach(): void {
    this.subscription?.close()
  }

  observe(observer: Observer): void {
    this.observer = observer
    this.since = Math.max(this.since, this.transcript.sealedUntil)
  }

  /** Has the record read before any further event is handled. */
  requestRecord(): void {
    this.recordDue = true
    Queue.offerUnsafe(this.mailbox, { type: "wake" })
  }

  catchUp(): Task {
    return this.lane.run(this.readRecord("stored"))
  }

  /** Sends the whole session from its start. */
  replay(): Task {
    const whole = Effect.suspend(() => {
      this.transcript = this.blankTranscript()
      this.overwrites = new Overwrites(this.context)
      return this.readRecord("replayed")
    })
    return this.lane.run(whole)
  }

  seal(end: "failed" | "cancelled", spareBackground = false): void {
    for (const news of this.transcript.seal(end, spareBackground)) this.pass(news, "heard")
  }

  /** opencode deletes a command's output when it is interrupted. */
  flushOutput(): Effect.Effect<void> {
    const all = [...this.pagers.values()].map((pager) => Effect.ignore(pager.flush()))
    return all.length > 0 ? atMost(FLUSH_MS, Effect.all(all, { concurrency: "unbounded" })) : Effect.void
  }

  completeOverwrites(): Effect.Effect<void> {
    return Effect.map(this.overwrites.retry(), (updates) => updates.forEach((update) => this.pass(update, "heard")))
  }

  private blankTranscript(): Transcript {
    const { context } = this
    return new Transcript(context.ref.id, (facts) => context.backend.describe(facts, context.ref.cwd))
  }

  private sort(batch: readonly Mail[]): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      for (const mail of batch) {
        if ("session" in mail) yield* this.guarded(this.handle(mail, "heard"))
        else if (mail.type !== "wake") this.signal(mail)
        while (this.recordDue) yield* this.guarded(this.readRecord("stored"))
      }
    })
  }

  /** Whatever goes wrong in here, the running turn gets its answer and the session lives. */
  private guarded(task: Task): Effect.Effect<void> {
    return task.pipe(
      Effect.catchDefect((defect) => failure("server.malformed", `Could not follow opencode: ${String(defect)}`)),
      Effect.catch((cause) => Effect.sync(() => this.observer?.input({ type: "failed", failure: cause }))),
    )
  }

  private signal(signal: Signal): void {
    this.owner.event(signal)
    this.observer?.event(signal)
    if (signal.type === "gap") this.transcript.gap()
    if (signal.type === "gap") this.observer?.input(signal)
    if (signal.type === "restored") this.recordDue = true
    if (signal.type === "lost") this.observer?.input({ type: "failed", failure: signal.failure })
  }

  private readRecord(source: Exclude<Source, "heard">): Task {
    return Effect.gen({ self: this }, function* () {
      const { backend, ref, editor } = this.context
      const { calls } = this.transcript
      const replayed = source === "replayed"
      const observer = replayed ? undefined : this.observer
      if (!replayed) this.recordDue = false
      observer?.input({ type: "reading" })
      const history = yield* readHistory(backend, ref, replayed ? undefined : this.since, (child) =>
        calls.isWorking(child),
      )
      for (const event of history.events) {
        if (isMark(event) && "id" in event && event.id === history.undoneFrom) break
        if (replayed) yield* editor.room
        yield* this.handle(event, source)
      }
      this.busy = history.busy
      if (history.working) {
        for (const ask of yield* this.asks.reconcile()) if (calls.knows(ask.session)) this.raise(ask)
      } else if (!this.observer) this.seal("failed")
      observer?.input({ type: "read", busy: history.busy })
    })
  }

  private handle(event: Event, source: Source): Task {
    return Effect.gen({ self: this }, function* () {
      if (event.type === "call") event = yield* this.withOutput(event)
      // A turn's own prompt is known to the editor, even where opencode has renamed or expanded it.
      if (event.type === "said" && this.observer && source !== "replayed") this.transcript.known(event.id)
      if (event.type === "delivered") this.overwrites.prompted(event.session, event.id)
      for (const news of this.transcript.apply(event))
        this.pass(yield* this.overwrites.complete(news) ?? Effect.succeed(news), source)
      this.note(event, source)
    })
  }

  private note(event: Event, source: Source): void {
    if (event.type === "asked") this.raise(event.ask)
    if (event.type === "answered") this.asks.settle(event.id)
    if (event.type === "child") this.subscription?.add(event.child)
    if (event.type === "call") this.page(event.call.id, event.call.shell)
    if (event.session !== this.context.ref.id || source === "replayed") return
    if (source === "heard" && (event.type === "started" || event.type === "ended")) this.busy = event.type === "started"
    this.owner.event(event)
    this.observer?.event(event)
    if (isMark(event)) this.observer?.input({ type: source, mark: event })
    else if (source === "heard") this.observer?.input({ type: "activity" })
  }

  private raise(ask: Ask, tries = 0): void {
    if (!this.asks.isNew(ask.id) || this.muted) return
    const { calls, holdsCalls } = this.transcript
    // After a gap its call, or the end of the text before that, may be just behind it on the feed or in the record.
    const early = holdsCalls || (ask.call !== undefined && !calls.isOpen(ask.call) && !calls.hasEnded(ask.call))
    if (early && tries % REREAD_EVERY === 1) this.requestRecord()
    if (early && tries < HOLD_TRIES)
      return void this.context.spawn(
        Effect.delay(
          Effect.sync(() => this.raise(ask, tries + 1)),
          HOLD_MS,
        ),
      )
    for (const news of this.transcript.release()) this.pass(news, "heard")
    if (calls.hasEnded(ask.call)) return
    const { call, updates } = calls.askedAbout(ask)
    for (const update of updates) this.pass(update, "heard")
    this.asks.raise(ask, call)
  }

  private page(call: string, shell: string | undefined): void {
    if (!shell || this.pagers.has(call) || !this.transcript.calls.isOpen(call)) return
    const print = (text: string): void =>
      this.transcript.calls.print(call, text).forEach((news) => this.pass(news, "heard"))
    this.pagers.set(call, new Pager(this.context, shell, print))
  }

  /** Where a command's result holds only the end of its output, the rest is paged before the call closes. */
  private withOutput(event: Event & { type: "call" }): Effect.Effect<Event> {
    const pager = this.pagers.get(event.call.id)
    if (!pager || !event.call.end || !event.call.output?.partial) return Effect.succeed(event)
    const paged = { ...event, call: { ...event.call, output: undefined } }
    return Effect.match(pager.flush(), { onSuccess: () => paged, onFailure: () => event })
  }

  private pass(news: News, source: Source): void {
    if (news.type === "call" && news.call.status !== "running") {
      this.pagers.get(news.call.id)?.stop()
      this.pagers.delete(news.call.id)
    }
    if (news.type === "subagent") this.subscription?.add(news.id)
    if (source !== "replayed") this.observer?.news(news)
    if (news.type === "step") this.owner.step(news, source === "replayed" || this.muted)
    else if (!this.muted || source === "replayed") this.context.editor.send(news)
    else this.withheld ||= news.type === "call" || news.type === "text"
  }
}
