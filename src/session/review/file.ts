// A file on disk, if it is one whose edits the editor can take.
import { statSync } from "node:fs"
import { dirname, join, relative, sep } from "node:path"
import ignore from "ignore"
import { bytesOf, textIn } from "../files/disk.ts"
import type { OnDisk } from "./decide.ts"

/** What the editor takes off when it reads a file, and puts back when it saves. */
export interface Form {
  readonly bom: boolean
  readonly crlf: boolean
}

export type File = OnDisk & Form

const MAX_BYTES = 4 * 1024 * 1024
/** Zed does not watch these, so their buffers go stale, and a Reject would save that. */
const UNWATCHED = /[\\/](\.(git|svn|hg|jj|sl|repo|settings|classpath)|CVS)([\\/]|$)/

/** Undefined for mixed line endings, which a save would change. */
export function undressed(text: string): (Form & { readonly text: string }) | undefined {
  const crlf = text.includes("\r")
  if (crlf && /\r(?!\n)|(?<!\r)\n/.test(text)) return undefined
  return { bom: text.startsWith("\ufeff"), crlf, text: text.replace(/^\ufeff/, "").replaceAll("\r\n", "\n") }
}

export const dressed = (text: string, { bom, crlf }: Form): string =>
  (bom ? "\ufeff" : "") + (crlf ? text.replaceAll("\n", "\r\n") : text)

function isIgnored(path: string): boolean {
  for (let folder = dirname(path); ; folder = dirname(folder)) {
    const rules = bytesOf(join(folder, ".gitignore"))?.toString()
    if (rules && ignore().add(rules).ignores(relative(folder, path).split(sep).join("/"))) return true
    if (folder === dirname(folder) || statSync(join(folder, ".git"), { throwIfNoEntry: false })) return false
  }
}

/** A file that does not exist yet is none: the editor's Reject would leave it empty, and its text nowhere. */
export function fileAt(path: string): File | undefined {
  try {
    const { ino, mtimeNs, ctimeNs, ctimeMs, size } = statSync(path, { bigint: true })
    const raw = size > MAX_BYTES || UNWATCHED.test(path) || isIgnored(path) ? undefined : textIn(bytesOf(path))
    const file = typeof raw === "string" && !raw.includes("\0") ? undressed(raw) : undefined
    return file && { ...file, stamp: `${ino} ${mtimeNs} ${ctimeNs} ${size}`, changedAt: Number(ctimeMs) }
  } catch {
    return undefined
  }
}
