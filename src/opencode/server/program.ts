// Starts programs without looking in the current folder, which is a project that nobody has vouched for.
import type { ChildProcess, SpawnOptions, SpawnSyncOptions, SpawnSyncReturns } from "node:child_process"
import { readFileSync } from "node:fs"
import { delimiter, dirname, isAbsolute, join } from "node:path"
import { spawn, spawnSync } from "cross-spawn"

export const WINDOWS = process.platform === "win32"

/** How npm's and pnpm's `.cmd` files name the program that they run. */
const SHIM_TARGET = /"%(?:~dp0|dp0%)\\([^"]+\.exe)"\s+%\*/i

export const systemFolder = (): string => join(process.env.SystemRoot ?? "C:\\Windows", "System32")

/** PATH without its empty and relative entries, which stand for the current folder. */
export function searchPath(): string[] {
  const entries = process.env.PATH?.split(delimiter) ?? []
  return entries.map((entry) => (WINDOWS ? entry.replace(/^"(.*)"$/, "$1") : entry)).filter(isAbsolute)
}

/** The program that a package manager's `.cmd` file runs. Any other file stands for itself. */
export function behindShim(file: string): string {
  const target = /\.cmd$/i.test(file) && SHIM_TARGET.exec(readFileSync(file, "utf8"))?.[1]
  const program = target ? join(dirname(file), ...target.split("\\")) : file
  // A wrapper that the user wrote may do more than run it.
  return program.includes("node_modules") ? program : file
}

export function start(file: string, args: string[], options: SpawnOptions): ChildProcess {
  return spawn(behindShim(file), args, prepare(options))
}

export function run(file: string, args: string[], options: SpawnSyncOptions): SpawnSyncReturns<string | Buffer> {
  return spawnSync(behindShim(file), args, prepare(options))
}

/** Adds our environment to `env`, so changed that neither a wrapper nor opencode finds its helpers in the project. */
function prepare<Options extends SpawnOptions>(options: Options): Options {
  const env: NodeJS.ProcessEnv = { ...process.env, ...options.env }
  // An empty PATH means the current folder too.
  const path = searchPath().join(delimiter) || (WINDOWS ? systemFolder() : "/usr/bin:/bin")
  env[(WINDOWS && Object.keys(env).find((name) => /^path$/i.test(name))) || "PATH"] = path
  if (WINDOWS) {
    env.NoDefaultCurrentDirectoryInExePath = "1"
    // cross-spawn runs a `.cmd` file with this, and else with a bare `cmd.exe`.
    if (!isAbsolute(process.env.ComSpec ?? "")) process.env.ComSpec = join(systemFolder(), "cmd.exe")
  }
  return { ...options, env }
}
