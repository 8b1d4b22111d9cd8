// Paths are the server's, and a remote server may run on another system than ours.
import { existsSync, realpathSync, statSync } from "node:fs"
import { posix, win32, type PlatformPath } from "node:path"

export const flavourOf = (path: string): PlatformPath => (/^([a-z]:[\\/]|\\\\)/i.test(path) ? win32 : posix)

export const isAbsolute = (path: string): boolean => flavourOf(path).isAbsolute(path)

export const absolute = (cwd: string, path: string): string => flavourOf(cwd).resolve(cwd, path)

/** The path from a folder to something in it, or undefined for what lies outside. */
export function within(folder: string, path: string): string | undefined {
  const flavour = flavourOf(folder)
  const relative = flavour.relative(folder, absolute(folder, path))
  return relative.split(flavour.sep)[0] === ".." || flavour.isAbsolute(relative) ? undefined : relative
}

/** The same folder with links resolved, where it is on this machine. */
export function real(folder: string): string {
  try {
    return realpathSync(folder)
  } catch {
    return folder
  }
}

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory()
