import { readFileSync, realpathSync } from "node:fs"
import { homedir } from "node:os"
import { basename, dirname, isAbsolute, join, resolve } from "node:path"
import which from "which"
import { failure } from "../../session/model/failure.ts"
import { behindShim, run, searchPath } from "./program.ts"

export const INSTALL_HINT = "Install it with `npm install --global @opencode/cli`, or name it with --opencode PATH."

/** The named binary, or else the one on PATH, or else the one in opencode's own install folder. */
export function locate(named?: string): string {
  for (const candidate of candidates(named)) {
    // Given a bare name, `which` would look in the current folder. Other endings need an interpreter to be found.
    const found = which.sync(candidate, { nothrow: true, pathExt: ".exe;.cmd;.bat;.com" })
    if (found) return found
  }
  const problem = named === undefined ? "opencode is not installed." : `There is no opencode program at ${named}.`
  throw failure("server.not-installed", `${problem} ${INSTALL_HINT}`, false)
}

function candidates(named?: string): string[] {
  if (named !== undefined && basename(named) !== named) return [resolve(named)]
  const own = named === undefined ? [join(homedir(), ".opencode", "bin")] : []
  // With HOME empty, the install folder would be in the current one.
  return [...searchPath(), ...own.filter(isAbsolute)].map((folder) => join(folder, named ?? "opencode"))
}

/** The version of an npm install. Asking the binary would take up to 700 ms. */
export function packagedVersion(binary: string): string | undefined {
  try {
    const manifest = readFileSync(join(dirname(realpathSync(behindShim(binary))), "..", "package.json"), "utf8")
    const { name, version } = JSON.parse(manifest) as { name: string; version: string }
    return /^(@opencode\/cli|opencode-)/.test(name) ? version : undefined
  } catch {
    return undefined
  }
}

export function versionOf(binary: string): string | undefined {
  return (
    packagedVersion(binary) ??
    /\d+\.\d+\.\S+/.exec(String(run(binary, ["--version"], { timeout: 30_000, windowsHide: true }).stdout))?.[0]
  )
}
