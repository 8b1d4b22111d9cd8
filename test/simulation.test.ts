import { test } from "node:test"
import { check } from "./simulation/simulation.ts"

test("the promise holds under every simulated fault", () => check(1000, 20_270_103))
