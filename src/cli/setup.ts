// From the flags to the options of the server and of the sessions. A bad combination is refused before anything starts.
import { existsSync, realpathSync } from "node:fs"
import { validateHeaderName, validateHeaderValue } from "node:http"
import { join, resolve } from "node:path"
import type { Address } from "../opencode/connection/http.ts"
import { launch } from "../opencode/server/process.ts"
import { NOTHING_OUTLIVES, registeredService } from "../opencode/server/service.ts"
import type { ServerOptions } from "../opencode/server/supervisor.ts"
import { isFolder } from "../session/model/paths.ts"
import { keepSecret, keepSecretsOf, redact } from "../session/model/secrets.ts"
import type { Options } from "../session/ports/requests.ts"
import type { Flags } from "./options.ts"
import { openTrace } from "./trace.ts"

export const VARIABLE = /\$\{(\w+)\}|\$([A-Za-z_]\w*)|\{env:(\w+)\}/g

export const PAUSES = "While nobody is attached, a turn waits at each ask, also at one that --approval would allow."

/** Checked here and not by commander, whose error would repeat the secret. */
function headerOf(header: string): [string, string] {
  const [, name = "", given = ""] = /^\s*([^:]*?)\s*:\s*(.*?)\s*$/s.exec(header) ?? []
  const value = given.replace(VARIABLE, (_, ...names: (string | undefined)[]) => {
    const variable = names.slice(0, 3).find(Boolean) ?? ""
    const secret = process.env[variable]?.trim()
    if (!secret)
      throw new Error(
        `--header names a variable that is not set${variable === variable.toUpperCase() ? `: ${variable}` : ""}`,
      )
    keepSecret(secret)
    return secret
  })
  try {
    validateHeaderName(name)
    validateHeaderValue(name, value)
  } catch {
    throw new Error("--header needs the form 'Name: value', on one line and in ASCII")
  }
  keepSecret(value)
  return [name, value]
}

export function addressOf({ server, header = [], map }: Flags): Address | undefined {
  if (server === undefined && (header.length > 0 || map))
    throw new Error(`${map ? "--map" : "--header"} needs --server`)
  if (server === undefined) return undefined
  const url = URL.canParse(server) ? new URL(server) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash)
    throw new Error("--server needs a URL such as http://127.0.0.1:4096")
  if (url.username || url.password) throw new Error("--server takes no password in its URL; set OPENCODE_PASSWORD")
  const { OPENCODE_PASSWORD, OPENCODE_SERVER_PASSWORD, OPENCODE_SERVER_USERNAME } = process.env
  return {
    url: url.href.replace(/\/$/, ""),
    password: OPENCODE_PASSWORD || OPENCODE_SERVER_PASSWORD || undefined,
    username: OPENCODE_SERVER_USERNAME || undefined,
    headers: Object.fromEntries(header.map(headerOf)),
  }
}

export function serverOptions(flags: Flags): ServerOptions {
  const { opencode, shared, cwd, trace, printLogs, logLevel, reconnectTimeout, idleTimeout, keepRunning } = flags
  keepSecretsOf(process.env)
  const plugin = join(realpathSync(process.argv[1] ?? "."), "..", "..", "dist", "plugin")
  const options = {
    opencode: opencode && /[\\/]/.test(opencode) ? resolve(opencode) : opencode,
    attach: addressOf(flags),
    trace: trace === undefined ? undefined : openTrace(trace),
    log: printLogs ? (text: string): void => void process.stderr.write(redact(text)) : undefined,
    plugin: existsSync(plugin) ? plugin : undefined,
    reconnectMs: reconnectTimeout,
    idleMs: idleTimeout,
    mustOutlive: keepRunning,
    shared,
    logLevel,
  }
  if (keepRunning && !options.attach && !(shared && registeredService())) throw new Error(NOTHING_OUTLIVES)
  if (cwd !== undefined && !isFolder(cwd)) throw new Error(`--cwd needs a folder, and ${cwd} is none`)
  if (cwd !== undefined) process.chdir(cwd)
  return options
}

export function sessionOptions(flags: Flags): Options {
  const { timeout, maxSteps, maxCost, keepRunning = false, review, denyTool = [], map = [] } = flags
  if (keepRunning && (timeout ?? maxSteps ?? maxCost) !== undefined)
    throw new Error("A budget cannot be set for a turn that keeps running without us, since nobody would enforce it.")
  // A mode can bring a model, and a model resets the effort.
  const chosen = (["mode", "model", "effort", "approval"] as const).map((option) => ({ option, value: flags[option] }))
  return {
    keepRunning,
    review,
    drainMs: flags.drainTimeout,
    defaults: chosen.filter(({ value }) => value !== undefined),
    budget: { timeout, maxSteps, maxCost },
    denyTools: denyTool,
    maps: map.toSorted((a, b) => b.editor.length - a.editor.length),
  }
}

/** Starts a private server now, so that it boots while the rest of the program loads. */
export function withEarlyServer(options: ServerOptions): ServerOptions {
  try {
    return options.attach || options.shared ? options : { ...options, early: launch(options) }
  } catch {
    // The first request tries again, and says what is wrong.
    return options
  }
}
