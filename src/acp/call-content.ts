// What a tool call shows. Results are for the model and can be huge, so everything here has a bound, in bytes of JSON.
import { clipped, fenced, type Block, type Call, type Change } from "../session/model/content.ts"
import type { Hunk } from "../session/transcript/hunks.ts"
import type { CallFields, Content, Dialect } from "./dialect.ts"
import { withoutColours } from "./markdown.ts"
import { contentOf } from "./requests.ts"

const RESULT_BYTES = 64 * 1024
const INPUT_CHARS = 4096
const DIFF_BYTES = 4 * 1024 * 1024
const LOCATIONS = 20
/** What stands around a text or a hunk in a frame. */
const WRAPPING = 200

export const bytesOf = (value: unknown): number => Buffer.byteLength(JSON.stringify(value) ?? "")

/** The start of a text, or its end, with an ellipsis where it was cut. */
export function fitted(text: string, bytes: number, side: "start" | "end" = "start"): string {
  let kept = text
  for (let length = Math.min(text.length, Math.max(0, bytes)); length * 6 > bytes || length < text.length;) {
    kept =
      side === "start" ? clipped(text, length) : length < text.length ? `…${text.slice(text.length - length)}` : text
    const size = bytesOf(kept)
    if (size <= bytes || length === 0) break
    length = Math.floor((length * Math.max(0, bytes)) / size) - Number(length * bytes === size * length)
  }
  return kept
}

export const words = (text: string): Content<never> => ({ type: "content", content: { type: "text", text } })

export function fieldsOf({ id, title, kind, locations }: Call): CallFields<never> {
  return { toolCallId: id, title, kind, locations: locations?.length ? locations.slice(0, LOCATIONS) : undefined }
}

/** A written file is shown as a diff, and need not travel twice. */
export function rawInputOf({ input }: Call, bytes: number): unknown {
  if (!input) return undefined
  const entries = Object.entries(input).map(
    ([key, value]) =>
      [key, typeof value === "string" && key !== "command" ? clipped(value, INPUT_CHARS) : value] as const,
  )
  if (bytesOf(entries) <= bytes) return Object.fromEntries(entries)
  const kept = entries.slice(0, LOCATIONS)
  const share = bytes / kept.length - WRAPPING
  const shorten = (value: unknown): unknown =>
    bytesOf(value) <= share ? value : fitted(typeof value === "string" ? value : JSON.stringify(value), share)
  return Object.fromEntries(kept.map(([key, value]) => [clipped(key, 40), shorten(value)]))
}

/** Diffs come first, where some clients look for them. */
export function diffsOf<Diff>(changes: readonly Change[], dialect: Dialect<Diff>, bytes: number): Content<Diff>[] {
  const notes: string[] = []
  const noteBytes = Math.min(bytes / 8, RESULT_BYTES)
  let room = Math.min(bytes - noteBytes, DIFF_BYTES)
  const diffs = changes.flatMap((change) => {
    const { path, hunks, operation, oldPath, sinceTurnStart } = change
    if (oldPath) notes.push(`Moved from ${oldPath} to ${path}.`)
    if (operation === "delete") notes.push(`Deleted ${path}.`)
    if (sinceTurnStart) notes.push(`The diff of ${path} includes this turn's earlier changes to it.`)
    if (!hunks && operation === "modify")
      notes.push(`Overwrote ${path}. Its earlier text is not known, so there is no diff.`)
    if (!hunks) return []
    const whole = dialect.diff(change)
    const start = bytesOf(whole) <= room ? undefined : startOf(hunks, room, 6 * bytesOf(path) + WRAPPING)
    if (start)
      notes.push(`The diff of ${path} is too large to show${start.length > 0 ? " whole. This is its start" : ""}.`)
    const shown = !start ? whole : start.length > 0 ? dialect.diff({ ...change, hunks: start }) : []
    room -= bytesOf(shown)
    return shown
  })
  return notes.length > 0 ? [...diffs, words(fenced(fitted(notes.join("\n"), noteBytes - WRAPPING)))] : diffs
}

/** As many hunks as fit, and of the next as much of each side as does. */
function startOf(hunks: readonly Hunk[], bytes: number, overhead: number): Hunk[] {
  const kept: Hunk[] = []
  for (const hunk of hunks) {
    // An unchanged line stands on both sides.
    const sizeOf = (line: string): number => bytesOf(line) * (line[0] === " " ? 2 : 1)
    const size = hunk.lines.reduce((sum, line) => sum + sizeOf(line), overhead)
    if (size <= bytes) {
      kept.push(hunk)
      bytes -= size
      continue
    }
    const room = { "-": (bytes - overhead) / 2, "+": (bytes - overhead) / 2 }
    const lines = hunk.lines.filter((line) =>
      (line[0] === "+" ? ["+"] : line[0] === "-" ? ["-"] : ["+", "-"])
        .map((side) => (room[side as "+"] -= bytesOf(line)) >= 0)
        .every(Boolean),
    )
    const count = (other: string): number => lines.filter((line) => line[0] !== other && line[0] !== "\\").length
    return lines.length > 0 ? [...kept, { ...hunk, lines, oldLines: count("+"), newLines: count("-") }] : kept
  }
  return kept
}

export function resultOf({ result = [], task, error }: Call, bytes: number): Content<never>[] {
  let room = bytes
  const text = (given: string, markdown = false): Content<never>[] => {
    const kept = fitted(withoutColours(given), Math.min(room / 2, RESULT_BYTES) - WRAPPING)
    if (!given.trim() || room < 2 * WRAPPING) return []
    const content = words(markdown ? kept : fenced(kept))
    room -= bytesOf(content)
    return [content]
  }
  const failure = text(error ?? "")
  const shown = (block: Block): Content<never>[] => {
    // Only a subagent's answer is meant as Markdown.
    if (block.type === "text") return text(block.text, task !== undefined)
    const content = { type: "content", content: contentOf(block) } as const
    const size = block.type === "media" ? block.base64.length + WRAPPING : bytesOf(content)
    if (size > room) return text(`The ${block.type === "media" ? block.mime : ""} file is too large to show.`, true)
    room -= size
    return [content]
  }
  return [...result.flatMap(shown), ...failure]
}
