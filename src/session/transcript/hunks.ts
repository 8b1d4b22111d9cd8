import { parsePatch, structuredPatch, type StructuredPatchHunk } from "diff"

export type Hunk = StructuredPatchHunk

const CONTEXT = 3
/** Past this many changed lines a diff takes quadratic time, and says no more than "all of it changed". */
const MAX_EDITS = 2000

/** One side of a hunk as text. */
export function sideOf({ lines }: Hunk, side: "old" | "new"): string {
  const other = side === "old" ? "+" : "-"
  return lines
    .map((line, index) => {
      if (line[0] === other || line[0] === "\\") return ""
      return lines[index + 1]?.[0] === "\\" ? line.slice(1) : `${line.slice(1)}\n`
    })
    .join("")
}

function signed(sign: "+" | "-", text: string): { count: number; lines: string[] } {
  const lines = text.split("\n").map((line) => sign + line)
  if (lines.at(-1) === sign) return { count: lines.length - 1, lines: lines.slice(0, -1) }
  return { count: lines.length, lines: [...lines, "\\ No newline at end of file"] }
}

export function hunksBetween(before: string, after: string): Hunk[] {
  const options = { context: CONTEXT, maxEditLength: MAX_EDITS }
  const patch = before && after ? structuredPatch("", "", before, after, "", "", options) : undefined
  if (patch) return patch.hunks
  const [removed, added] = [signed("-", before), signed("+", after)]
  const lines = removed.lines.concat(added.lines)
  return [{ oldStart: 1, oldLines: removed.count, newStart: 1, newLines: added.count, lines }]
}

/** Undefined for what is no unified diff, such as a note on a binary file. */
export function hunksOf(patch: string): Hunk[] | undefined {
  try {
    return parsePatch(patch)[0]?.hunks
  } catch {
    return undefined
  }
}
