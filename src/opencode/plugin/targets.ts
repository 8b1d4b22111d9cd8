// The files that a call reads or edits.
import { isUtf8 } from "node:buffer"
import { homedir } from "node:os"
import { resolve } from "node:path"
import { bytesOf, notUtf8 } from "../../session/files/disk.ts"
import type { Fields } from "../../session/model/content.ts"

export interface Target {
  readonly path: string
  readonly use: "read" | "edit" | "write" | "move"
}

const PATCHED = /^\*\*\* (Add|Update) File: *(.+?)\s*$(\s*^\*\*\* Move to:)?/gm

export function targetsOf(tool: string, { path, filePath = path, patchText }: Fields, cwd: string): Target[] {
  const placed = (name: string): string => resolve(cwd, name.replace(/^~(?=[\\/])/, homedir))
  if (tool === "read" || tool === "edit" || tool === "write") return [{ path: placed(String(filePath)), use: tool }]
  if (tool !== "patch" && tool !== "apply_patch") return []
  return [...String(patchText).matchAll(PATCHED)].map(([, verb, name = "", moved]) => ({
    path: placed(name),
    use: moved ? "move" : verb === "Add" ? "write" : "edit",
  }))
}

/** opencode would write U+FFFD for each byte that it cannot decode. */
export function refuseGarbling(targets: readonly Target[]): void {
  for (const { path, use } of targets) {
    const bytes = use === "edit" || use === "move" ? bytesOf(path) : undefined
    if (bytes && !isUtf8(bytes)) throw new Error(notUtf8(path))
  }
}
