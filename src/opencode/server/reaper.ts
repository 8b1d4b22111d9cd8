// Ends a private server and all that it started. Commands run in process groups of their own and outlive a killed
// server, so they are found by a variable that they inherit.
import { execFile, spawn } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { promisify } from "node:util"

const GRACE_MS = 1000
const GIVE_UP_MS = 5000
const POLL_MS = 10

const run = promisify(execFile)
const windows = process.platform === "win32"

export async function reap(marker: string, pid: number): Promise<void> {
  if (windows)
    return void (await run("taskkill", ["/pid", String(pid), "/t", "/f"], { windowsHide: true }).catch(() => {}))
  const start = Date.now()
  const warned = new Set<number>()
  for (let left = await marked(marker); left.length > 0; left = await marked(marker)) {
    const waited = Date.now() - start
    if (waited > GIVE_UP_MS) return
    for (const each of left) {
      if (waited > GRACE_MS) signal(each, "SIGKILL")
      else if (!warned.has(each)) signal(each, "SIGTERM")
      warned.add(each)
    }
    await sleep(POLL_MS)
  }
}

/** Starts a process that reaps when our end of its stdin closes, which happens even if we are killed. */
export function guard(marker: string, pid: number): { dismiss(): void } {
  const reaper = [process.argv[1] ?? "", "reap", marker, String(pid)]
  // A waiting shell takes a fortieth of the memory of a waiting Node.
  const [program, args] = windows
    ? [process.execPath, reaper]
    : ["/bin/sh", ["-c", 'read _; exec "$@"', "acp-opencode-guard", process.execPath, ...reaper]]
  const guardian = spawn(program, args, { stdio: ["pipe", "ignore", "ignore"], detached: true, windowsHide: true })
  guardian.on("error", () => {})
  return { dismiss: () => void guardian.kill("SIGKILL") }
}

async function marked(marker: string): Promise<number[]> {
  const entry = `${marker}=`
  if (process.platform !== "linux") {
    const { stdout } = await run("ps", ["-xEww", "-o", "pid=,command="], { maxBuffer: Infinity })
    return stdout.split("\n").flatMap((line) => (line.includes(entry) ? [parseInt(line)] : []))
  }
  return readdirSync("/proc").flatMap((name) => {
    try {
      return /^\d+$/.test(name) && readFileSync(`/proc/${name}/environ`).includes(entry) ? [Number(name)] : []
    } catch {
      return []
    }
  })
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name)
  } catch {
    // It has ended meanwhile.
  }
}
