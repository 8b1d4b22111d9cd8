// HTTP over node:http, with agents of our own. The global fetch costs 30 ms and 8 MB to load, gives up on a
// response after five minutes, and may be sent through a proxy.
import http, { type IncomingMessage } from "node:http"
import { Failure, failure } from "../../session/model/failure.ts"
import type { Trace } from "../../session/model/secrets.ts"
import { refusalOf } from "./refusal.ts"

export interface Address {
  readonly url: string
  readonly username?: string
  readonly password?: string
  /** For a proxy before it. */
  readonly headers?: Readonly<Record<string, string>>
  /** To be called before a private server first hears of a folder. */
  readonly beforeFolder?: (cwd: string) => void
}

export interface Init {
  readonly method?: string
  readonly headers?: Readonly<Record<string, string>>
  readonly body?: unknown
  readonly signal?: Cancellation
}

/** As much of an `AbortSignal` as a request needs. A real one costs a tenth of a request's CPU. */
export interface Cancellation {
  aborted: boolean
  onabort: (() => void) | null
}

export interface Answered {
  readonly status: number
  readonly headers: IncomingMessage["headers"]
  readonly body: string
}

/** A server that wakes from a stall closes its idle connections before it reads what has come in on them. */
export const NEW_CONNECTION = { connection: "close" }

/** A connection is dropped before the server would drop it, so that no request races that. */
const FREE_SOCKET_MS = 3000
const NEVER_SENT = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"])
const BAD_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/

export class Http {
  address: Address
  readonly trace?: Trace
  private agents?: { readonly kept: http.Agent; readonly single: http.Agent }
  private closed?: Failure

  constructor(address: Address, trace?: Trace) {
    this.address = address
    this.trace = trace
  }

  /** Ends all requests, and fails them and every later one with this cause. */
  close(cause: Failure): void {
    this.closed = cause
    this.agents?.kept.destroy()
    this.agents?.single.destroy()
  }

  /** Rejects with a `Failure`, for an error status too. */
  async request(path: string, init?: Init): Promise<Answered> {
    const response = await this.open(path, init)
    const body = await this.textOf(response)
    this.trace?.("from opencode", { path, status: response.statusCode, body })
    return { status: response.statusCode ?? 0, headers: response.headers, body }
  }

  /** Resolves with the headers of a successful response. */
  async open(path: string, { method = "GET", headers, body, signal }: Init = {}): Promise<IncomingMessage> {
    const { url, username = "opencode", password } = this.address
    const transport = url.startsWith("https:") ? await import("node:https") : http
    if (this.closed) throw this.closed.with({ accepted: false })
    if (signal?.aborted) throw this.unreachable("aborted", false)
    this.agents ??= {
      kept: new transport.Agent({ keepAlive: true, timeout: FREE_SOCKET_MS }),
      single: new transport.Agent(),
    }
    this.trace?.("to opencode", { url, method, path, body })
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const options = {
        method,
        agent: headers?.connection === NEW_CONNECTION.connection ? this.agents?.single : this.agents?.kept,
        auth: password === undefined ? undefined : `${username}:${password}`,
        headers: { ...this.address.headers, ...headers },
      }
      // An error after the headers reaches whoever reads the body.
      const request = transport.request(url.replace(/\/$/, "") + path, options, resolve)
      request.on("error", (cause) => reject(this.broken(cause))).end(body)
      if (signal) signal.onabort = () => request.destroy()
    })
    const status = response.statusCode ?? 0
    if (status < 300) return response
    const refusal = refusalOf(status, await this.textOf(response), url, response.headers.location)
    this.trace?.("from opencode", { path, status, error: refusal.message })
    throw refusal
  }

  textOf(response: IncomingMessage): Promise<string> {
    return new Promise<string>((resolve, reject) => {
      let text = ""
      response.setEncoding("utf8").on("data", (chunk: string) => (text += chunk))
      response.on("end", () => resolve(text)).on("error", (cause) => reject(this.broken(cause)))
    })
  }

  unreachable(reason: string, sent = true): Failure {
    const text = `The opencode server at ${this.address.url} is out of reach (${reason}).`
    return (this.closed ?? failure("server.unreachable", text)).with({ accepted: sent ? "unknown" : false })
  }

  private broken({ code = "", message }: NodeJS.ErrnoException): Failure {
    const { url } = this.address
    if (BAD_CERTIFICATE.test(code)) {
      const text = `The certificate of ${url} is not trusted (${message}).`
      return failure(
        "server.certificate",
        `${text} If it comes from your own authority, name that in NODE_EXTRA_CA_CERTS.`,
        false,
      )
    }
    if (code === "EPROTO" || code.startsWith("ERR_SSL"))
      return failure(
        "server.certificate",
        `${url} does not speak TLS as expected. Check whether it is http:// or https://.`,
        false,
      )
    return this.unreachable(code || message, !NEVER_SENT.has(code))
  }
}
