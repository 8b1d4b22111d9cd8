// Reads the command line and starts the server. All else is loaded afterwards, while the server boots.
import { Argument } from "commander"
import { reapAsGuard } from "../opencode/server/reaper.ts"
import { log } from "../session/model/log.ts"
import { redact } from "../session/model/secrets.ts"
import { CLIENTS, printConfig, type Client } from "./config.ts"
import type { JobFlags } from "./job/input.ts"
import { command, flag, repeated, type Flags } from "./options.ts"
import { PAUSES, serverOptions, sessionOptions, withEarlyServer } from "./setup.ts"

const program = command()
const isJob = process.argv.slice(2).some((word) => word === "run" || word === "wait" || word === "cancel")
program.exitOverride(({ exitCode }) => process.exit(exitCode && isJob ? 2 : exitCode))

async function serve(): Promise<void> {
  const flags = program.opts<Flags>()
  const [sessions, options] = [sessionOptions(flags), serverOptions(flags)]
  if (flags.login) process.exit((await import("./login.ts")).login(options.opencode))
  if (flags.keepRunning) log(PAUSES)
  const server = withEarlyServer(options)
  await (await import("./serve.ts")).serve(server, sessions, { frameBytes: flags.maxFrame })
  process.exit(0)
}

program.action(serve)
// So that only the command has to change in a setting that was made for `opencode acp`.
program.command("acp", { hidden: true }).action(serve)

const job = (name: "run" | "wait" | "cancel") => async (words: string | string[], own: JobFlags) => {
  const given = program.opts<Flags>()
  // Without --server, the service is the one place where a turn can be running by itself.
  const more =
    name === "run" ? { keepRunning: given.keepRunning || own.detach } : { keepRunning: false, shared: !given.server }
  const flags = { ...given, ...more }
  const [sessions, options] = [sessionOptions(flags), serverOptions(flags)]
  const server = withEarlyServer(options)
  const { runJob } = await import("./job/job.ts")
  process.exit(await runJob(name, [words].flat().join(" "), own, server, sessions))
}

program
  .command("run")
  .description("run one turn, and print its final answer")
  .argument("[prompt...]", "what to ask (default: stdin)")
  .addOption(flag("--json", "print one JSON object with the outcome"))
  .addOption(flag("--schema <file>", "make the answer JSON that matches this JSON Schema").conflicts("detach"))
  .addOption(flag("--file <path>", "attach a file; can be repeated").argParser(repeated(String)))
  .addOption(flag("--session <id>", "go on in this session").conflicts("continue"))
  .addOption(flag("--continue", "go on in this folder's latest session"))
  .addOption(flag("--system-prompt <text>", "add to the agent's instructions"))
  .addOption(flag("--detach", "leave the turn running in the server, and print the session's id"))
  .action(job("run"))

program
  .command("wait")
  .description("follow a session's running turn, or report its last one, as `run` would")
  .argument("<id>")
  .addOption(flag("--json", "print one JSON object with the outcome"))
  .action(job("wait"))

program.command("cancel").description("stop a session's running turn").argument("<id>").action(job("cancel"))

program
  .command("doctor")
  .description("check Node, opencode, the server, the configuration and the login; spends no tokens")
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
