// Installs the package outside the checkout, as a user would, and runs a turn. With --git, from the repository's URL.
import assert from "node:assert/strict"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { spawnSync } from "cross-spawn"
import { write } from "../test/lab/home.ts"
import { root } from "../test/lab/install.ts"
import { startLab } from "../test/lab/lab.ts"

function npm(cwd: string, ...args: string[]) {
  const { status, stdout, stderr } = spawnSync("npm", args, { cwd, encoding: "utf8" })
  assert.equal(status, 0, stderr)
  return stdout.trim().split("\n").at(-1)!
}

const lab = await startLab(2)
try {
  const folder = join(lab.home, "installed here")
  write(join(folder, "package.json"), "{}")
  const source = process.argv.includes("--git")
    ? `git+${pathToFileURL(root)}`
    : join(folder, npm(root, "pack", "--pack-destination", folder))
  npm(folder, "install", "--no-audit", "--no-fund", source)
  const editor = await lab.editor({ command: [join(folder, "node_modules", ".bin", "acp-opencode")], server: false })
  const { stopReason, text } = await editor.prompt(await editor.newSession(), lab.model.script("Installed.").tag)
  assert.deepEqual([stopReason, text], ["end_turn", "Installed."])
  await editor.close()
  console.log(`Installed from ${source}, and ran a turn.`)
} finally {
  await lab.close()
}
