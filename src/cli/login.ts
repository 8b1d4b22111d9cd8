import { locate, versionOf } from "../opencode/server/locate.ts"
import { run } from "../opencode/server/program.ts"

/** Hands the terminal to opencode's own login, and returns its exit code. */
export function login(named: string | undefined): number {
  const binary = locate(named)
  // Without this flag 2.x starts its background service, which would resume other servers' live turns.
  const standalone = versionOf(binary)?.startsWith("1.") ? [] : ["--standalone"]
  return run(binary, ["auth", "login", ...standalone], { stdio: "inherit" }).status ?? 1
}
