import { Command, Option } from "commander"
import which from "which"
import { nesting } from "../../test/lab/home.ts"
import { opencodeBinary, versions, type Major } from "../../test/lab/install.ts"
import { startLab } from "../../test/lab/lab.ts"
import { table } from "../table.ts"
import { SCENARIOS } from "./all.ts"
import { runScenario, type Result } from "./scenario.ts"

const program = new Command("npm run faults --")
  .description("Makes faults happen to an ACP agent on real opencode, and checks its answers.")
  .option("--list", "list the scenarios")
  .option("--only <names>", "run these scenarios, separated by commas")
  .option("--long", "include the scenario that takes five minutes")
  .option("--agent <command>", "another agent; {opencode} stands for the lab's binary, {server} for a URL to attach to")
  .addOption(new Option("--opencode <major>", "one major only").choices(["2", "1"]))
  .addOption(new Option("--acp <version>", "the protocol version").choices(["1", "2"]).default("1"))
  .option("--json", "print the results as JSON")
  .parse()
const flags = program.opts()

const names: string[] | undefined = flags.only?.split(",").map((name: string) => name.trim())
for (const name of names ?? [])
  if (!SCENARIOS.some((known) => known.name === name))
    program.error(`error: no scenario is named "${name}"; see --list`)
const chosen = SCENARIOS.filter(({ name, seconds = 0 }) =>
  names ? names.includes(name) : flags.long || flags.list || seconds < 300,
)

if (flags.list) {
  const listed = chosen.map(({ name, about }) => ({ name, about }))
  console.log(
    flags.json ? JSON.stringify(listed, null, 2) : table([["scenario", "fault"], ...listed.map(Object.values)]),
  )
  process.exit(0)
}

const runs: { opencode: string; results: Result[] }[] = []
for (const major of (flags.opencode ? [Number(flags.opencode)] : [2, 1]) as Major[]) {
  const words = flags.agent?.match(/"[^"]*"|'[^']*'|\S+/g)?.map((word: string) => word.replace(/^(["'])(.*)\1$/, "$2"))
  const command = words?.map((word: string) => word.replace("{opencode}", opencodeBinary(major)))
  if (command && !which.sync(command[0], { nothrow: true })) program.error(`error: there is no program "${command[0]}"`)
  const lab = await startLab(major, nesting(major))
  const results: Result[] = []
  const queue = chosen.entries()
  // Most of a scenario is waiting.
  const workers = Array.from({ length: 3 }, async () => {
    for (const [index, scenario] of queue) {
      const { name, status, detail, seconds } = (results[index] = await runScenario(scenario, lab, {
        command,
        protocol: Number(flags.acp) as 1 | 2,
      }))
      console.error(`opencode ${versions[major]}  ${name}: ${status}${detail ? ` (${detail})` : ""}, ${seconds} s`)
    }
  })
  await Promise.all(workers)
  await lab.close()
  runs.push({ opencode: versions[major], results })
}

const rows = chosen.map(({ name }, index) => [name, ...runs.map(({ results }) => results[index].status)])
const report = { agent: flags.agent ?? "acp-opencode", acp: Number(flags.acp), runs }
console.log(
  flags.json
    ? JSON.stringify(report, null, 2)
    : table([["scenario", ...runs.map(({ opencode }) => `opencode ${opencode}`)], ...rows]),
)
process.exit(runs.some(({ results }) => results.some(({ status }) => status === "miss")) ? 1 : 0)
