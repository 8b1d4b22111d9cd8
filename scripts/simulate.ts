// npm run simulate -- [CASES] [SEED]
import { spawn } from "node:child_process"
import { once } from "node:events"
import { availableParallelism } from "node:os"
import { check } from "../test/simulation/simulation.ts"

/** Each batch has its own seed and process, so a run draws the same cases on any number of cores. */
const BATCH = 25_000

const [cases = 1_000_000, seed = Date.now() % 2 ** 30] = process.argv.slice(2).map(Number)
if (cases <= BATCH) {
  await check(cases, seed)
  console.log(`${cases} cases from seed ${seed} held.`)
} else {
  let [next, failed] = [0, 0]
  const work = async () => {
    while (next * BATCH < cases) {
      const batch = [Math.min(BATCH, cases - next * BATCH), seed + next++].map(String)
      const child = spawn(process.execPath, [...process.execArgv, process.argv[1], ...batch], { stdio: "inherit" })
      if ((await once(child, "exit"))[0] !== 0) failed++
    }
  }
  await Promise.all(Array.from({ length: availableParallelism() }, work))
  console.log(failed > 0 ? `${failed} of ${next} batches failed.` : `All ${cases} cases from seed ${seed} held.`)
  process.exitCode = Math.min(failed, 1)
}
