// What an editor or a script can ask of a session.
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Block } from "../model/content.ts"
import type { Failure } from "../model/failure.ts"
import type { Spelling } from "../model/paths.ts"
import type { Command } from "./catalog.ts"
import type { Activity, Answer, Choices, Editor } from "./editor.ts"
import type { McpServer, ToolLimits } from "./mcp.ts"
import type { Info } from "./store.ts"

/** The session sends nothing more until the scope closes, so that no update overtakes a response. */
export type Held<A> = Effect.Effect<A, Failure, Scope.Scope>

export interface Budget {
  readonly timeout?: number
  readonly maxSteps?: number
  readonly maxCost?: number
}

export interface Choice {
  readonly option: string
  readonly value: unknown
}

/** What holds for all sessions of the process. */
export interface Options {
  readonly drainMs: number
  readonly keepRunning: boolean
  readonly review?: boolean
  /** What each new session starts with. */
  readonly defaults: readonly Choice[]
  readonly budget: Budget
  readonly denyTools: readonly string[]
  readonly maps: readonly Spelling[]
}

/** What the editor says each time that it opens a session. Paths are in its own spelling. */
export interface Setup {
  readonly cwd: string
  readonly directories: readonly string[]
  readonly servers: readonly McpServer[]
  readonly systemPrompt?: string
  readonly choices: readonly Choice[]
  readonly budget?: Budget
  readonly tools?: ToolLimits
}

/** What of the past is sent: nothing, all, or the last turn, which is then followed to its answer. */
export type Replay = "nothing" | "all" | "last turn"

export interface Opened {
  /** The name that the editor knows it by, and opencode's. */
  readonly name: string
  readonly id: string
  readonly choices: Choices
  readonly commands: readonly Command[]
}

export interface Prompt {
  readonly blocks: readonly Block[]
  readonly outputSchema?: unknown
  readonly budget?: Budget
  /** Prompts with the same key run once. */
  readonly key?: string
  /** It is answered once the agent has it, and its turn's answer comes as an update. */
  readonly early?: boolean
}

export interface Opening {
  readonly name: string
  readonly info: Info
  readonly setup: Setup
  readonly spellings: readonly Spelling[]
  readonly editor: Editor
  readonly replay: Replay
  /** It has just been made, and has no history to look at. */
  readonly created: boolean
}

export type Request =
  | ({ readonly type: "open" } & Opening)
  /** Replays one of the session's subagents. */
  | ({ readonly type: "show" } & Opening)
  | { readonly type: "prompt"; readonly name: string; readonly prompt: Prompt }
  | { readonly type: "steer"; readonly blocks: readonly Block[] }
  | { readonly type: "choose"; readonly choice: Choice; readonly announce: boolean }
  | { readonly type: "rename"; readonly title: string }
  | { readonly type: "rewind"; readonly name: string; readonly before: string }
  /** Stops one background shell or subagent, named by its call or its session. */
  | { readonly type: "stop one"; readonly id: string; readonly kind?: "shell" | "subagent" }
  /** These two wait for the answers to all prompts so far. */
  | { readonly type: "fork"; readonly before?: string }
  | { readonly type: "settle" }
  | { readonly type: "status" }
  /** `all` stops whatever runs, whoever started it. */
  | { readonly type: "close"; readonly all: boolean }

export interface Responses {
  readonly open: Opened
  readonly show: Opened
  readonly prompt: Answer | { readonly accepted: string }
  /** Whether it joined the running turn. */
  readonly steer: boolean
  readonly choose: Choices
  readonly rename: void
  readonly rewind: Answer
  readonly "stop one": void
  readonly fork: Info
  readonly settle: void
  readonly status: { readonly activity: Activity; readonly choices: Choices; readonly cwd: string }
  readonly close: void
}

export type RequestOf<Type extends Request["type"]> = Extract<Request, { type: Type }>
