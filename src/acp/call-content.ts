// What a tool call shows. Results are for the model and can be huge, so everything here has a bound.
import { clipped, fenced, type Block, type Call, type Change } from "../session/model/content.ts"
import type { CallFields, Content, Dialect } from "./dialect.ts"
import { contentOf } from "./requests.ts"

const RESULT_CHARS = 64 * 1024
const INPUT_CHARS = 4096
const DIFF_CHARS = 4 * 1024 * 1024
const MEDIA_CHARS = 16 * 1024 * 1024

export const words = (text: string): Content<never> => ({ type: "content", content: { type: "text", text } })

export function fieldsOf({ id, title, kind, locations }: Call): CallFields<never> {
  return { toolCallId: id, title, kind, locations: locations?.length ? [...locations] : undefined }
}

/** A written file is shown as a diff, and need not travel twice. */
export function rawInputOf({ input }: Call): unknown {
  const shorten = ([key, value]: [string, unknown]): [string, unknown] => [
    key,
    typeof value === "string" && key !== "command" ? clipped(value, INPUT_CHARS) : value,
  ]
  return input && Object.fromEntries(Object.entries(input).map(shorten))
}

/** Diffs come first, where some clients look for them. */
export function diffsOf<Diff>(changes: readonly Change[], dialect: Dialect<Diff>): Content<Diff>[] {
  const notes: string[] = []
  let room = DIFF_CHARS
  const diffs = changes.flatMap((change) => {
    const { path, hunks, operation, oldPath, sinceTurnStart } = change
    const size = hunks?.reduce((sum, { lines }) => lines.reduce((chars, line) => chars + line.length + 1, sum), 0) ?? 0
    if (oldPath) notes.push(`Moved from ${oldPath} to ${path}.`)
    if (operation === "delete") notes.push(`Deleted ${path}.`)
    if (sinceTurnStart) notes.push(`The diff of ${path} includes this turn's earlier changes to it.`)
    if (!hunks && operation === "modify")
      notes.push(`Overwrote ${path}. Its earlier text is not known, so there is no diff.`)
    if (size > room) notes.push(`The diff of ${path} is too large to show.`)
    if (!hunks || size > room) return []
    room -= size
    return dialect.diff(change)
  })
  return notes.length > 0 ? [...diffs, words(fenced(notes.join("\n")))] : diffs
}

export function resultOf({ result = [], delegates, error }: Call): Content<never>[] {
  let room = MEDIA_CHARS
  const shown = (block: Block): Content<never>[] => {
    if (block.type === "media" && (room -= block.base64.length) < 0)
      return [words(`The ${block.mime} file is too large to show.`)]
    if (block.type !== "text") return [{ type: "content", content: contentOf(block) }]
    const text = clipped(block.text, RESULT_CHARS)
    // Only a subagent's answer is meant as Markdown.
    return text.trim() ? [words(delegates ? text : fenced(text))] : []
  }
  return [...result.flatMap(shown), ...(error ? [words(fenced(clipped(error, RESULT_CHARS)))] : [])]
}
