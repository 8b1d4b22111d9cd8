// npm run simulate -- [CASES] [SEED]
import { check } from "../test/simulation/simulation.ts"

const [cases = 1_000_000, seed = Date.now() % 2 ** 31] = process.argv.slice(2).map(Number)
console.log(`Simulating ${cases} cases from seed ${seed}`)
check(cases, seed)
console.log("All held.")
