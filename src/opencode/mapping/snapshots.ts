import { absolute } from "../../session/model/paths.ts"
import type { Snapshot } from "../../session/ports/store.ts"
import { hunksOf, sideOf } from "../../session/transcript/hunks.ts"

/** From diffs that have all of each file as context, and name it from the project's root. */
export function snapshotsIn(
  diffs: readonly { file?: string; patch?: string; status?: string }[],
  root: string,
): Snapshot[] {
  return diffs.flatMap(({ file, patch = "", status }): Snapshot[] => {
    if (file === undefined) return []
    const path = absolute(root, file)
    const [hunk, ...more] = hunksOf(patch) ?? []
    // A byte that is not UTF-8 has been lost on the way.
    if (!hunk || hunk.oldStart > 1 || more.length > 0 || patch.includes("\ufffd")) return [{ path }]
    const [before, after] = [
      status === "added" ? null : sideOf(hunk, "old"),
      status === "deleted" ? null : sideOf(hunk, "new"),
    ]
    return [{ path, sides: { before, after } }]
  })
}
