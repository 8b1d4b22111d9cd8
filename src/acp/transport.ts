// JSON Lines on stdio. The SDK's own stream hangs up on a long line, and drops the answers in flight when input ends.
import type { Readable, Writable } from "node:stream"
import type { AnyMessage, Stream } from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { Trace } from "../session/model/secrets.ts"
import { Outbox } from "./outbox.ts"

export const MAX_LINE_MIB = 32
const MAX_LINE = MAX_LINE_MIB * 1024 * 1024
const NEWLINE = 10
/** How much of each end of an overlong line is searched for its id. */
const ID_WINDOW = 200
const ID = String.raw`"id"\s*:\s*(\d+|"[\w.:-]*")`
const LEADING_ID = new RegExp(String.raw`^[^{]*\{[^{]*?${ID}`)
const TRAILING_ID = new RegExp(String.raw`${ID}[^}]*\}\s*$`)

export class Transport {
  readonly outbox: Outbox
  readonly stream: Stream
  private readonly trace?: Trace
  private readonly decoder = new TextDecoder("utf-8", { fatal: true })
  private readonly unanswered = new Map<unknown, Deferred.Deferred<void>[]>()
  private readonly inputEnd = Deferred.makeUnsafe<void>()
  private readonly outputEnd = Deferred.makeUnsafe<void>()
  private deliver: (message: AnyMessage) => void = () => {}
  private pieces: Buffer[] = []
  private length = 0

  constructor(input: Readable, output: Writable, trace?: Trace) {
    this.trace = trace
    this.outbox = new Outbox(output, trace && ((frame) => trace("to editor", { frame })))
    this.stream = {
      readable: new ReadableStream({ start: (queue) => void (this.deliver = (message) => queue.enqueue(message)) }),
      writable: new WritableStream({ write: (message) => this.write(message) }),
    }
    output.on("error", () => Deferred.doneUnsafe(this.outputEnd, Effect.void))
    const end = (): void => {
      this.endLine()
      Deferred.doneUnsafe(this.inputEnd, Effect.void)
    }
    input
      .on("data", (chunk: Buffer) => this.read(chunk))
      .on("end", end)
      .on("error", end)
  }

  readonly inputEnded: Effect.Effect<void> = Deferred.await(this.inputEnd)
  readonly outputClosed: Effect.Effect<void> = Deferred.await(this.outputEnd)

  /** Waits until the response to a request has its place in the outbox. */
  answered(id: unknown): Effect.Effect<void> {
    return Effect.suspend(() => {
      const [response] = this.unanswered.get(id) ?? []
      return response ? Deferred.await(response) : Effect.void
    })
  }

  readonly allAnswered: Effect.Effect<void> = Effect.suspend(() =>
    Effect.forEach([...this.unanswered.values()].flat(), Deferred.await, { discard: true }),
  )

  private write(message: AnyMessage): void {
    this.outbox.send(message)
    if ("method" in message) return
    const waiting = this.unanswered.get(message.id)
    const response = waiting?.shift()
    if (waiting?.length === 0) this.unanswered.delete(message.id)
    if (response) Deferred.doneUnsafe(response, Effect.void)
  }

  private read(chunk: Buffer): void {
    let start = 0
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      this.keep(chunk.subarray(start, end))
      this.endLine()
    }
    this.keep(chunk.subarray(start))
  }

  private keep(piece: Buffer): void {
    if (piece.length === 0) return
    this.pieces.push(piece)
    this.length += piece.length
    if (this.length > MAX_LINE) this.pieces.splice(1, this.pieces.length - 3)
  }

  private endLine(): void {
    const [line, length] = [Buffer.concat(this.pieces), this.length]
    ;[this.pieces, this.length] = [[], 0]
    if (length > MAX_LINE) {
      const id =
        LEADING_ID.exec(line.toString("latin1", 0, ID_WINDOW)) ??
        TRAILING_ID.exec(line.toString("latin1", line.length - ID_WINDOW))
      const text = `The message has ${length} bytes, and the limit is ${MAX_LINE_MIB} MiB. Send a large file as a resource_link.`
      const known = id?.[1]?.startsWith('"') ? id[1].slice(1, -1) : id && Number(id[1])
      return this.refuse(known, -32600, text, { errorName: "request.too-large", promptAccepted: false })
    }
    let text: string
    let message: AnyMessage
    try {
      text = this.decoder.decode(line).trim()
      if (!text) return
      message = JSON.parse(text) as AnyMessage
    } catch (cause) {
      // The parser's own message quotes the line, which may hold a secret.
      return this.refuse(
        null,
        -32700,
        `Parse error: the line is not ${cause instanceof SyntaxError ? "JSON" : "UTF-8"}.`,
      )
    }
    this.trace?.("from editor", { frame: text })
    const { jsonrpc, id, method } = Object(message) as Record<string, unknown>
    if (jsonrpc === "2.0" && typeof method === "string" && (typeof id === "string" || Number.isInteger(id)))
      this.unanswered.set(id, [...(this.unanswered.get(id) ?? []), Deferred.makeUnsafe()])
    this.deliver(message)
  }

  private refuse(id: string | number | null, code: number, message: string, data?: object): void {
    this.outbox.send({ jsonrpc: "2.0", id, error: { code, message, data } })
  }
}
