// JSON Lines on stdio. The SDK's own stream hangs up on a long line, and drops the answers in flight when input ends.
import type { Readable, Writable } from "node:stream"
import type { AnyMessage, Stream } from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { log } from "../session/model/log.ts"
import type { Trace } from "../session/model/secrets.ts"
import { inWords } from "./errors.ts"
import { Lines } from "./lines.ts"
import { Outbox } from "./outbox.ts"

interface Received {
  readonly method: string
  readonly sessionId?: unknown
  readonly answered: Deferred.Deferred<void>
  /** The settings of its session that had no answer yet when it came. */
  readonly behind: readonly Received[]
  /** The SDK has found its parameters valid. */
  handled?: boolean
}

export interface TransportOptions {
  readonly trace?: Trace
  /** Nobody may be reading the responses, so bad input is named on stderr too. */
  readonly fromFile?: boolean
  /** The output is no file or terminal, and so can lose its reader. */
  readonly toPipe?: boolean
}

/** An editor that dies closes both pipes, and one may follow the other by a moment. */
const PROBES_MS = [0, 20, 80, 400, 1500]
const SLOW_PROBE_MS = 5000
/** After this many, input that has ended is taken for a script's. */
const QUICK_PROBES = 3
const NEEDS_SERVERS = /^session\/(new|load)$/

// The SDK yields between messages through this, or else `setImmediate`. Node loads all of undici for its first message.
Reflect.deleteProperty(globalThis, "MessageChannel")

export class Transport {
  readonly outbox: Outbox
  readonly stream: Stream
  private readonly options: TransportOptions
  private readonly unanswered = new Map<unknown, Received[]>()
  private readonly first = Deferred.makeUnsafe<AnyMessage>()
  private readonly inputEnd = Deferred.makeUnsafe<void>()
  private readonly outputEnd = Deferred.makeUnsafe<void>()
  private readonly onlyReads = Deferred.makeUnsafe<void>()
  private deliver: (message: AnyMessage) => void = () => {}

  constructor(input: Readable, output: Writable, options: TransportOptions = {}) {
    const { trace, fromFile } = (this.options = options)
    this.outbox = new Outbox(output, trace && ((frame) => trace("to editor", { frame })))
    this.stream = {
      readable: new ReadableStream({ start: (queue) => void (this.deliver = (message) => queue.enqueue(message)) }),
      writable: new WritableStream({ write: (message) => this.write(message) }),
    }
    const lines = new Lines({
      message: (message, frame) => (trace?.("from editor", { frame }), this.receive(message)),
      refuse: ({ id, ...error }) => {
        if (fromFile) log(error.message)
        this.outbox.send({ jsonrpc: "2.0", id, error })
      },
    })
    output.on("error", () => Deferred.doneUnsafe(this.outputEnd, Effect.void))
    const end = (): void => {
      lines.endLine()
      Deferred.doneUnsafe(this.inputEnd, Effect.void)
    }
    input
      .on("data", (chunk: Buffer) => lines.read(chunk))
      .on("end", end)
      .on("error", end)
  }

  readonly firstMessage: Effect.Effect<AnyMessage> = Deferred.await(this.first)
  readonly inputEnded: Effect.Effect<void> = Deferred.await(this.inputEnd)
  readonly outputClosed: Effect.Effect<void> = Deferred.await(this.outputEnd)
  /** The input has ended and the output is still read, so nobody will answer an ask. */
  readonly nobodyAnswers: Effect.Effect<void> = Deferred.await(this.onlyReads)

  /** Once the input has ended, looks whether the output still has a reader. `due` says that a frame is still to come. */
  watchReader(due: () => boolean): Effect.Effect<never> {
    return Effect.gen({ self: this }, function* () {
      yield* this.inputEnded
      for (let probes = 0; ; probes++) {
        if (probes === QUICK_PROBES || !this.options.toPipe) yield* Deferred.succeed(this.onlyReads, undefined)
        yield* Effect.sleep(PROBES_MS[probes] ?? SLOW_PROBE_MS)
        if (this.options.toPipe && (this.unanswered.size > 0 || due())) this.outbox.beginFrame()
      }
    })
  }

  /** Notes that a request has reached its handler. False if a setting that was sent before it never did. */
  enter(id: unknown): boolean {
    const received = this.unanswered.get(id)?.find(({ handled }) => !handled)
    if (received) received.handled = true
    return received?.behind.every(({ handled }) => handled) ?? true
  }

  /** Waits until the response to a request has its place in the outbox. */
  answered(id: unknown): Effect.Effect<void> {
    return Effect.suspend(() => {
      const [received] = this.unanswered.get(id) ?? []
      return received ? Deferred.await(received.answered) : Effect.void
    })
  }

  readonly allAnswered: Effect.Effect<void> = Effect.suspend(() =>
    Effect.forEach([...this.unanswered.values()].flat(), ({ answered }) => Deferred.await(answered), { discard: true }),
  )

  private receive(message: AnyMessage): void {
    const { jsonrpc, id, method, params } = message as { params?: Record<string, unknown> } & Record<string, unknown>
    if (jsonrpc === "2.0" && typeof method === "string" && (typeof id === "string" || Number.isInteger(id))) {
      const sessionId = params?.sessionId
      const others = method === "session/prompt" ? [...this.unanswered.values()].flat() : []
      const behind = others.filter(
        (other) => other.sessionId === sessionId && /^session\/set_(?!title)/.test(other.method),
      )
      this.unanswered.set(id, [
        ...(this.unanswered.get(id) ?? []),
        { method, sessionId, behind, answered: Deferred.makeUnsafe() },
      ])
      if (NEEDS_SERVERS.test(method) && typeof params === "object" && params) params.mcpServers ??= []
    }
    this.deliver(message)
    Deferred.doneUnsafe(this.first, Effect.succeed(message))
  }

  private write(message: AnyMessage): void {
    const worded = "error" in message ? { ...message, error: inWords(message.error) } : message
    if ("error" in worded && worded.error !== (message as typeof worded).error && this.options.fromFile)
      log(worded.error.message)
    this.outbox.send(worded)
    if ("method" in message) return
    const waiting = this.unanswered.get(message.id)
    const received = waiting?.shift()
    if (waiting?.length === 0) this.unanswered.delete(message.id)
    if (received) Deferred.doneUnsafe(received.answered, Effect.void)
  }
}
