import { execFileSync } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"

export const POSIX = process.platform !== "win32"

function table() {
  const rows = execFileSync("ps", ["-Aww", "-o", "pid=,ppid=,stat=,rss=,args="], { encoding: "utf8" })
    .trim()
    .split("\n")
  return rows
    .map((row) => /^\s*(\d+)\s+(\d+)\s+(\S+)\s+(\d+)\s+(.*)/.exec(row)!)
    .filter((row) => row && !row[3].startsWith("Z"))
    .map(([, pid, parent, state, kilobytes, command]) => ({
      pid: +pid,
      parent: +parent,
      frozen: state.startsWith("T"),
      megabytes: +kilobytes / 1024,
      command,
    }))
}

/** A process and all its living descendants. */
export function family(pid: number) {
  const all = table()
  const found = all.filter((each) => each.pid === pid)
  for (const member of found) found.push(...all.filter(({ parent }) => parent === member.pid))
  return found
}

export const serversOf = (agent: number) =>
  family(agent).filter(({ pid, command }) => pid !== agent && /opencode\S* serve/.test(command))

export function isAlive(pid: number) {
  if (POSIX) return table().some((each) => each.pid === pid)
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}

export const frozen = (pid: number) => eventually(() => family(pid)[0]?.frozen, "the process is frozen")

/** For what no event announces. */
export async function eventually<T>(look: () => T | Promise<T>, what: string, ms = 15_000): Promise<T> {
  for (const end = Date.now() + ms; Date.now() < end; await sleep(25)) {
    const found = await look()
    if (found) return found
  }
  throw new Error(`Timed out waiting until ${what}`)
}

export const gone = (...pids: number[]) =>
  eventually(() => !pids.some(isAlive), `the processes ${pids.join(", ")} are gone`)
