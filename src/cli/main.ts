// Reads the command line and starts the server. All else is loaded afterwards, while the server boots.
import { resolve } from "node:path"
import { Argument } from "commander"
import { launch, type PrivateServer } from "../opencode/server/process.ts"
import { reapAsGuard } from "../opencode/server/reaper.ts"
import type { ServerOptions } from "../opencode/server/supervisor.ts"
import { keepSecretsOf, redact } from "../session/model/secrets.ts"
import { CLIENTS, printConfig, type Client } from "./config.ts"
import { addressOf, command, flag, type Flags } from "./options.ts"
import { openTrace } from "./trace.ts"

const program = command()

function serverOptions(flags: Flags): ServerOptions {
  const { opencode, server, shared, cwd, trace, printLogs, logLevel, reconnectTimeout } = flags
  keepSecretsOf(process.env)
  const options = {
    opencode: opencode && /[\\/]/.test(opencode) ? resolve(opencode) : opencode,
    attach: server === undefined ? undefined : addressOf(server),
    trace: trace === undefined ? undefined : openTrace(trace),
    log: printLogs ? (text: string): void => void process.stderr.write(redact(text)) : undefined,
    reconnectMs: reconnectTimeout,
    shared,
    logLevel,
  }
  if (cwd !== undefined) process.chdir(cwd)
  return options
}

function launchEarly(options: ServerOptions): PrivateServer | undefined {
  try {
    return options.attach || options.shared ? undefined : launch(options)
  } catch {
    // The first request tries again, and tells the editor what is wrong.
    return undefined
  }
}

async function serve(): Promise<void> {
  const flags = program.opts<Flags>()
  const options = serverOptions(flags)
  if (flags.login) process.exit((await import("./login.ts")).login(options.opencode))
  const early = launchEarly(options)
  const sessions = {
    drainMs: flags.drainTimeout,
    keepRunning: false,
    defaults: [],
    budget: {},
    denyTools: [],
    maps: [],
  }
  await (await import("./serve.ts")).serve({ ...options, early }, sessions, {})
  process.exit(0)
}

program.action(serve)
// So that only the command has to change in a setting that was made for `opencode acp`.
program.command("acp", { hidden: true }).action(serve)

program
  .command("doctor")
  .description("check Node, opencode, the server and the provider login; spends no tokens")
  .addOption(flag("--json", "print the checks as JSON"))
  .action(async ({ json }: { json?: boolean }) => {
    const { doctor } = await import("./doctor.ts")
    process.exitCode = (await doctor(serverOptions(program.opts()), json === true)) ? 0 : 1
  })

program
  .command("config")
  .description("print the setting for a client, with absolute paths and the options given here")
  .addArgument(new Argument("<client>").choices(CLIENTS))
  .action((client: Client) => printConfig(client, program))

program
  .command("reap <marker> <pid> [groups...]", { hidden: true })
  .action(async (marker: string, pid: string, groups: string[]) => {
    const problem = await reapAsGuard(marker, pid, groups)
    if (problem) throw new Error(problem)
  })

program.parseAsync().catch((cause: Error) => program.error(`error: ${redact(cause.message)}`))
