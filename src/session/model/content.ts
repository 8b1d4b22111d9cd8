import type { Hunk } from "../transcript/hunks.ts"

/** A piece of a prompt or of a tool's result. */
export type Block =
  | { readonly type: "text"; readonly text: string }
  | { readonly type: "link"; readonly uri: string; readonly name: string }
  /** Text that the editor holds for a URI, saved or not. */
  | { readonly type: "excerpt"; readonly uri: string; readonly text: string }
  | { readonly type: "media"; readonly mime: string; readonly base64: string; readonly uri?: string }

export interface Change {
  readonly path: string
  readonly operation: "add" | "delete" | "modify" | "move"
  readonly oldPath?: string
  /** Missing where the old text is unknown. */
  readonly hunks?: readonly Hunk[]
  /** The whole new text, from a tool that writes files whole. */
  readonly written?: string
  /** The old side is the file as the turn found it, and other calls have changed it since. */
  readonly sinceTurnStart?: boolean
}

export interface Todo {
  readonly content: string
  readonly status: "pending" | "in_progress" | "completed" | "cancelled"
  readonly priority: "high" | "medium" | "low"
}

/** A `pending` call's input is still being written. */
export type CallStatus = "pending" | "running" | "completed" | "failed" | "cancelled"

export const isOver = (status: CallStatus): boolean => status !== "pending" && status !== "running"

/** A tool call as a person should see it. */
export interface Call {
  readonly id: string
  readonly name: string
  readonly title: string
  readonly kind: "read" | "edit" | "delete" | "move" | "search" | "execute" | "think" | "fetch" | "other"
  readonly status: CallStatus
  readonly input?: Fields
  readonly locations?: readonly { readonly path: string; readonly line?: number }[]
  readonly changes?: readonly Change[]
  readonly result?: readonly Block[]
  readonly error?: string
  readonly command?: { readonly line: string; readonly cwd: string; readonly exit?: number; readonly shell?: string }
  /** Its command or subagent runs on after it has returned to the model. */
  readonly background?: boolean
  /** When it ended, on the server's clock. */
  readonly endedAt?: number
  readonly plan?: readonly Todo[]
  /** The task that it hands to a subagent. */
  readonly task?: string
}

export type Fields = Readonly<Record<string, unknown>>

export interface Tokens {
  readonly input: number
  readonly output: number
  readonly reasoning: number
  readonly cache: { readonly read: number; readonly write: number }
}

export const NO_TOKENS: Tokens = { input: 0, output: 0, reasoning: 0, cache: { read: 0, write: 0 } }

export const addTokens = (a: Tokens, b: Tokens): Tokens => ({
  input: a.input + b.input,
  output: a.output + b.output,
  reasoning: a.reasoning + b.reasoning,
  cache: { read: a.cache.read + b.cache.read, write: a.cache.write + b.cache.write },
})

export const totalTokens = ({ input, output, reasoning, cache }: Tokens): number =>
  input + output + reasoning + cache.read + cache.write

/** A Markdown fence that no run of backticks in the text can close. */
export function fenced(text: string, language = ""): string {
  let longest = 2
  for (const [run] of text.matchAll(/`{3,}/g)) longest = Math.max(longest, run.length)
  const fence = "`".repeat(longest + 1)
  return `${fence}${language}\n${text.endsWith("\n") ? text : `${text}\n`}${fence}`
}

export function clipped(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, limit).replace(/[\ud800-\udbff]$/, "")}…` : text
}

/** Text that Markdown leaves as it is. An underscore inside a word, as in most names, needs no escape. */
export const escaped = (text: string): string =>
  text.replace(/[\\`*[\]<~]|&(?=#?\w+;)|(?<![\p{L}\p{N}_])_+|_+(?![\p{L}\p{N}_])|^[#>+-]/gmu, (marks) =>
    marks.replace(/./g, "\\$&"),
  )

/** A Markdown code span that no backtick in the text can close. */
export function quoted(text: string): string {
  const line = text.replace(/[\r\n]+/g, " ")
  const ticks = "`".repeat(1 + Math.max(0, ...(line.match(/`+/g) ?? []).map((run) => run.length)))
  return ticks.length > 1 ? `${ticks} ${line} ${ticks}` : `\`${line}\``
}

export const textOf = (blocks: readonly Block[] = []): string =>
  blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n")

/** How deep a JSON value is nested, counted up to one more than the limit. */
export function depthOf(value: unknown, limit: number): number {
  let depth = 0
  for (let level = [value]; depth <= limit; depth++) {
    const nested = level.filter((item) => typeof item === "object" && item !== null)
    if (nested.length === 0) break
    level = nested.flatMap(Object.values)
  }
  return depth
}
