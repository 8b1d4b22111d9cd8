// The scenarios of `npm run faults`, except the slowest. They would take `npm test` past five minutes, so CI runs them after it.
import assert from "node:assert/strict"
import { after, before, describe, test } from "node:test"
import { SCENARIOS } from "../../scripts/faults/all.ts"
import { runScenario } from "../../scripts/faults/scenario.ts"
import { nesting } from "../lab/home.ts"
import { MAJORS, versions } from "../lab/install.ts"
import { startLab, type Lab } from "../lab/lab.ts"

for (const major of MAJORS)
  describe(`faults on opencode ${versions[major]}, in ACP ${major}`, { concurrency: 3 }, () => {
    // The protocol edge is the same for both majors, so each of them tries one.
    const protocol = major
    let lab: Lab
    before(async () => void (lab = await startLab(major, nesting(major))))
    after(() => lab.close())

    // Private servers are costly to start, and the same code watches both majors'.
    for (const scenario of SCENARIOS.filter(
      ({ seconds = 0, server }) => seconds < 30 && (major === 2 || server !== "own"),
    ))
      test(`${scenario.name}: ${scenario.about}`, async (t) => {
        const { status, detail } = await runScenario(scenario, lab, { protocol })
        if (status === "not applicable") return t.skip(detail)
        assert.equal(status, "pass", detail)
      })
  })
