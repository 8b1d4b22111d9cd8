// Installs the opencodes that the tests need, then runs them. Node 20 expands no pattern, and neither does cmd.exe.
import { spawnSync } from "node:child_process"
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { MAJORS, opencodeBinary, root } from "../test/lab/install.ts"

for (const major of MAJORS) opencodeBinary(major)
const named = process.argv.slice(2)
const all = readdirSync(join(root, "test")).filter((name) => name.endsWith(".test.ts"))
const files = named.length > 0 ? named : all.map((name) => join("test", name))
const { status } = spawnSync(
  process.execPath,
  ["--import", "tsx", "--test", "--test-concurrency=2", "--test-reporter=spec", ...files],
  { cwd: root, stdio: "inherit", env: { ...process.env, LAB_LIGHT: "1" } },
)
process.exit(status ?? 1)
