// The MCP servers that the editor gave one session, and those of the user's configuration.
import * as Effect from "effect/Effect"
import { redactMcp } from "./model/secrets.ts"
import type { Backend } from "./ports/backend.ts"
import type { Ref } from "./ports/store.ts"
import type { McpServer, McpStatus } from "./ports/mcp.ts"
import { abort, ensure, start, timer, warn, type Job, type State } from "./state.ts"

const WAIT_MS = 5000
const POLL_MS = 100

export interface McpEntry {
  readonly server: McpServer
  status: "due" | "connecting" | "connected" | "failed"
  problem?: string
  /** No prompt has waited for it yet, or told the user that it failed. */
  fresh: boolean
}

const SILENT = `it did not answer within ${WAIT_MS / 1000} s.`

const without = (name: string, problem: string): string =>
  `Going on without the MCP server "${name}", as ${redactMcp(problem)}`

const keyOf = ({ name }: McpServer): string => `mcp ${name}`

/** Starts these in place of the earlier ones, without waiting for them. */
export function replaceServers(state: State, servers: readonly McpServer[]): void {
  const before = state.mcp.map(({ server }) => server)
  if (JSON.stringify(servers) === JSON.stringify(before)) return
  abort(state, ...before.map(keyOf))
  state.mcp = servers.map((server) => ({ server, status: "due", fresh: true }))
  if (before.length > 0 && state.backend) start(state, "remove mcp", remove, before)
  else addDue(state)
}

const remove: Job<readonly McpServer[]> = {
  run: ({ backend, ref }, servers) =>
    Effect.forEach(servers, ({ name }) => backend.removeServer(ref, name), { concurrency: "unbounded", discard: true }),
  done: addDue,
  failed: addDue,
}

function addDue(state: State): void {
  for (const entry of state.mcp) {
    if (entry.status !== "due" || !state.backend) continue
    entry.status = "connecting"
    start(state, keyOf(entry.server), add, entry)
  }
}

const add: Job<McpEntry> = {
  run: ({ backend, ref }, { server }) => backend.addServer(ref, server),
  done: (_, __, entry) => void Object.assign(entry, { status: "connected", problem: undefined, fresh: false }),
  failed: (_, { message }, entry) =>
    void Object.assign(entry, { status: "failed", problem: `it failed (${message}).` }),
}

/** Adds again what the server has forgotten, as it does when it restarts or the session moves. */
export function restoreServers(state: State, known: readonly McpStatus[]): void {
  for (const entry of state.mcp) {
    const has = known.some(
      ({ name, fromEditor, status }) => fromEditor && name === entry.server.name && status !== "disabled",
    )
    if (has || entry.status === "connecting" || (entry.status === "failed" && entry.fresh)) continue
    Object.assign(entry, { status: "due", problem: undefined, fresh: true })
  }
  if (!state.jobs.has("remove mcp")) addDue(state)
}

/** Before a prompt: waits a little for the tools, and names what failed. */
export function serversReady(state: State): boolean {
  const awaited = state.mcp.some(({ status, fresh }) => fresh && status !== "failed")
  if (awaited) ensure(state, "wait for mcp", giveUp, WAIT_MS)
  else nameMissing(state)
  return !awaited
}

function nameMissing(state: State): void {
  abort(state, "wait for mcp")
  for (const entry of state.mcp) {
    const { server, fresh, problem = SILENT } = entry
    if (fresh) warn(state, without(server.name, problem))
    entry.fresh = false
  }
}

const giveUp = timer((state) => void (state.queue.length > 0 && nameMissing(state)))

/** Waits a little for the configured servers, and names those that have no tools to offer. */
export const configuredProblems = Effect.fnUntraced(function* (
  backend: Backend,
  ref: Ref,
  names: readonly string[],
): Effect.fn.Return<string[]> {
  // opencode 1 tells nothing of any server while one hangs.
  let known: readonly Pick<McpStatus, "name" | "status" | "error">[] = names.map((name) => ({
    name,
    status: "pending",
  }))
  const look = Effect.gen(function* () {
    while (known.some(({ status }) => status === "pending")) {
      known = (yield* backend.servers(ref)).filter(({ fromEditor }) => !fromEditor)
      if (known.some(({ status }) => status === "pending")) yield* Effect.sleep(POLL_MS)
    }
  })
  if (names.length > 0) yield* Effect.ignore(Effect.timeout(look, WAIT_MS))
  return known.flatMap(({ name, status, error }) => {
    if (status === "needs login") return without(name, `it needs a login. Use /mcp login ${name}.`)
    return status === "pending"
      ? without(name, SILENT)
      : status === "failed"
        ? without(name, `it failed (${error}).`)
        : []
  })
})
