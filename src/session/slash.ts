// What a prompt that starts with a slash asks for.
import * as Effect from "effect/Effect"
import type { Command, Task, Work } from "./ports/backend.ts"
import { clipped, type Block } from "./model/content.ts"
import type { SessionContext } from "./context.ts"
import { isMark } from "./model/events.ts"

export type Intent = Work | { readonly type: "undo" } | { readonly type: "redo" }

const OWN = [
  { name: "compact", description: "Summarise the conversation to free up context" },
  { name: "undo", description: "Take back the last prompt and its file changes" },
  { name: "redo", description: "Bring back what /undo took back" },
] as const

/** A user's command of the same name wins over ours. */
export const allCommands = (served: readonly Command[]): Command[] => [
  ...served,
  ...OWN.filter((own) => !served.some(({ name }) => name === own.name)),
]

export function intentOf(blocks: readonly Block[], served: readonly Command[]): Intent {
  const [first, ...rest] = blocks
  const [, name, text = ""] = (first?.type === "text" && /^\s*\/(\S+)\s*([^]*)$/.exec(first.text)) || []
  const command = served.find((known) => known.name === name)
  if (command?.skill) return { type: "prompt", blocks, skill: command.skill }
  if (command) return { type: "command", name: command.name, blocks: [{ type: "text", text }, ...rest] }
  // Ours take no arguments, and "/undo the rename" must not roll files back.
  const own = text === "" ? OWN.find((known) => known.name === name) : undefined
  return own ? { type: own.name } : { type: "prompt", blocks }
}

/** Moves the point from which the history is set aside by one prompt, and says what it did. */
export function travel({ backend, ref }: SessionContext, way: "undo" | "redo"): Task<string> {
  return Effect.gen(function* () {
    const { events, undoneFrom } = yield* backend.read(ref)
    const delivered = new Set(events.map((event) => isMark(event) && event.type === "delivered" && event.id))
    const prompts = events.filter((event) => event.type === "said").filter(({ id }) => delivered.has(id))
    const undone = prompts.findIndex(({ id }) => id === undoneFrom)
    const kept = undone < 0 ? prompts.length : undone
    const prompt = prompts[way === "undo" ? kept - 1 : kept]
    if (!prompt) return `Nothing to ${way}.`
    yield* backend.revert(ref, way === "undo" ? prompt.id : prompts[kept + 1]?.id)
    const words = prompt.blocks.map((block) => (block.type === "text" ? block.text : "")).join(" ")
    const quoted = `“${clipped(words.replace(/\s+/g, " ").trim(), 80).replace(/[\\`*_[\]<>]/g, "\\$&")}”`
    return way === "undo"
      ? `Took back ${quoted} and what followed it. /redo brings it back.`
      : `Brought back ${quoted}.`
  })
}
