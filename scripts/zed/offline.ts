// Zed has no setting that stops all its requests, so the script runs where there is no network to reach.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync } from "node:fs"
import { networkInterfaces, tmpdir } from "node:os"
import { join } from "node:path"

// The shell stays as process 1, since Node would not collect the orphans that it inherits there.
const FIRST_PROCESS = ["sh", "-c", 'ip link set lo up && "$@"; exit $?', "sh"]

/**
 * Runs this script again from its start with loopback alone, and exits with its result. In that run it just returns.
 * The run has a process namespace and a temporary folder of its own, so a failure or Ctrl-C leaves nothing behind.
 */
export async function goOffline(prepare: () => void) {
  if (process.env.LAB_OFFLINE) {
    if (Object.keys(networkInterfaces()).join() === "lo") return
    throw new Error("LAB_OFFLINE is set, but there is a network. Unset it.")
  }
  prepare()
  const temporary = mkdtempSync(join(tmpdir(), "acp-offline-"))
  const namespaces = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
  const script = [process.execPath, ...process.execArgv, ...process.argv.slice(1)]
  const child = spawn("unshare", [...namespaces, ...FIRST_PROCESS, ...script], {
    stdio: "inherit",
    env: { ...process.env, LAB_OFFLINE: "1", TMPDIR: temporary },
  })
  // unshare ignores the gentler signals.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill("SIGKILL"))
  const [code] = await once(child, "exit")
  rmSync(temporary, { recursive: true, force: true, maxRetries: 5 })
  process.exit(code ?? 1)
}
