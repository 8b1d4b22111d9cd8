// Installs the opencodes that the tests need, then runs them.
import { spawnSync } from "node:child_process"
import { MAJORS, opencodeBinary, root } from "../test/lab/install.ts"

for (const major of MAJORS) opencodeBinary(major)
const named = process.argv.slice(2)
const files = named.length > 0 ? named : ["test/*.test.ts"]
const { status } = spawnSync(process.execPath, ["--test", "--test-concurrency=2", "--test-reporter=spec", ...files], {
  cwd: root,
  stdio: "inherit",
  env: { ...process.env, LAB_LIGHT: "1" },
})
process.exit(status ?? 1)
