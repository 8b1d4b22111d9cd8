import type { Task } from "./backend.ts"
import type { Ref } from "./store.ts"

export type McpServer = { readonly name: string } & (
  | { readonly type: "local"; readonly command: string[]; readonly environment: Record<string, string> }
  | { readonly type: "remote"; readonly url: string; readonly headers: Record<string, string> }
)

export interface McpStatus {
  /** As the editor or the user's configuration names it. */
  readonly name: string
  readonly fromEditor: boolean
  readonly status: "connected" | "pending" | "disabled" | "failed" | "needs login"
  readonly error?: string
  /** The id under which it can be logged in to. */
  readonly login?: string
}

/** Which tools a session must not use. Names are opencode 2's. */
export interface ToolLimits {
  readonly deny: readonly string[]
  /** All but these are denied. */
  readonly only?: readonly string[]
}

export interface Mcp {
  /** Hides other sessions' MCP servers from this one, and denies it these tools. */
  isolate(session: Ref, names: readonly string[], agent: string | undefined, tools: ToolLimits): Task
  /** The servers that this session can use, in whatever state. */
  servers(session: Ref): Task<readonly McpStatus[]>
  /** Returns when its tools are ready. */
  addServer(session: Ref, server: McpServer): Task
  removeServer(session: Ref, name: string): Task
  reconnectServer(session: Ref, server: McpStatus): Task
}
