// As much of opencode 2's plugin interface as ours uses.
import type { Fields } from "../../session/model/content.ts"

export interface ToolCall {
  readonly sessionID: string
  readonly agent: string
  readonly messageID: string
  readonly id: string
  readonly signal?: AbortSignal
}

export interface Result {
  readonly content?: string | readonly Fields[]
  readonly metadata?: Fields
}

export interface Tool {
  execute(this: void, input: Fields, call: ToolCall): Promise<Result>
}

export interface Tools {
  get(name: string): Tool | undefined
  add(tool: Tool & Fields): void
  update(name: string, change: (tool: Tool) => void): void
}

export interface Context {
  readonly location: { readonly directory: string }
  /** `alone` means that the user has set no OPENCODE_CONFIG_CONTENT. */
  readonly options: { readonly alone?: boolean }
  readonly tool: { transform(change: (tools: Tools) => void): Promise<unknown> }
  readonly permission: { assert?(ask: Fields): Promise<void> }
  readonly rpc: {
    register(
      definition: Fields,
      handlers: Record<string, (input: never) => Promise<unknown>>,
    ): Promise<{ events: { emit(name: string, data: object): Promise<void> } }>
  }
}
