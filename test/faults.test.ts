// The scenarios of `npm run faults`, except those that spend most of a minute waiting.
import assert from "node:assert/strict"
import { after, before, describe, test } from "node:test"
import { SCENARIOS } from "../scripts/faults/all.ts"
import { runScenario } from "../scripts/faults/scenario.ts"
import { nesting } from "./lab/home.ts"
import { MAJORS, versions } from "./lab/install.ts"
import { startLab, type Lab } from "./lab/lab.ts"

for (const major of MAJORS)
  describe(`faults on opencode ${versions[major]}`, { concurrency: 3 }, () => {
    let lab: Lab
    before(async () => void (lab = await startLab(major, nesting(major))))
    after(() => lab.close())

    for (const scenario of SCENARIOS.filter(({ seconds = 0 }) => seconds < 30))
      // The protocol edge is the same for both majors, and has no part in what happens to a server process.
      for (const protocol of major === 2 && scenario.server !== "own" ? ([1, 2] as const) : ([1] as const))
        test(`${scenario.name} in ACP ${protocol}: ${scenario.about}`, async (t) => {
          const { status, detail } = await runScenario(scenario, lab, { protocol })
          if (status === "not applicable") return t.skip(detail)
          assert.equal(status, "pass", detail)
        })
  })
