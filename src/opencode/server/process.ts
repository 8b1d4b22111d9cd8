// A private opencode server. This runs before the rest of the program is loaded, so it uses plain promises.
import { randomBytes } from "node:crypto"
import { setTimeout as sleep } from "node:timers/promises"
import { failure, type Failure } from "../../session/model/failure.ts"
import { log as logLine } from "../../session/model/log.ts"
import { keepSecret } from "../../session/model/secrets.ts"
import type { Address } from "../connection/http.ts"
import { COMMAND_VARIABLE, Family } from "./family.ts"
import { holdInJob } from "./job.ts"
import { locate, packagedVersion } from "./locate.ts"
import { loadPlugin } from "./plugin.ts"
import { start, WINDOWS } from "./program.ts"
import { watchFamily } from "./reaper.ts"

export interface LaunchOptions {
  readonly opencode?: string
  readonly logLevel?: string
  /** The folder of our built plugin. */
  readonly plugin?: string
  /** Gets the server's log. */
  readonly log?: (text: string) => void
  /** Hears of a clean-up that failed. The default is stderr. */
  readonly warn?: (text: string) => void
}

export interface PrivateServer {
  readonly address: Promise<Address>
  /** Says how it ended. */
  readonly exited: Promise<Failure>
  /** Whether a process that a shell command started is alive. True where that cannot be told, as on Windows. */
  hasCommands(): Promise<boolean>
  /** Resolves when it and its commands are gone, or `warn` has been told that they are not. */
  stop(): Promise<void>
}

const START_MS = 60_000
const STDERR_TAIL = 2000
/** Its last words may still be in the pipe when it has exited. */
const LAST_WORDS_MS = 100
const READY = /(?:"url":\s*"|listening on )(http:\/\/[\d.:]+)[^\n]*\n/

/** Throws a `Failure` if there is no opencode to start. */
export function launch(options: LaunchOptions): PrivateServer {
  const binary = locate(options.opencode)
  const version = packagedVersion(binary)
  let current = serve(binary, version?.startsWith("1.") ? 1 : 2, options)
  let stopped = false
  // Outside npm only trying tells the majors apart quickly: 1.x refuses `--stdio` and prints its usage.
  const address = current.address.catch(async (cause: Failure) => {
    await current.stop()
    if (version || stopped || !current.printedUsage()) throw cause
    current = serve(binary, 1, options)
    return current.address
  })
  return {
    address,
    exited: address.then(
      () => current.exited,
      (cause: Failure) => cause,
    ),
    hasCommands: () => current.hasCommands(),
    stop: () => ((stopped = true), current.stop()),
  }
}

function serve(
  binary: string,
  major: 1 | 2,
  { logLevel, log, plugin, warn = logLine }: LaunchOptions,
): PrivateServer & { printedUsage(): boolean } {
  const password = randomBytes(24).toString("base64url")
  const marker = `ACP_OPENCODE_SERVER_${randomBytes(8).toString("hex")}`
  keepSecret(password)
  const args = ["serve", "--hostname", "127.0.0.1", "--port", "0"]
  if (major === 2) args.push("--stdio")
  if (log) args.push("--print-logs")
  if (logLevel) args.push("--log-level", major === 1 ? logLevel.toUpperCase() : logLevel.toLowerCase())
  const passwords = { OPENCODE_PASSWORD: major === 2 ? password : undefined, OPENCODE_SERVER_PASSWORD: password }
  const loading = loadPlugin(plugin, major)
  const env = {
    ...passwords,
    ...loading.env,
    OPENCODE_SERVER_USERNAME: undefined,
    [COMMAND_VARIABLE]: undefined,
    [marker]: "1",
  }
  // Detached, so that a signal to our process group leaves us time to stop its turns. On Windows that would leave
  // it without a console, and each of its commands would open a window.
  const child = start(binary, args, { env, detached: !WINDOWS, windowsHide: true })
  const reaper =
    child.pid === undefined
      ? undefined
      : WINDOWS
        ? holdInJob(binary, child)
        : watchFamily(new Family(marker, child.pid), major)

  let stderr = ""
  let usage = false
  let ready = false
  child.stdin?.on("error", () => {})
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    log?.(text)
    usage ||= text.includes("--hostname")
    stderr += text
    // From the start of a line, since half a secret would not be recognised and removed.
    if (stderr.length > STDERR_TAIL) stderr = stderr.slice(-STDERR_TAIL).replace(/^.*\n|^\S*/, "")
  })
  const ended = new Promise<string>((resolve) => {
    child.on("error", ({ message }) => resolve(message))
    child.on("exit", (code, signal) => {
      const closed = new Promise((done) => child.on("close", done))
      const how = signal ? `killed by ${signal}` : `exit code ${code}`
      void Promise.race([closed, sleep(LAST_WORDS_MS)]).then(() => resolve(how))
    })
  })
  const told = (how: string): string => `(${how}).${stderr.trim() && ` Its last output:\n${stderr.trim()}`}`

  const address = new Promise<Address>((resolve, reject) => {
    const fail = (how: string): void =>
      reject(failure("server.start-failed", `${binary} did not start ${told(how)}`, false))
    const deadline = setTimeout(fail, START_MS, `no address after ${START_MS / 1000} s`).unref()
    let stdout = ""
    child.stdout?.setEncoding("utf8").on("data", (text: string) => {
      if (ready) return
      const url = READY.exec((stdout += text))?.[1]
      if (!url) return
      ready = true
      clearTimeout(deadline)
      resolve({ url, password, beforeFolder: loading.beforeFolder })
    })
    void ended.then(fail)
  })

  let stopping: Promise<void> | undefined
  const stop = async (): Promise<void> => {
    // First, while the server's children can still be known by their parent.
    const problem = await reaper?.reap()
    child.stdin?.end()
    child.kill("SIGKILL")
    loading.end?.()
    // A server that never had an address has run no command.
    if (problem && ready) warn(problem)
  }
  return {
    address,
    exited: ended.then((how) => failure("server.exited", `The opencode server stopped ${told(how)}`)),
    hasCommands: async () => (await reaper?.hasCommands()) ?? false,
    stop: () => (stopping ??= stop()),
    printedUsage: () => usage,
  }
}
