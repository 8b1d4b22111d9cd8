// The MCP servers that the editor gave one session.
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { McpServer, Task } from "./ports/backend.ts"
import { atMost, type SessionContext } from "./context.ts"

const WAIT_MS = 5000

export class McpServers {
  private readonly context: SessionContext
  private servers: readonly McpServer[] = []
  private readonly connecting = new Map<string, Fiber.Fiber<void>>()
  /** What a prompt has yet to wait for, or to tell the user. */
  private readonly untold = new Map<string, string | undefined>()

  constructor(context: SessionContext) {
    this.context = context
  }

  /** Starts these in place of the earlier ones, without waiting for them. */
  replace(servers: readonly McpServer[], agent: string | undefined): Task {
    return Effect.gen({ self: this }, function* () {
      const { backend, ref } = this.context
      yield* backend.isolate(
        ref,
        servers.map(({ name }) => name),
        agent,
      )
      if (JSON.stringify(servers) === JSON.stringify(this.servers)) return
      yield* this.stop()
      this.servers = servers
      for (const server of servers) this.start(server)
    })
  }

  /** Before a prompt: adds again what the server has forgotten, waits a little for the tools, and names what failed. */
  ready(): Task {
    if (this.servers.length === 0) return Effect.void
    return Effect.gen({ self: this }, function* () {
      const { backend, ref, editor } = this.context
      const settled = this.servers.filter(({ name }) => !this.connecting.has(name) && !this.untold.get(name))
      const known = yield* backend.knownServers(
        ref,
        settled.map(({ name }) => name),
      )
      for (const server of settled) if (!known.includes(server.name)) this.start(server)
      const awaited = [...this.connecting].flatMap(([name, fiber]) => (this.untold.has(name) ? [fiber] : []))
      yield* atMost(WAIT_MS, Fiber.awaitAll(awaited))
      for (const [name, problem = `it did not answer within ${WAIT_MS / 1000} s.`] of this.untold)
        editor.send({
          type: "notice",
          severity: "warning",
          text: `Going on without the MCP server "${name}", as ${problem}`,
        })
      this.untold.clear()
    })
  }

  stop(): Task {
    const { backend, ref } = this.context
    const { servers } = this
    this.servers = []
    this.untold.clear()
    for (const fiber of this.connecting.values()) fiber.interruptUnsafe()
    this.connecting.clear()
    return Effect.forEach(servers, ({ name }) => backend.removeServer(ref, name), {
      concurrency: "unbounded",
      discard: true,
    })
  }

  private start(server: McpServer): void {
    const { backend, ref, spawn } = this.context
    const { name } = server
    this.untold.set(name, undefined)
    const adding = Effect.match(backend.addServer(ref, server), {
      onSuccess: () => this.untold.delete(name),
      onFailure: ({ message }) => this.untold.has(name) && this.untold.set(name, `it failed (${message}).`),
    })
    this.connecting.set(name, spawn(Effect.map(adding, () => void this.connecting.delete(name))))
  }
}
