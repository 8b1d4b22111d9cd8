import { Command, InvalidArgumentError, Option } from "commander"
import manifest from "../../package.json" with { type: "json" }
import type { Address } from "../opencode/connection/http.ts"

export interface Flags {
  readonly opencode?: string
  readonly server?: string
  readonly shared?: boolean
  readonly cwd?: string
  readonly login?: boolean
  readonly drainTimeout: number
  readonly reconnectTimeout: number
  readonly trace?: string
  readonly printLogs?: boolean
  readonly logLevel?: string
}

const EXAMPLES = `
Examples:
  acp-opencode config zed                    print the setting for your editor
  acp-opencode doctor                        check the set-up
  acp-opencode --server http://host:4096     use a running server, with OPENCODE_PASSWORD
  acp-opencode < requests.jsonl              answer a file of requests, then exit`

/** Every flag can be set by a variable too. */
export function flag(flags: string, description: string): Option {
  const option = new Option(flags, description)
  const variable = `ACP_OPENCODE_${option.name().toUpperCase().replaceAll("-", "_")}`
  // commander would take any value of a switch's variable for "on".
  if ((option.isBoolean() ? /^(0|false|no|off|)$/i : /^$/).test(process.env[variable] ?? ""))
    delete process.env[variable]
  return option.env(variable)
}

function milliseconds(value: string): number {
  if (/^[1-9]\d{0,8}$/.test(value.trim())) return Number(value)
  throw new InvalidArgumentError("Give a whole number of milliseconds, such as 1500.")
}

export const command = (): Command =>
  new Command(manifest.name)
    .description("Serves the Agent Client Protocol on stdio and runs its prompts on opencode.")
    .version(manifest.version)
    .addOption(flag("--opencode <path>", "the opencode program (default: from PATH, then ~/.opencode/bin)"))
    .addOption(flag("--server <url>", "attach to a running server in place of starting one").conflicts("shared"))
    .addOption(flag("--shared", "attach to opencode's background service if it is running"))
    .addOption(flag("--cwd <dir>", "the folder to start in"))
    .addOption(flag("--login", "log in to a provider in this terminal, then exit"))
    .addOption(
      flag("--drain-timeout <ms>", "how long an idle session must be quiet before its record is read")
        .argParser(milliseconds)
        .default(1000),
    )
    .addOption(
      flag("--reconnect-timeout <ms>", "how long a server may be out of reach").argParser(milliseconds).default(30_000),
    )
    .addOption(flag("--trace <file>", "append both sides' traffic to a file, without secrets"))
    .addOption(flag("--print-logs", "copy a private server's log to stderr"))
    .addOption(flag("--log-level <level>", "a private server's log level: debug, info, warn or error"))
    .addHelpText("after", EXAMPLES)

/** Checked here and not by commander, whose error would repeat a password in the URL. */
export function addressOf(server: string): Address {
  const url = URL.canParse(server) ? new URL(server) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash)
    throw new Error("--server needs a URL such as http://127.0.0.1:4096")
  if (url.username || url.password) throw new Error("--server takes no password in its URL; set OPENCODE_PASSWORD")
  const { OPENCODE_PASSWORD, OPENCODE_SERVER_PASSWORD, OPENCODE_SERVER_USERNAME } = process.env
  return {
    url: url.href.replace(/\/$/, ""),
    password: OPENCODE_PASSWORD || OPENCODE_SERVER_PASSWORD || undefined,
    username: OPENCODE_SERVER_USERNAME || undefined,
  }
}
