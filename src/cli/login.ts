import spawn from "cross-spawn"
import { locate, versionOf } from "../opencode/server/locate.ts"

/** Hands the terminal to opencode's own login, and returns its exit code. */
export function login(named: string | undefined): number {
  const binary = locate(named)
  // Without this flag 2.x starts its background service, which would resume other servers' live turns.
  const standalone = versionOf(binary)?.startsWith("1.") ? [] : ["--standalone"]
  return spawn.sync(binary, ["auth", "login", ...standalone], { stdio: "inherit" }).status ?? 1
}
