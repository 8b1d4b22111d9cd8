// The living processes of a POSIX system.
import { execFile } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"

export interface Process {
  readonly pid: number
  readonly parent: number
  /** Its session, or its process group where `ps` tells no session. Each command gets a new one of both. */
  readonly group: number
  /** Only for comparing. */
  readonly started: number
  /** Text that holds its `NAME=value` entries, unless they are hidden. Nothing for another user's process. */
  environment(): string | undefined
}

export type ReadTable = () => Promise<Process[]>

const PS_MS = 10_000
const PS_ROW = /^ *(\d+) +(\d+) +(\d+) +(-?\d+) +[^Z\s]\S* +(\w+ \w+ +\d+ [\d:]+ \d+) (.*)/gm

export const readTable: ReadTable = async () => (process.platform === "linux" ? readProc() : readPs("-E"))

function readProc(): Process[] {
  return readdirSync("/proc").flatMap((name) => {
    const stat = /^\d+$/.test(name) && read(`/proc/${name}/stat`)
    if (!stat) return []
    // The fields follow the program's name, which may hold spaces and brackets.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 20)
    if (fields[0] === "Z") return []
    let environment: string | undefined
    return {
      pid: Number(name),
      parent: Number(fields[1]),
      group: Number(fields[3]),
      started: Number(fields[19]),
      environment: () => (environment ??= read(`/proc/${name}/environ`)),
    }
  })
}

function read(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8")
  } catch {
    // It has ended meanwhile, or is not ours.
    return undefined
  }
}

export async function readPs(...flags: string[]): Promise<Process[]> {
  const args = ["-Aww", ...flags, "-o", "pid=,ppid=,pgid=,uid=,state=,lstart=,command="]
  const options = { env: { LC_ALL: "C", TZ: "UTC" }, maxBuffer: Infinity, timeout: PS_MS }
  const table = await new Promise<string>((resolve, reject) =>
    execFile("/bin/ps", args, options, (error, stdout) => (error ? reject(error) : resolve(stdout))),
  )
  return [...table.matchAll(PS_ROW)].map(([, pid, parent, group, user, started, command]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    started: Date.parse(`${started} UTC`),
    environment: () => (Number(user) === process.getuid?.() ? command : undefined),
  }))
}
