// Drives the built command from acpx, set up by `acp-opencode config acpx`: an ask, a resumed session, a lost outcome.
import assert from "node:assert/strict"
import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { OURS } from "../test/lab/editor.ts"
import { write } from "../test/lab/home.ts"
import { install, opencodeBinary } from "../test/lab/install.ts"
import { gate, startLab } from "../test/lab/lab.ts"

const modules = install("acpx", "acpx@0.28")
const lab = await startLab(2, { permissions: { shell: "ask" } })
const run = (program: string, args: string[]) =>
  promisify(execFile)(program, args, { cwd: lab.cwd, env: lab.env }).then(
    ({ stdout }) => ({ code: 0, stdout }),
    ({ code, stdout, stderr }) => ({ code, stdout: stdout + stderr }),
  )

async function acpx(...args: string[]) {
  const program = [join(modules, "acpx", "dist", "cli.js"), "--approve-all", "--ttl", "1", "acp-opencode"]
  const result = await run(process.execPath, [...program, ...args])
  console.log(`$ acpx acp-opencode ${args.join(" ")}\n${result.stdout}`)
  return result
}

try {
  write(
    join(lab.home, ".acpx", "config.json"),
    (await run(OURS[0], [OURS[1], "config", "acpx", "--opencode", opencodeBinary(2)])).stdout,
  )

  const asking = lab.model.script([lab.tools.shell("echo $((6 * 7))")], "That was the answer.")
  assert.match((await acpx("exec", asking.tag)).stdout, /request_permission[^]*42[^]*That was the answer\.[^]*end_turn/)

  // Each of these is a process of its own.
  await acpx("sessions", "new")
  const [session] = /ses_\w+/.exec((await acpx("sessions", "show")).stdout)!
  await acpx("prompt", `Remember the walrus. ${lab.model.script("I will.").tag}`)

  const half = gate()
  const lost = acpx("prompt", lab.model.script(["Half of", half.wait, " it."]).tag)
  await half.reached
  const mend = lab.breakWrites(session)
  half.open()
  const { code, stdout } = await lost.finally(mend)
  assert.ok(code !== 0 && /without recording how the turn ended/.test(stdout))

  const recalling = lab.model.script("The walrus.")
  assert.match((await acpx("prompt", recalling.tag)).stdout, /The walrus\./)
  assert.match(JSON.stringify(recalling.requests[0].messages), /Remember the walrus/)
  console.log("acpx got a true answer each time.")
} finally {
  await acpx("sessions", "close")
  await lab.close()
}
