// The user's files, by the editor's paths.
import { isUtf8 } from "node:buffer"
import { createHash } from "node:crypto"
import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"

/** Undefined where there is no file to read. */
export function bytesOf(path: string): Buffer | undefined {
  try {
    return statSync(path).isFile() ? readFileSync(path) : undefined
  } catch {
    return undefined
  }
}

export const digestOf = (bytes: Buffer | undefined): string =>
  bytes ? createHash("sha256").update(bytes).digest("base64url").slice(0, 22) : "none"

/** Null for no file, and undefined for one that is no UTF-8 text. */
export const textIn = (bytes: Buffer | undefined): string | null | undefined =>
  bytes ? (isUtf8(bytes) ? bytes.toString() : undefined) : null

export const modifiedAt = (path: string): number => Math.floor(statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0)

export function put(path: string, text: string | null): void {
  if (text === null) return rmSync(path, { force: true })
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, text)
}

export const notUtf8 = (path: string): string =>
  `${path} is not UTF-8, so this edit would corrupt its other characters. It was not made. Change the file with a command that keeps its encoding, or ask the user.`
