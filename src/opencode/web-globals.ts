// The build puts these in place of the globals, whose first use would load all of undici. See http.ts.
import { Http, ORIGIN } from "./connection/http.ts"

export { Headers } from "headers-polyfill"

/** For the service lookup of `@opencode/client`, which takes no fetch of its own. */
export function fetch(url: URL | string, init?: RequestInit): Promise<Response> {
  const { origin, pathname, search } = new URL(url)
  return new Http({ url: origin }).fetch(new URL(ORIGIN + pathname + search), init)
}

/** The 1.x client only carries its arguments to our fetch in one of these. */
export class Request {
  readonly url: string
  readonly method?: string
  readonly headers?: HeadersInit
  readonly body?: unknown
  readonly signal?: AbortSignal | null

  constructor(url: URL | string, { method, headers, body, signal }: RequestInit = {}) {
    this.url = String(url)
    this.method = method
    this.headers = headers
    this.body = body
    this.signal = signal
  }
}
