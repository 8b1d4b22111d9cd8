import { cpus, totalmem } from "node:os"
import { setTimeout as sleep } from "node:timers/promises"
import { Command, Option } from "commander"
import { versions, type Major } from "../../test/lab/install.ts"
import { startLab } from "../../test/lab/lab.ts"
import { table } from "../table.ts"
import { atRest, everyday, floor, lostOutcome, oneMoreWindow, review } from "./everyday.ts"
import { job } from "./jobs.ts"
import { AGENTS, answered, cpuMs, launch, peakMegabytes, quantile, timed, type Agent, type Note } from "./measure.ts"
import { WIDE } from "./wide.ts"

const PATIENCE_S = 240

const program = new Command("npm run bench --")
  .description("Runs acp-opencode and `opencode acp` in turns, on the same binary and scripted model. Linux only.")
  .option("--rounds <n>", "rounds for each agent (default: 7, or 1 with --wide)")
  .option("--wide [name]", "large inputs in place of everyday use; only those whose name holds this text")
  .option("--scale <factors>", "multiples of each large input's usual size", "0.1,1")
  .addOption(new Option("--opencode <major>", "one major only").choices(["2", "1"]))
  .parse()
const flags = program.opts()
const rounds = Number(flags.rounds ?? (flags.wide ? 1 : 7))
const scales: number[] = flags.scale.split(",").map(Number)
if (process.platform !== "linux") program.error("error: the benchmark reads /proc, and so needs Linux")

const round = (value: number) => (value < 10 ? value.toFixed(1) : value.toFixed(0))
const spread = (values?: number[]) =>
  !values
    ? "–"
    : round(quantile(values, 0.5)) +
      (values.length > 1 ? ` (${round(Math.min(...values))}–${round(Math.max(...values))})` : "")

async function inTurns(work: (agent: Agent) => Promise<void>) {
  // Who goes first changes, so that neither always finds the caches warm.
  for (let n = 0; n < rounds; n++) for (const agent of n % 2 ? AGENTS.toReversed() : AGENTS) await work(agent)
}

async function runEveryday(major: Major, noteFor: (agent: Agent) => Note) {
  const lab = await startLab(major)
  // The first start creates the database.
  await oneMoreWindow(lab, "built-in", () => {}, false)
  await inTurns((agent) => everyday(lab, agent, noteFor(agent)))
  await oneMoreWindow(lab, "ours", () => {}, false)
  await inTurns((agent) => oneMoreWindow(lab, agent, noteFor(agent), false))
  await inTurns((agent) => atRest(lab, agent, noteFor(agent)))
  await inTurns((agent) => job(lab, agent, noteFor(agent)))
  for (const ours of major === 2 ? [lostOutcome, review, floor] : [floor])
    for (let n = 0; n < rounds; n++) await ours(lab, noteFor("ours"))
  await lab.close()
  if (major === 1) return
  const serviced = await startLab(major)
  await serviced.service()
  await oneMoreWindow(serviced, "ours", () => {}, true)
  await inTurns((agent) => oneMoreWindow(serviced, agent, noteFor(agent), true))
  await serviced.close()
}

async function runWide(major: Major, noteFor: (agent: Agent) => Note) {
  for (const wide of WIDE.filter(({ name }) => flags.wide === true || name.includes(flags.wide)))
    for (const size of scales.map((scale) => Math.round(wide.size * scale))) {
      const name = `${size.toLocaleString("en")} ${wide.name}`
      console.error(name)
      const lab = await startLab(major, wide.home?.(size))
      const seeded = (await wide.seed?.(lab, size)) ?? undefined
      await inTurns(async (agent) => {
        if ((wide.attached || wide.oursOnly) && agent !== "ours") return
        const editor = await (wide.attached ? lab.launch({ lean: true }) : launch(lab, agent))
        await editor.initialize()
        const session = await editor.newSession()
        await answered(editor, session, "Warm up")
        await wide.prepare?.(lab, editor, session)
        const [cpu, figures] = [cpuMs(lab, editor), {}]
        try {
          const hang = sleep(PATIENCE_S * 1000).then(() => Promise.reject(new Error(`no answer in ${PATIENCE_S} s`)))
          const time = await timed(async () =>
            Object.assign(figures, await Promise.race([wide.run(lab, editor, session, size, seeded, agent), hang])),
          )
          const all = {
            "time (ms)": time,
            ...(!wide.timeOnly && {
              "CPU (ms)": cpuMs(lab, editor) - cpu,
              "peak memory (MB)": peakMegabytes(lab, editor),
            }),
            ...figures,
          }
          for (const [figure, value] of Object.entries(all)) noteFor(agent)(`${name}: ${figure}`, value)
        } catch (cause: any) {
          console.log(`${agent} failed at ${name}: ${cause.message.slice(0, 200)}`)
        }
        await editor.kill()
      })
      await lab.close()
    }
}

console.log(
  `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}. Medians (least–most) of ${rounds} rounds.`,
)
for (const major of (flags.opencode ? [Number(flags.opencode)] : [2, 1]) as Major[]) {
  const samples = new Map<string, Partial<Record<Agent, number[]>>>()
  const noteFor = (agent: Agent) => (figure: string, value: number) => {
    const row = samples.get(figure) ?? {}
    samples.set(figure, { ...row, [agent]: [...(row[agent] ?? []), value] })
  }
  await (flags.wide ? runWide : runEveryday)(major, noteFor)
  const rows = [...samples].map(([figure, { ours, "built-in": theirs }]) => {
    const ratio = ours && theirs && quantile(theirs, 0.5) / quantile(ours, 0.5)
    return [
      figure,
      spread(ours),
      spread(theirs),
      ratio && Number.isFinite(ratio) && /\((ms|MB)\)$/.test(figure) ? `${ratio.toFixed(2)}x` : "–",
    ]
  })
  console.log(`\n${table([[`opencode ${versions[major]}`, "acp-opencode", "opencode acp", "ratio"], ...rows])}`)
}
process.exit(0)
