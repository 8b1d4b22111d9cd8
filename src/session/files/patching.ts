// Applies a call's hunks to a file's text, forwards or backwards.
import { applyPatch, reversePatch, type StructuredPatch } from "diff"
import type { Hunk } from "../transcript/hunks.ts"

const BOM = "\ufeff"

/** Undefined where the text does not fit them. */
export function patched(text: string, hunks: readonly Hunk[], way: "back" | "forth"): string | undefined {
  const mark = text.startsWith(BOM) ? BOM : ""
  const body = text.slice(mark.length)
  const names = { oldFileName: "", newFileName: "", oldHeader: undefined, newHeader: undefined }
  const forth: StructuredPatch = { ...names, hunks: [...hunks] }
  const patch = way === "back" ? reversePatch(forth) : forth
  const indent = indentOf(body, patch.hunks)
  const indented = patch.hunks.map((hunk) => ({
    ...hunk,
    lines: hunk.lines.map((line) =>
      line[0] === "\\" || !line.slice(1).trim() ? line : line[0] + indent + line.slice(1),
    ),
  }))
  const compareLine = (_: number, line = "", __: string, wanted: string): boolean =>
    line === wanted || (indent !== "" && line.trim() + wanted.trim() === "")
  const result = applyPatch(body, { ...patch, hunks: indented }, { compareLine })
  return result === false ? undefined : mark + result
}

/** opencode 1 takes the indent that all of a diff's lines share out of them. */
function indentOf(text: string, [hunk]: readonly Hunk[]): string {
  const known = hunk?.lines.filter((line) => line[0] === " " || line[0] === "-") ?? []
  const index = known.findIndex((line) => line.slice(1).trim())
  if (!hunk || index < 0) return ""
  const actual = text.split("\n", hunk.oldStart + index).at(-1) ?? ""
  const [has, given] = [actual, known[index]?.slice(1) ?? ""].map((line) => /^[ \t]*/.exec(line)?.[0] ?? "")
  const same = actual.trim() === known[index]?.slice(1).trim()
  return same ? (has ?? "").slice(0, Math.max(0, (has ?? "").length - (given ?? "").length)) : ""
}
