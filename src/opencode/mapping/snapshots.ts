import { hunksOf, sideOf } from "../../session/transcript/hunks.ts"
import { real, within } from "../../session/model/paths.ts"

/** A file's old text, from diffs that have all of the file as context and name it from the project's root. */
export function oldTextIn(
  diffs: readonly { file?: string; patch?: string }[],
  root: string,
  path: string,
): string | undefined {
  const names = [within(root, path), within(real(root), real(path))].map((name) => name?.replaceAll("\\", "/"))
  const patch = diffs.find(({ file }) => file !== undefined && names.includes(file))?.patch
  const [hunk, ...more] = hunksOf(patch ?? "") ?? []
  return hunk && hunk.oldStart <= 1 && more.length === 0 ? sideOf(hunk, "old") : undefined
}
