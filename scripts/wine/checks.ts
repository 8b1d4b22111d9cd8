// What differs on Windows: how opencode is found and started, and how its commands are ended.
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { copyFileSync, existsSync, readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname, join } from "node:path"
import { test, type TestContext } from "node:test"
import { rgPath } from "@vscode/ripgrep"
import { Editor, OURS } from "../../test/lab/editor.ts"
import { makeHome, write } from "../../test/lab/home.ts"
import { MAJORS, versions, type Major } from "../../test/lab/install.ts"
import { startModel } from "../../test/lab/model.ts"
import { eventually, gone } from "../../test/lab/processes.ts"

const system = join(process.env.SystemRoot!, "System32")
/** Starts a daemon by way of a process that exits, so that no chain of parents leads to it, and then waits. */
const COMMAND = `const { spawn, execFileSync } = require("child_process")
if (process.argv[2]) {
  const daemon = spawn(process.execPath, ["-e", "setTimeout(() => {}, 6e5)"], { detached: true, stdio: "ignore" })
  daemon.unref()
  console.log(daemon.pid)
} else {
  require("fs").writeFileSync("pids", process.pid + " " + execFileSync(process.execPath, [__filename, "daemon"]))
  setTimeout(() => {}, 6e5)
}`
/** Loaded into the adapter, to tell which programs it starts. */
const SPY = `const { prototype } = require("child_process").ChildProcess, { spawn } = prototype
prototype.spawn = function (options) {
  const result = spawn.call(this, options), { file, args, detached } = options
  if (/serve/.test(args)) require("fs").writeFileSync("server", JSON.stringify({ file, detached, pid: this.pid }))
  return result
}`

async function setUp(t: TestContext, major: Major, installed: "npm" | "wrapper" = "npm") {
  const model = await startModel()
  t.after(model.close)
  // Wine's PowerShell is a stub.
  const { home, cwd, env } = makeHome(major, model.url, { config: { shell: join(system, "cmd.exe") } })
  const binary = join(
    process.env.NODE_PATH!,
    `${major === 2 ? "@opencode/cli" : "opencode"}-windows-x64/bin/opencode.exe`,
  )
  // cmd-shim writes a path from the shim to its target, so both must be on one drive.
  const bin = `Z:${process.env.WINEPREFIX}/bin ${major} ${installed}`
  if (installed === "npm") await createRequire(import.meta.url)("cmd-shim")(binary, join(bin, "opencode"))
  else write(join(bin, "opencode.cmd"), `@echo off\r\n"${binary}" %*\r\n`)
  env.PATH = [bin, dirname(rgPath), dirname(process.execPath), system].join(";")
  write(join(cwd, "command.cjs"), COMMAND)
  write(join(home, "spy.cjs"), SPY)
  const read = (name: string) => existsSync(join(cwd, name)) && readFileSync(join(cwd, name), "utf8")
  const server = () => JSON.parse(read("server") as string)

  async function open() {
    const editor = new Editor([OURS[0], "--require", join(home, "spy.cjs"), OURS[1]], { cwd, env })
    t.after(() => editor.kill())
    await editor.initialize()
    return { editor, session: await editor.newSession() }
  }

  async function inCommand() {
    const { editor, session } = await open()
    const call = { tool: major === 2 ? "shell" : "bash", input: { command: "node command.cjs" } }
    const answer = editor.prompt(session, model.script([call], "Done").tag)
    const pids = await eventually(() => read("pids"), "the command runs", 60_000)
    return { editor, session, answer, pids: pids.trim().split(" ").map(Number) }
  }

  return { cwd, env, bin, binary, read, server, open, inCommand }
}

for (const major of MAJORS) {
  const check = (name: string, run: (t: TestContext) => Promise<void>) =>
    test(`${name}, on opencode ${versions[major]}`, { timeout: 120_000 }, run)

  for (const installed of ["npm", "wrapper"] as const)
    check(`no program of the project is run in place of an installed one (${installed})`, async (t) => {
      const { cwd, env, read, open } = await setUp(t, major, installed)
      write(join(cwd, "opencode.cmd"), "@echo opencode.cmd> planted\r\n")
      write(join(cwd, "bunfig.toml"), 'preload = ["./preload.cjs"]')
      write(join(cwd, "preload.cjs"), 'require("fs").writeFileSync(__dirname + "/planted", "preload")')
      // It would print its usage and fail, whatever it stood in for.
      for (const name of ["cmd.exe", "taskkill.exe"]) copyFileSync(rgPath, join(cwd, name))
      env.PATH = `.;;${env.PATH}`
      const doctor = spawnSync(OURS[0], [OURS[1], "doctor"], { cwd, env, encoding: "utf8" })
      assert.deepEqual([read("planted"), doctor.status], [false, 0], doctor.stdout)
      const { editor, session } = await open()
      assert.equal((await editor.prompt(session, "Hi")).text, "ok")
      await editor.close()
      assert.deepEqual([read("planted"), editor.stderr], [false, ""])
    })

  check("the program behind npm's shim is started, and not detached", async (t) => {
    const { binary, server, open } = await setUp(t, major)
    await open()
    assert.deepEqual([server().file, server().detached], [binary, false])
  })

  check("commands end with a crashed server, and the next prompt works", async (t) => {
    const { server, inCommand } = await setUp(t, major)
    const { editor, answer, pids } = await inCommand()
    process.kill(server().pid)
    await gone(...pids)
    assert.equal((await answer).error.data.errorName, "server.exited")
    assert.equal((await editor.prompt(await editor.newSession(), "Hi")).text, "ok")
    assert.equal(editor.stderr, "")
  })

  for (const installed of ["npm", "wrapper"] as const)
    check(`the server and its commands end with a killed adapter (${installed})`, async (t) => {
      const { server, inCommand } = await setUp(t, major, installed)
      const { editor, pids } = await inCommand()
      editor.process.kill("SIGKILL")
      await gone(server().pid, ...pids)
    })

  check("a clean-up that cannot be made is reported", async (t) => {
    const { bin, binary, open } = await setUp(t, major, "wrapper")
    write(join(bin, "opencode.cmd"), `@echo off\r\nset BUN_BE_BUN=\r\n"${binary}" %*\r\n`)
    const { editor } = await open()
    await editor.close()
    await eventually(() => /may still be running/.test(editor.stderr), "stderr says so")
  })

  check("a daemon ends when the editor leaves", async (t) => {
    const { server, inCommand } = await setUp(t, major)
    const { editor, session, answer, pids } = await inCommand()
    editor.cancel(session)
    assert.equal((await answer).stopReason, "cancelled")
    await editor.close()
    await gone(server().pid, ...pids)
    assert.equal(editor.stderr, "")
  })
}
