// An HTTP relay on loopback between an agent and the lab's server, in which faults can be made.
import { once } from "node:events"
import { createServer, request as forward, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"

/** What happens to a request. `lose` lets the server act and cuts the connection in place of the answer. */
export type Fate = "cut" | "lose" | "hang" | "garble" | number

export interface FeedConnection {
  write(bytes: string | Buffer): void
  cut(): void
  /** From now on nothing arrives, and the connection stays open. */
  deafen(): void
}

const FEED = /^\/(api|global)\/event/

export class Relay {
  url = ""
  target: string
  /** How often a fault has been made. */
  fired = 0
  /** How many events a dead feed has swallowed. */
  unheard = 0
  readonly requests: string[] = []
  readonly feeds = new Set<FeedConnection>()
  /** Decides a request's fate from its method and path. */
  onRequest: (line: string, headers?: any) => Fate | undefined = () => undefined
  /** Gets each event with its blank line, and passes on what it likes. */
  onEvent: (event: string, feed: FeedConnection) => void = (event, feed) => feed.write(event)
  readonly #server = createServer({ requestTimeout: 0 }, (request, response) => this.#relay(request, response))

  private constructor(target: string) {
    this.target = target
  }

  static async to(target: string) {
    const relay = new Relay(target)
    await once(relay.#server.listen(0, "127.0.0.1"), "listening")
    relay.url = `http://127.0.0.1:${(relay.#server.address() as AddressInfo).port}`
    return relay
  }

  /** Gives the next requests that match this fate. */
  next(pattern: RegExp, fate: Fate, times = 1) {
    const others = this.onRequest
    this.onRequest = (line) => (pattern.test(line) && times-- > 0 ? fate : others(line))
  }

  /** Acts once, in place of passing on the first event that matches. */
  atEvent(pattern: RegExp, act: (feed: FeedConnection, event: string) => void) {
    const pass = this.onEvent
    let done = false
    this.onEvent = (event, feed) => {
      if (done || !pattern.test(event)) return pass(event, feed)
      done = true
      this.fired++
      act(feed, event)
    }
  }

  /** Cuts the feed and refuses new ones until the returned function is called. */
  dropFeed() {
    const others = this.onRequest
    let down = true
    this.onRequest = (line) => (down && FEED.test(line.split(" ")[1]) ? "cut" : others(line))
    for (const feed of this.feeds) feed.cut()
    if (this.feeds.size > 0) this.fired++
    return () => void (down = false)
  }

  /** Stops listening until the returned function is called. */
  goAway() {
    if (this.feeds.size > 0) this.fired++
    this.close()
    return () => once(this.#server.listen(Number(new URL(this.url).port), "127.0.0.1"), "listening")
  }

  connections(): Promise<number> {
    return new Promise((resolve) => this.#server.getConnections((_, count) => resolve(count)))
  }

  close() {
    this.#server.close()
    this.#server.closeAllConnections()
  }

  #relay(request: IncomingMessage, response: ServerResponse) {
    const { method, url = "", headers } = request
    const line = `${method} ${url.split("?")[0]}`
    this.requests.push(line)
    const fate = this.onRequest(line, headers)
    if (fate !== undefined) this.fired++
    if (fate === "cut") return void response.destroy()
    if (fate === "hang") return
    if (typeof fate === "number")
      return void response
        .writeHead(fate, { "content-type": "application/json" })
        .end('{"message":"Refused by the relay"}')

    const upstream = forward(
      this.target + url,
      { method, headers: { ...headers, connection: "close" }, agent: false },
      (answer) => {
        answer.on("error", () => response.destroy())
        if (fate === "lose") return void response.destroy()
        if (fate === "garble")
          return void response.writeHead(200, { "content-type": "application/json" }).end('{"data":[{"id":')
        const { connection: _, ...passed } = answer.headers
        response.writeHead(answer.statusCode!, passed)
        if (FEED.test(url) && answer.statusCode === 200) this.#relayFeed(answer, response)
        else answer.pipe(response)
      },
    )
    upstream.on("error", () => response.destroy())
    response.on("close", () => upstream.destroy())
    request.pipe(upstream)
  }

  #relayFeed(answer: IncomingMessage, response: ServerResponse) {
    let deaf = false
    const feed: FeedConnection = {
      write: (bytes) => void (deaf || response.destroyed || response.write(bytes)),
      // What was written before the cut still arrives.
      cut: () => void ((deaf = true), response.socket?.end()),
      deafen: () => void (deaf = true),
    }
    this.feeds.add(feed)
    response.on("close", () => this.feeds.delete(feed))
    let rest = ""
    answer.setEncoding("utf8").on("data", (chunk) => {
      const events = (rest + chunk).split("\n\n")
      rest = events.pop()!
      for (const event of events)
        if (deaf) this.unheard++
        else this.onEvent(`${event}\n\n`, feed)
    })
    answer.on("end", () => response.end())
  }
}
