// The flags, and how each one's value is read.
import { resolve } from "node:path"
import { Command, InvalidArgumentError, Option } from "commander"
import manifest from "../../package.json" with { type: "json" }
import { isAbsolute, type Spelling } from "../session/model/paths.ts"
import { APPROVALS } from "../session/ports/editor.ts"
import type { Budget } from "../session/ports/requests.ts"

export interface Flags extends Budget {
  readonly opencode?: string
  readonly server?: string
  readonly shared?: boolean
  readonly header?: readonly string[]
  readonly map?: readonly Spelling[]
  readonly keepRunning?: boolean
  readonly cwd?: string
  readonly login?: boolean
  readonly model?: string
  readonly effort?: string
  readonly mode?: string
  readonly approval?: string
  readonly review?: boolean
  readonly denyTool?: readonly string[]
  readonly idleTimeout?: number
  readonly drainTimeout: number
  readonly reconnectTimeout: number
  readonly maxFrame?: number
  readonly trace?: string
  readonly printLogs?: boolean
  readonly logLevel?: string
}

const EXAMPLES = `
Examples:
  acp-opencode config zed                    print the setting for your editor
  acp-opencode doctor                        check the set-up
  acp-opencode run "Fix the failing test"    run one turn, and print its answer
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

export const repeated =
  <A>(read: (value: string) => A | A[]) =>
  (value: string, before: readonly A[] = []): A[] =>
    before.concat(read(value))

const UNITS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 }
/** Node's timers fire at once past this. */
const MAX_MS = 2 ** 31 - 1

const milliseconds =
  (least: number) =>
  (value: string): number => {
    const [, digits, unit = "ms"] = /^(\d+)(ms|s|m|h)?$/.exec(value.trim()) ?? []
    const ms = Number(digits) * (UNITS[unit] ?? 1)
    if (ms >= least && ms <= MAX_MS) return ms
    throw new InvalidArgumentError(
      "Give a whole number of milliseconds, such as 1500, or a time such as 90s or 10m, of at most 24 days.",
    )
  }

const atLeast =
  (least: number) =>
  (value: string): number => {
    if (/^\d{1,15}$/.test(value.trim()) && Number(value) >= least) return Number(value)
    throw new InvalidArgumentError(`Give a whole number of at least ${least}.`)
  }

function dollars(value: string): number {
  if (/^\d*\.?\d+$/.test(value.trim()) && Number(value) > 0) return Number(value)
  throw new InvalidArgumentError("Give an amount of US dollars above 0, such as 0.50.")
}

function spelling(value: string): Spelling {
  const split = [...value.matchAll(/=/g)].find(({ index }) => index > 0 && isAbsolute(value.slice(index + 1)))?.index
  if (split === undefined) throw new InvalidArgumentError("Give LOCAL=REMOTE, where REMOTE is an absolute path.")
  return { editor: resolve(value.slice(0, split)), server: value.slice(split + 1) }
}

function toolNames(value: string): string[] {
  const names = value.split(",").map((name) => name.trim())
  if (names.every((name) => /^[\w*.-]+$/.test(name))) return names
  throw new InvalidArgumentError("Give a tool's name, such as shell.")
}

const GROUPS = (): Record<string, Option[]> => ({
  "Server:": [
    flag("--opencode <path>", "the opencode program (default: from PATH, then ~/.opencode/bin)"),
    flag("--server <url>", "attach to a running server in place of starting one").conflicts("shared"),
    flag("--shared", "attach to opencode's background service if it is running"),
    flag("--header <header>", "send 'Name: value' to --server; $NAME stands for a variable").argParser(
      repeated(String),
    ),
    flag("--map <local=remote>", "a folder that --server knows by another path").argParser(repeated(spelling)),
    flag("--keep-running", "let turns go on in the server when the editor has gone; asks then wait"),
    flag("--idle-timeout <ms>", "stop an unused private server (default: 15m, or 60m with MCP; 0: never)").argParser(
      milliseconds(0),
    ),
    flag("--reconnect-timeout <ms>", "how long a server may be out of reach")
      .argParser(milliseconds(1))
      .default(30_000),
    flag("--drain-timeout <ms>", "how long an idle session must be quiet before its record is read")
      .argParser(milliseconds(1))
      .default(1000),
  ],
  "Sessions:": [
    flag("--model <provider/model>", "the model of each new session"),
    flag("--effort <variant>", "its reasoning effort"),
    flag("--mode <agent>", "its agent, such as build or plan"),
    flag("--approval <level>", "what is allowed without asking").choices(APPROVALS),
    flag("--review", "make edits through Zed, to keep or reject there"),
    flag("--deny-tool <name>", "take a tool away from the agent").argParser(repeated(toolNames)),
    flag("--timeout <ms>", "stop a turn after this time").argParser(milliseconds(1)),
    flag("--max-steps <count>", "stop a turn after this many model calls").argParser(atLeast(1)),
    flag("--max-cost <dollars>", "stop a turn once it has cost this much").argParser(dollars),
  ],
  "Other:": [
    flag("--cwd <dir>", "the folder to start in"),
    flag("--login", "log in to a provider in this terminal, then exit"),
    flag("--max-frame <bytes>", "the longest line to send (default: by the client)").argParser(atLeast(32_000)),
    flag("--trace <file>", "append both sides' traffic to a file, without secrets"),
    flag("--print-logs", "copy a private server's log to stderr"),
    flag("--log-level <level>", "a private server's log level: debug, info, warn or error"),
  ],
})

export function command(): Command {
  const program = new Command(manifest.name)
    .description("Serves the Agent Client Protocol on stdio and runs its prompts on opencode.")
    .version(manifest.version)
    .configureHelp({ showGlobalOptions: true })
    .addHelpText("after", EXAMPLES)
  for (const [group, options] of Object.entries(GROUPS()))
    for (const option of options) program.addOption(option.helpGroup(group))
  return program
}
