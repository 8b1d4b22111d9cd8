// Paths are the server's, and a remote server may run on another system than ours.
import { realpathSync, statSync } from "node:fs"
import { posix, win32 } from "node:path"

export const flavourOf = (path: string): typeof posix => (/^([a-z]:[\\/]|\\\\)/i.test(path) ? win32 : posix)

export const isAbsolute = (path: string): boolean => flavourOf(path).isAbsolute(path)

export const absolute = (cwd: string, path: string): string => flavourOf(cwd).resolve(cwd, path)

/** The path from a folder to something in it, or undefined for what lies outside. */
export function within(folder: string, path: string): string | undefined {
  const flavour = flavourOf(folder)
  if (isAbsolute(path) && flavour === posix && flavourOf(path) === win32) return undefined
  const relative = flavour.relative(folder, absolute(folder, path))
  return relative.split(flavour.sep)[0] === ".." || flavour.isAbsolute(relative) ? undefined : relative
}

/** The same place with links resolved, as far as it exists on this machine. */
export function real(path: string): string {
  try {
    return realpathSync.native(path)
  } catch {
    const { dirname, basename, join } = flavourOf(path)
    const parent = dirname(path)
    return parent === path || parent === "." ? path : join(real(parent), basename(path))
  }
}

export const isSame = (a: string, b: string): boolean => within(a, b) === "" || within(real(a), real(b)) === ""

export function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory()
  } catch {
    return false
  }
}

/** One folder, as the editor and as the server name it. */
export interface Spelling {
  readonly editor: string
  readonly server: string
}

/** A path as the other side names it. The first folder that holds it counts. */
export function respell(path: string, spellings: readonly Spelling[], to: keyof Spelling): string {
  for (const spelling of spellings) {
    const from = spelling[to === "editor" ? "server" : "editor"]
    const rest = within(from, path)
    if (rest !== undefined) return flavourOf(spelling[to]).join(spelling[to], ...rest.split(flavourOf(from).sep))
  }
  return path
}

/** Where a session's calls run, and how the editor names those places. */
export interface Places {
  readonly cwd: string
  /** The editor's folder, in its own spelling. */
  readonly root: string
  readonly spellings: readonly Spelling[]
}
