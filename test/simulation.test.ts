import { readFileSync } from "node:fs"
import { test } from "node:test"
import { check, simulate } from "./simulation/simulation.ts"

test("the promise holds under every simulated fault", () => check(1000, 20_270_103))

// Each is too rare for a short run to draw.
const races = readFileSync(new URL("simulation/races.jsonl", import.meta.url), "utf8")
for (const line of races.trim().split("\n")) {
  const { about, ...given } = JSON.parse(line)
  test(`the promise holds where ${about}`, () => simulate(given))
}
