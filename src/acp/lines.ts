// The editor's input as messages, one on each line. What is none gets one error that names the line and the cause.
import type { AnyMessage } from "@agentclientprotocol/sdk/unstable"
import { depthOf } from "../session/model/content.ts"

export interface Refusal {
  readonly id: string | number | null
  readonly code: number
  readonly message: string
  readonly data?: object
}

export interface LineListener {
  message(message: AnyMessage, text: string): void
  refuse(refusal: Refusal): void
}

const MAX_LINE_MIB = 32
const MAX_LINE = MAX_LINE_MIB * 1024 * 1024
const MAX_DEPTH = 200
const NEWLINE = 10
/** How much of each end of an overlong line is searched for its id. */
const ID_WINDOW = 200
const ID = String.raw`"id"\s*:\s*(\d+|"[\w.:-]*")`
const LEADING_ID = new RegExp(String.raw`^[^{]*\{[^{]*?${ID}`)
const TRAILING_ID = new RegExp(String.raw`${ID}[^}]*\}\s*$`)
const REQUEST_METHOD =
  /^(initialize|authenticate|logout|auth\/(login|logout|status)|_session\/(steering|rewind)|(terminal|tool_call)\/cancel|session\/(new|load|resume|fork|list|close|delete|prompt|status|options|(un)?archive|set_\w+))$/
const TOO_LARGE = { errorName: "request.too-large", promptAccepted: false }

export class Lines {
  private readonly listener: LineListener
  private readonly decoder = new TextDecoder("utf-8", { fatal: true })
  private pieces: Buffer[] = []
  private length = 0
  private number = 0
  /** The cause has been named, and the lines that share it are passed over. */
  private skipping = false

  constructor(listener: LineListener) {
    this.listener = listener
  }

  read(chunk: Buffer): void {
    let start = 0
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      this.keep(chunk.subarray(start, end))
      this.endLine()
    }
    this.keep(chunk.subarray(start))
  }

  endLine(): void {
    const [line, length] = [Buffer.concat(this.pieces), this.length]
    ;[this.pieces, this.length] = [[], 0]
    this.number++
    if (length > MAX_LINE) return this.refuseLong(line, length)
    let text = ""
    let message: Record<string, unknown>
    try {
      text = this.decoder.decode(line).trim()
      if (!text) return
      message = Object(JSON.parse(text))
    } catch (cause) {
      return this.refuseUnreadable(line, text, cause)
    }
    const { jsonrpc, id, method } = message
    if (this.skipping && jsonrpc === undefined) return
    this.skipping = false
    const known = typeof id === "string" || typeof id === "number" ? id : null
    if (depthOf(message, MAX_DEPTH) > MAX_DEPTH) {
      const text = `Line ${this.number} is nested more than ${MAX_DEPTH} levels deep.`
      return this.listener.refuse({
        id: method === undefined ? null : known,
        code: -32600,
        message: text,
        data: TOO_LARGE,
      })
    }
    if (id === undefined && typeof method === "string" && REQUEST_METHOD.test(method))
      return this.listener.refuse({
        id: null,
        code: -32600,
        message: `Line ${this.number} has no "id", and ${method} is a request that needs one.`,
      })
    this.listener.message(message as AnyMessage, text)
  }

  private keep(piece: Buffer): void {
    if (piece.length === 0) return
    this.pieces.push(piece)
    this.length += piece.length
    if (this.length > MAX_LINE) this.pieces.splice(1, this.pieces.length - 3)
  }

  private refuseLong(line: Buffer, length: number): void {
    const id =
      LEADING_ID.exec(line.toString("latin1", 0, ID_WINDOW)) ??
      TRAILING_ID.exec(line.toString("latin1", line.length - ID_WINDOW))
    const message = `The message has ${length} bytes, and the limit is ${MAX_LINE_MIB} MiB. Send a large file as a resource_link.`
    const known = id?.[1]?.startsWith('"') ? id[1].slice(1, -1) : id && Number(id[1])
    this.listener.refuse({ id: known, code: -32600, message, data: TOO_LARGE })
  }

  /** The parser's own message quotes the line, which may hold a secret. */
  private refuseUnreadable(line: Buffer, text: string, cause: unknown): void {
    if (this.skipping) return
    const wide = line.subarray(0, 4).includes(0)
    const spread = /^[[{]$|^\{.*[,{[]$/s.test(text)
    this.skipping = wide || spread
    let problem = cause instanceof SyntaxError ? "is not JSON" : "is not UTF-8"
    if (spread) problem = "is not JSON by itself. Put each message on one line, as `jq -c` does"
    if (wide) problem = "is UTF-16. Save the input as UTF-8"
    this.listener.refuse({ id: null, code: -32700, message: `Parse error: line ${this.number} ${problem}.` })
  }
}
