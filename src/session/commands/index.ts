// What a prompt that starts with a slash asks for.
import type { Block } from "../model/content.ts"
import type { Selection } from "../model/events.ts"
import type { Command } from "../ports/catalog.ts"
import type { Input } from "../ports/work.ts"
import type { OwnCommand } from "./command.ts"
import { diff } from "./diff.ts"
import { IMPLEMENT, implement } from "./implement.ts"
import { login } from "./login.ts"
import { mcp } from "./mcp.ts"
import { redo } from "./redo.ts"
import { rename } from "./rename.ts"
import { rewind } from "./rewind.ts"
import { status } from "./status.ts"
import { stop } from "./stop.ts"
import { undo } from "./undo.ts"

export interface OwnIntent {
  readonly type: "own"
  readonly command: OwnCommand
  readonly text: string
}

/** `mode` is the agent that the session switches to first. */
export type Intent = (Input | OwnIntent) & { readonly mode?: string }

export const REWIND = rewind

const COMPACT = { name: "compact", description: "Summarise the conversation to free up context" }
const OWN = [undo, redo, rewind, status, diff, mcp, login, rename, stop, implement]

/** Editors end a command's name at the first space. */
const typed = (name: string): string => name.trim().replace(/\s+/g, "-")

/** A user's command of the same name wins over ours. */
export function allCommands(served: readonly Command[]): Command[] {
  const own = [COMPACT, ...OWN.map(({ name, description, hint }) => ({ name, description, hint }))]
  const all = new Map<string, Command>()
  const plainFirst = served.toSorted((a, b) => Number(a.name !== typed(a.name)) - Number(b.name !== typed(b.name)))
  for (const command of [...plainFirst, ...own])
    if (!all.has(typed(command.name))) all.set(typed(command.name), { ...command, name: typed(command.name) })
  return [...all.values()]
}

export function intentOf(blocks: readonly Block[], served: readonly Command[], selection: Selection = {}): Intent {
  const [first, ...rest] = blocks
  const line = first?.type === "text" ? first.text.trimStart() : ""
  const [, name] = /^\/(\S+)/.exec(line) ?? []
  if (name === undefined) return { type: "prompt", blocks }
  const spelled = served.filter(
    (known) => line.startsWith(`/${known.name}`) && !/\S/.test(line.charAt(known.name.length + 1)),
  )
  const command =
    spelled.toSorted((a, b) => b.name.length - a.name.length)[0] ?? served.find((known) => typed(known.name) === name)
  const text = line.slice(1 + (command && spelled.length > 0 ? command.name : name).length).trimStart()
  if (command?.skill) return { type: "prompt", blocks, skill: command.skill }
  if (command) return { type: "command", name: command.name, blocks: [{ type: "text", text }, ...rest] }
  if (name === COMPACT.name && text === "") return { type: "compact" }
  if (name === implement.name && selection.agent === IMPLEMENT.from)
    return {
      type: "prompt",
      blocks: [{ type: "text", text: `${IMPLEMENT.text} ${text}`.trim() }, ...rest],
      mode: IMPLEMENT.to,
    }
  // "/undo the rename" must not roll files back.
  const own = OWN.find((known) => known.name === name && (known.hint !== undefined || text === ""))
  return own ? { type: "own", command: own, text: text.trim() } : { type: "prompt", blocks }
}

export function isStop(blocks: readonly Block[], served: readonly Command[]): boolean {
  const intent = intentOf(blocks, served)
  return intent.type === "own" && intent.command === stop
}
