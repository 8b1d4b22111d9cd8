// One connection to the event feed, read at full speed until it breaks.
import type { IncomingMessage } from "node:http"
import { createParser } from "eventsource-parser"
import type { Cancellation, Http } from "./http.ts"

export interface FeedOptions {
  readonly path: string
  readonly heartbeatMs: number
  opened(this: void): void
  event(this: void, data: string): void
}

/** Submitting always makes events, so this much silence after it means that the feed is dead. */
const EXPECTED_MS = 3000
const CONNECT_MS = 5000
const HEARTBEAT_SLACK_MS = 2000

export class Feed {
  private readonly http: Http
  private readonly options: FeedOptions
  private response?: IncomingMessage
  private expecting = false

  constructor(http: Http, options: FeedOptions) {
    this.http = http
    this.options = options
  }

  expectEvents(): void {
    if (!this.expecting) this.response?.socket?.setTimeout(EXPECTED_MS)
    this.expecting = true
  }

  /** Only ever rejects. */
  async read(signal: Cancellation): Promise<never> {
    const { path, heartbeatMs, opened, event } = this.options
    const deadline = setTimeout(() => signal.onabort?.(), CONNECT_MS)
    const response = await this.http.open(path, { signal }).finally(() => clearTimeout(deadline))
    let first = true
    const parser = createParser({
      onEvent({ data }) {
        // The first event is the server's greeting.
        if (first) opened()
        else event(data)
        first = false
      },
    })
    this.response = response
    this.expecting = false
    this.expectEvents()
    return new Promise((_, reject) => {
      const broken = (reason: string): void => {
        this.response = undefined
        reject(this.http.unreachable(reason))
        response.destroy()
      }
      response.setEncoding("utf8").on("data", (chunk: string) => {
        if (this.expecting) response.socket?.setTimeout(2 * heartbeatMs + HEARTBEAT_SLACK_MS)
        this.expecting = false
        parser.feed(chunk)
      })
      response.on("timeout", () => broken("its event feed went silent"))
      response.on("error", () => {}).on("close", () => this.response === response && broken("its event feed closed"))
    })
  }
}
