// Ends a private server and all that it started, on Windows. There an orphan leaves no trace of who started it, unless
// it is in a job object. Node cannot make one. opencode is built on Bun, which can, and with BUN_BE_BUN runs a script.
import { execFile, type ChildProcess } from "node:child_process"
import { join } from "node:path"
import { start, systemFolder } from "./program.ts"
import { GIVE_UP_MS, leftRunning, type Reaper } from "./reaper.ts"

/** Puts the server into a job, and ends that when stdin closes. If it is killed itself, Windows ends the job. */
const HOLDER = `
const call = (...args) => ({ args, returns: "i32" }), open = (...args) => ({ args, returns: "ptr" })
const win = process.getBuiltinModule("bun:ffi").dlopen("kernel32.dll", {
  OpenProcess: open("u32", "i32", "u32"),
  GetProcessTimes: call("ptr", "ptr", "ptr", "ptr", "ptr"),
  CreateToolhelp32Snapshot: open("u32", "u32"),
  Process32FirstW: call("ptr", "ptr"),
  Process32NextW: call("ptr", "ptr"),
  CreateJobObjectW: open("ptr", "ptr"),
  SetInformationJobObject: call("ptr", "i32", "ptr", "u32"),
  AssignProcessToJobObject: call("ptr", "ptr"),
  TerminateJobObject: call("ptr", "u32"),
  QueryInformationJobObject: call("ptr", "i32", "ptr", "u32", "ptr"),
}).symbols
const TERMINATE_SET_QUOTA_QUERY = 0x1101, PROCESSES = 2, ACCOUNTING = 1, LIMITS = 9, KILL_ON_CLOSE = 0x2000
const jobs = []

function hold(pid, notBefore) {
  const handle = win.OpenProcess(TERMINATE_SET_QUOTA_QUERY, 0, pid)
  const created = new BigUint64Array(1), unused = new BigUint64Array(1)
  // One that is older than its parent is the child of an earlier process with that id.
  if (!handle || !win.GetProcessTimes(handle, created, unused, unused, unused) || created[0] < notBefore) return
  // A job each, since a wrapper may have put its child into a job of its own, and jobs can only nest.
  const job = win.CreateJobObjectW(null, null), limits = new Uint32Array(36)
  limits[4] = KILL_ON_CLOSE
  if (!win.SetInformationJobObject(job, LIMITS, limits, limits.byteLength)) return
  if (!win.AssignProcessToJobObject(job, handle)) return
  jobs.push(job)
  // Later children are born into the job, but a wrapper has started the real server already.
  const snapshot = win.CreateToolhelp32Snapshot(PROCESSES, 0), entry = new Uint32Array(142)
  entry[0] = entry.byteLength
  for (let more = win.Process32FirstW(snapshot, entry); more; more = win.Process32NextW(snapshot, entry))
    if (entry[8] === pid) hold(entry[2], created[0])
}

function isEmpty(job) {
  const counts = new Uint32Array(12)
  return win.QueryInformationJobObject(job, ACCOUNTING, counts, counts.byteLength, null) && counts[10] === 0
}

hold(Number(process.env.ACP_OPENCODE_JOB_PID), BigInt(process.env.ACP_OPENCODE_JOB_SINCE))
if (jobs.length === 0) process.exit(1)
console.log("held")
process.stdin.resume().on("end", () => {
  for (const job of jobs) win.TerminateJobObject(job, 1)
  setInterval(() => jobs.every(isEmpty) && process.exit(0), 10)
})`

/** Windows counts tenths of a microsecond from 1601. */
const fileTime = (ms: number): bigint => (BigInt(Math.floor(ms)) + 11_644_473_600_000n) * 10_000n

export function holdInJob(binary: string, server: ChildProcess): Reaper {
  const env = {
    BUN_BE_BUN: "1",
    // In a variable, so that it passes through a `.cmd` wrapper unharmed.
    ACP_OPENCODE_JOB: HOLDER,
    ACP_OPENCODE_JOB_PID: String(server.pid),
    ACP_OPENCODE_JOB_SINCE: String(fileTime(performance.timeOrigin)),
  }
  // Not in the project, where Bun would run what a bunfig.toml names.
  const holder = start(binary, ["--eval", "eval(process.env.ACP_OPENCODE_JOB)"], {
    env,
    cwd: systemFolder(),
    stdio: ["pipe", "pipe", "ignore"],
    windowsHide: true,
  })
  let output = ""
  holder.stdout?.on("data", (text) => (output += text))
  holder.stdin?.on("error", () => {})
  const ended = new Promise<unknown>((resolve) => holder.on("error", resolve).on("close", resolve))
  return {
    // A job lists its processes, but not which of them are commands.
    hasCommands: async () => true,
    async reap() {
      holder.stdin?.end()
      const giveUp = new Promise((resolve) => setTimeout(resolve, GIVE_UP_MS, "late").unref())
      const how = await Promise.race([ended, giveUp])
      holder.kill()
      if (!/^held/m.test(output)) return killTree(server)
      return how === "late" ? leftRunning("their job object did not empty") : undefined
    },
  }
}

/** Reaches only the processes whose parents are all alive. */
async function killTree(server: ChildProcess): Promise<string> {
  const args = ["/pid", String(server.pid), "/t", "/f"]
  const options = { windowsHide: true, timeout: GIVE_UP_MS }
  // Once it has exited, its id may be another program's.
  if (server.exitCode === null && server.signalCode === null)
    await new Promise((done) => execFile(join(systemFolder(), "taskkill.exe"), args, options, done))
  return leftRunning("they could not be put into a job object")
}
