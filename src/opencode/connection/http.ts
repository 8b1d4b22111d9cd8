// HTTP over node:http, with an agent of our own. The global fetch costs 30 ms and 8 MB to load, gives up on a
// response after five minutes, and may be sent through a proxy.
import { once } from "node:events"
import http, { type IncomingMessage } from "node:http"
import { clipped } from "../../session/model/content.ts"
import { Failure, failure } from "../../session/model/failure.ts"
import type { Trace } from "../../session/model/secrets.ts"

export interface Address {
  readonly url: string
  readonly username?: string
  readonly password?: string
}

interface Init {
  readonly method?: string
  readonly headers?: HeadersInit
  readonly body?: unknown
  readonly signal?: AbortSignal | null
}

/** The clients are given this origin, since a server's address can change when it restarts. */
export const ORIGIN = "http://opencode"

/** A connection is dropped before the server would drop it, so that no request races that. */
const FREE_SOCKET_MS = 3000
const NEVER_SENT = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"])

export class Http {
  address: Address
  readonly trace?: Trace
  private agent?: http.Agent
  private closed?: Failure

  constructor(address: Address, trace?: Trace) {
    this.address = address
    this.trace = trace
  }

  /** Ends all requests, and fails them and every later one with this cause. */
  close(cause: Failure): void {
    this.closed = cause
    this.agent?.destroy()
  }

  /** As much of `fetch` as the opencode clients use. It rejects with a `Failure` for an error status too. */
  readonly fetch = (async (input: URL | (Init & { url: string }), init: Init = {}) => {
    const path = ("url" in input ? input.url : input.href).slice(ORIGIN.length)
    const response = await this.open(path, "url" in input ? input : init)
    const body = await this.textOf(response)
    this.trace?.("from opencode", { path, status: response.statusCode, body })
    return lightResponse(response, body)
  }) as typeof fetch

  /** Resolves with the headers of a successful response. */
  async open(path: string, { method = "GET", headers, body, signal }: Init = {}): Promise<IncomingMessage> {
    const { url, username = "opencode", password } = this.address
    const transport = url.startsWith("https:") ? await import("node:https") : http
    if (this.closed) throw this.closed.with({ accepted: false })
    this.agent ??= new transport.Agent({ keepAlive: true, timeout: FREE_SOCKET_MS })
    this.trace?.("to opencode", { url, method, path, body })
    const request = transport.request(url.replace(/\/$/, "") + path, {
      method,
      agent: this.agent,
      auth: password === undefined ? undefined : `${username}:${password}`,
      headers: headers && Object.fromEntries(new Headers(headers)),
      signal: signal ?? undefined,
    })
    // An error after the headers reaches whoever reads the body.
    request.on("error", () => {}).end(body)
    const [response] = (await once(request, "response").catch((cause) => this.broken(cause))) as [IncomingMessage]
    const status = response.statusCode ?? 0
    if (status < 300) return response
    const refusal = refusalOf(status, await this.textOf(response), url)
    this.trace?.("from opencode", { path, status, error: refusal.message })
    throw refusal
  }

  textOf(response: IncomingMessage): Promise<string> {
    const whole = new Promise<string>((resolve, reject) => {
      let text = ""
      response.setEncoding("utf8").on("data", (chunk: string) => (text += chunk))
      response.on("end", () => resolve(text)).on("error", reject)
    })
    return whole.catch((cause) => this.broken(cause))
  }

  unreachable(reason: string, sent = true): Failure {
    const text = `The opencode server at ${this.address.url} is out of reach (${reason}).`
    return (this.closed ?? failure("server.unreachable", text)).with({ accepted: sent ? "unknown" : false })
  }

  private broken({ code, message }: NodeJS.ErrnoException): never {
    throw this.unreachable(code ?? message, !NEVER_SENT.has(code ?? ""))
  }
}

function lightResponse({ statusCode, headers }: IncomingMessage, body: string): Partial<Response> {
  return {
    ok: true,
    status: statusCode,
    headers: { get: (name) => String(headers[name.toLowerCase()] ?? "") || null } as Headers,
    text: async () => body,
    json: async () => JSON.parse(body) as unknown,
  }
}

function refusalOf(status: number, body: string, url: string): Failure {
  const { _tag, message, data } = errorIn(body)
  const said = firstLine(message ?? data?.message ?? `HTTP status ${status}`)
  const as = (errorName: string, text: string): Failure =>
    new Failure({ errorName, message: text, status, accepted: status < 500 ? false : "unknown" })
  if (status === 401)
    return as(
      "server.password",
      `The opencode server at ${url} refused the password. Set OPENCODE_PASSWORD to its password.`,
    )
  if (_tag === "SessionNotFoundError" || /^session not found/i.test(said)) return as("session.not-found", said)
  if (status >= 502 && status <= 504)
    return as("server.unreachable", `The opencode server at ${url} is out of reach (${said}).`)
  return as("server.error", `opencode answered: ${said}`)
}

function errorIn(body: string): { _tag?: string; message?: string; data?: { message?: string } } {
  try {
    return JSON.parse(body) ?? {}
  } catch {
    return {}
  }
}

/** Later lines are stack frames, or the values of a failed query. */
export const firstLine = (text: unknown): string => clipped(String(text).trim().split("\n", 1)[0] ?? "", 500)
