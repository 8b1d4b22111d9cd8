// Ends a private server and all that it started, on POSIX, also if we are killed first.
import { spawn } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"
import { Family, type Groups } from "./family.ts"

export interface Reaper {
  hasCommands(): Promise<boolean>
  /** Says what went wrong, if anything did. */
  reap(): Promise<string | undefined>
}

const GRACE_MS = 1000
export const GIVE_UP_MS = 5000
const POLL_MS = 10
const TICK_MS = 1000
/** More than a tick or a heartbeat takes, and less than the events of one tool call. */
const BUSY_MICROSECONDS = 2000
/** Often enough to forget an empty group before its id comes round again. */
const IDLE_TICKS = 60

export const leftRunning = (why: string): string => `Commands that opencode started may still be running: ${why}.`

export function watchFamily(family: Family, major: 1 | 2): Reaper {
  const guardian = guard(family)
  const remember = (): void => guardian.tell(family.groups)
  // A look that fails is made up for by the next, and the last one is reported.
  const stopLooking = whileBusy(() => family.members().then(remember, () => {}))
  return {
    hasCommands: () =>
      family
        .hasCommands(major)
        .finally(remember)
        .catch(() => true),
    reap: () => (stopLooking(), reap(family).finally(guardian.dismiss)),
  }
}

export async function reap(family: Family, giveUpMs: number = GIVE_UP_MS): Promise<string | undefined> {
  const start = Date.now()
  const warned = new Set<number>()
  try {
    for (let left = await family.members(); left.length > 0; left = await family.members()) {
      const waited = Date.now() - start
      for (const { pid } of left) {
        if (waited > GRACE_MS) signal(pid, "SIGKILL")
        else if (!warned.has(pid)) signal(pid, "SIGTERM")
        warned.add(pid)
      }
      if (waited > giveUpMs) return leftRunning(`process ${left.map(({ pid }) => pid).join(", ")} did not end`)
      await sleep(POLL_MS)
    }
    return undefined
  } catch (cause) {
    for (const group of family.groups.keys()) signal(-group, "SIGKILL")
    return leftRunning(`processes could not be listed (${(cause as Error).message.trim()})`)
  }
}

/** Calls `look` each second while we are at work, as we are when a command starts, and seldom otherwise. */
export function whileBusy(look: () => Promise<void>): () => void {
  let before = process.cpuUsage()
  let idle = 0
  let stopped = false
  const tick = async (): Promise<void> => {
    const { user, system } = process.cpuUsage(before)
    idle = user + system > BUSY_MICROSECONDS ? 0 : idle + 1
    // Once more after the work, since a command starts a little after its call is announced.
    if (idle % IDLE_TICKS === 0 || idle === 1) await look()
    before = process.cpuUsage()
    if (!stopped) timer = setTimeout(tick, TICK_MS).unref()
  }
  let timer = setTimeout(tick, TICK_MS).unref()
  return () => ((stopped = true), clearTimeout(timer))
}

/** Starts a process that runs our `reap` command when our end of its stdin closes, with the last line that it got. */
function guard({ marker, server }: Family): { tell(groups: Groups): void; dismiss(): void } {
  // A waiting shell takes a fortieth of the memory of a waiting Node.
  const wait = 'groups=; while read -r line; do groups=$line; done; exec "$@" $groups'
  const command = [process.execPath, process.argv[1] ?? "", "reap", marker, String(server)]
  const guardian = spawn("/bin/sh", ["-c", wait, "acp-opencode-guard", ...command], {
    stdio: ["pipe", "ignore", "inherit"],
    detached: true,
  })
  guardian.on("error", () => {}).stdin?.on("error", () => {})
  return {
    tell: (groups) => void guardian.stdin?.write(`${[...groups].map((entry) => entry.join(":")).join(" ")}\n`),
    dismiss: () => void guardian.kill("SIGKILL"),
  }
}

/** The guard's part, with the arguments that it gives to the `reap` command. */
export function reapAsGuard(marker: string, server: string, groups: string[]): Promise<string | undefined> {
  // The groups 0 and 1 would stand for much more than a server.
  const valid =
    [server, ...groups].every((text) => parseInt(text) > 1) && /^ACP_OPENCODE_SERVER_[\da-f]{16}$/.test(marker)
  if (!valid) throw new Error("reap is for acp-opencode's own use")
  const family = new Family(marker, Number(server))
  if (groups.length > 0) family.groups = new Map(groups.map((text) => text.split(":").map(Number) as [number, number]))
  return reap(family)
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name)
  } catch {
    // It has ended meanwhile, or will be reported.
  }
}
