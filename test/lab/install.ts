// Each opencode is hundreds of megabytes, so it is installed on first use and kept out of package.json.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { spawnSync } from "cross-spawn"

export const root = fileURLToPath(new URL("../..", import.meta.url))
export const versions = { 2: process.env.LAB_OPENCODE_2 ?? "2.2.5", 1: process.env.LAB_OPENCODE_1 ?? "1.19.5" }
export type Major = 1 | 2
export const MAJORS = (process.env.LAB_MAJORS ?? "2,1").split(",").map(Number) as Major[]

const cache = join(root, ".lab")

/** Installs packages into a folder of their own and returns its `node_modules`. */
export function install(name: string, ...packages: string[]) {
  const folder = join(cache, name)
  if (!existsSync(folder)) {
    console.error(`Installing ${packages.join(" and ")} (first use only)`)
    mkdirSync(cache, { recursive: true })
    const staging = mkdtempSync(`${folder}-`)
    writeFileSync(join(staging, "package.json"), "{}")
    const npm = spawnSync("npm", ["install", "--ignore-scripts", "--loglevel=error", ...packages], { cwd: staging })
    if (npm.status !== 0) throw new Error(`npm could not install ${packages.join(" ")}: ${npm.stderr}`)
    // Another test process may have finished the same install meanwhile.
    if (existsSync(folder)) rmSync(staging, { recursive: true })
    else renameSync(staging, folder)
  }
  return join(folder, "node_modules")
}

/** The makers' build for this platform alone; the umbrella package would bring every variant. */
export function opencodeBinary(major: Major) {
  const windows = process.platform === "win32"
  const name = `${major === 2 ? "@opencode/cli" : "opencode"}-${windows ? "windows" : process.platform}-${process.arch}`
  const modules = install(`opencode-${versions[major]}`, `${name}@${versions[major]}`)
  return join(modules, name, "bin", windows ? "opencode.exe" : "opencode")
}
