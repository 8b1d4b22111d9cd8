import { readFileSync, realpathSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, join, resolve } from "node:path"
import spawn from "cross-spawn"
import which from "which"
import { failure } from "../../session/model/failure.ts"

export const INSTALL_HINT = "Install it with `npm install --global @opencode/cli`, or name it with --opencode PATH."

/** The named binary, or else the one on PATH, or else the one in opencode's own install folder. */
export function locate(named?: string): string {
  const candidates = named === undefined ? ["opencode", join(homedir(), ".opencode", "bin", "opencode")] : [named]
  for (const candidate of candidates) {
    const found = which.sync(candidate, { nothrow: true })
    if (found) return resolve(found)
  }
  const problem = named === undefined ? "opencode is not installed." : `There is no opencode program at ${named}.`
  throw failure("server.not-installed", `${problem} ${INSTALL_HINT}`, false)
}

/** The version of an npm install. Asking the binary would take up to 700 ms. */
export function packagedVersion(binary: string): string | undefined {
  try {
    const manifest = readFileSync(join(dirname(realpathSync(binary)), "..", "package.json"), "utf8")
    const { name, version } = JSON.parse(manifest) as { name: string; version: string }
    return /^(@opencode\/cli|opencode-)/.test(name) ? version : undefined
  } catch {
    return undefined
  }
}

export function versionOf(binary: string): string | undefined {
  return (
    packagedVersion(binary) ??
    /\d+\.\d+\.\S+/.exec(String(spawn.sync(binary, ["--version"], { timeout: 30_000 }).stdout))?.[0]
  )
}
