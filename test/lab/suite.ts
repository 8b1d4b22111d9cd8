import assert from "node:assert/strict"
import { after, afterEach, before, describe } from "node:test"
import type { HomeOptions } from "./home.ts"
import { MAJORS, versions, type Major } from "./install.ts"
import { startLab, type Lab } from "./lab.ts"

/** Runs the same tests on each major. After each test, all frames that it saw must have been in order. */
export function onEachMajor(
  name: string,
  options: HomeOptions | ((major: Major) => HomeOptions),
  tests: (lab: Lab) => void,
) {
  for (const major of MAJORS)
    describe(`${name} on opencode ${versions[major]}`, { timeout: Number(process.env.LAB_TIMEOUT ?? 240_000) }, () => {
      const lab = { major } as Lab
      before(
        async () =>
          void Object.assign(lab, await startLab(major, typeof options === "function" ? options(major) : options)),
      )
      afterEach(async () => assert.deepEqual(await lab.closeEditors(), []))
      after(() => lab.close())
      tests(lab)
    })
}
