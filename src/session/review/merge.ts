// Two changes to one text, merged by line.
import { diffArrays } from "diff"

interface Replacement {
  readonly from: number
  to: number
  lines: string[]
}

/** Past this many changed lines a diff takes too long. */
const MAX_EDITS = 2000

const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? []

function replacements(base: string[], text: string): Replacement[] {
  const lines = linesOf(text)
  const parts = diffArrays(base, lines, { maxEditLength: MAX_EDITS })
  if (!parts) return [{ from: 0, to: base.length, lines }]
  const found: Replacement[] = []
  let at = 0
  for (const { added, removed, value } of parts) {
    const last = found.at(-1)
    const current =
      !added && !removed ? undefined : last?.to === at ? last : (found[found.length] = { from: at, to: at, lines: [] })
    if (!added) at += value.length
    if (current && added) current.lines = current.lines.concat(value)
    if (current) current.to = at
  }
  return found
}

/** Undefined where both change the same line, or add lines at the same place. */
export function merged(base: string, ours: string, theirs: string): string | undefined {
  if (theirs === base || theirs === ours) return ours
  const lines = linesOf(base)
  const all = [...replacements(lines, ours), ...replacements(lines, theirs)].sort(
    (a, b) => a.from - b.from || a.to - b.to,
  )
  let [text, at] = ["", 0]
  for (const [index, { from, to, lines: added }] of all.entries()) {
    const before = all[index - 1]
    if (from < at || (before?.from === from && before.to === to)) return undefined
    text += lines.slice(at, from).join("")
    if (text && !text.endsWith("\n") && added.length > 0) return undefined
    text += added.join("")
    at = to
  }
  return text + lines.slice(at).join("")
}
