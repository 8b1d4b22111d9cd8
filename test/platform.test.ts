// How opencode is found and how its processes are ended. What only Windows can show is in `npm run check:wine`.
import assert from "node:assert/strict"
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { chmodSync, existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { describe, test, type TestContext } from "node:test"
import { Family } from "../src/opencode/server/family.ts"
import { majorOf } from "../src/opencode/server/identify.ts"
import { packagedVersion } from "../src/opencode/server/locate.ts"
import { readPs, readTable } from "../src/opencode/server/process-table.ts"
import { launch } from "../src/opencode/server/process.ts"
import { behindShim } from "../src/opencode/server/program.ts"
import { reap, whileBusy } from "../src/opencode/server/reaper.ts"
import { OURS } from "./lab/editor.ts"
import { write } from "./lab/home.ts"
import { opencodeBinary, root } from "./lab/install.ts"
import { stdioServer } from "./lab/mcp.ts"
import { eventually, gone, isAlive, POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

function folder(t: TestContext) {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "acp-lab-")))
  t.after(() => rmSync(path, { recursive: true, force: true }))
  return path
}

function script(path: string, text: string) {
  write(path, `#!/bin/sh\n${text}\n`)
  chmodSync(path, 0o755)
  return path
}

test("the oldest versions that pass the tests are accepted, and none before them", () => {
  assert.deepEqual(["1.18.15", "1.18.100", "1.19.0", "2.1.0", "2.10.0-beta.1"].map(majorOf), [1, 1, 1, 2, 2])
  for (const version of ["1.17.19", "1.18.3", "1.18.14", "2.0.9", "3.1.0", "local"])
    assert.throws(() => majorOf(version), /is not supported/, version)
})

describe("finding opencode", { skip: !POSIX }, () => {
  const login = (cwd: string, env: object, ...args: string[]) =>
    spawnSync(OURS[0], [OURS[1], "--login", ...args], { cwd, env: { HOME: "", ...env }, encoding: "utf8" })

  test("no program of the project is run, whatever PATH and HOME hold", (t) => {
    const [project, bin] = [folder(t), folder(t)]
    for (const name of ["opencode", "bin/opencode", ".opencode/bin/opencode", "helper"])
      script(join(project, name), ": > planted")
    script(join(bin, "opencode"), "helper; echo installed")
    for (const PATH of [`:${bin}`, `.:${bin}`, `bin:${bin}`, `${bin}:`])
      assert.equal(login(project, { PATH }).stdout, "installed\n", PATH)
    assert.equal(login(project, { PATH: `.:${bin}` }, "--opencode", "opencode").stdout, "installed\n")
    assert.equal(login(project, { PATH: "" }, "--opencode", join(bin, "opencode")).stdout, "installed\n")
    for (const PATH of ["", undefined]) assert.match(login(project, { PATH }).stderr, /not installed/)
    assert.equal(existsSync(join(project, "planted")), false)
  })

  test("one in the project is run when a path names it", (t) => {
    const project = folder(t)
    script(join(project, "opencode"), "echo named")
    assert.equal(login(project, {}, "--opencode", "./opencode").stdout, "named\n")
  })

  test("a package manager's shim stands for its program, and the user's own wrapper for itself", (t) => {
    const prefix = folder(t)
    const [shim, program] = [join(prefix, "opencode.cmd"), join(prefix, "node_modules/opencode-ai/bin/opencode.exe")]
    write(program, "")
    write(join(program, "../../package.json"), '{"name":"opencode-ai","version":"1.19.5"}')
    for (const here of ["%dp0%", "%~dp0"]) {
      write(shim, `@ECHO off\r\n"${here}\\node_modules\\opencode-ai\\bin\\opencode.exe"   %*\r\n`)
      assert.deepEqual([behindShim(shim), packagedVersion(shim)], [program, "1.19.5"])
    }
    write(shim, '@set KEY=1\r\n"%~dp0\\real\\opencode.exe" %*\r\n')
    assert.equal(behindShim(shim), shim)
  })
})

describe("ending a server's processes", { skip: !POSIX }, () => {
  const MARKER = `ACP_OPENCODE_SERVER_${process.pid.toString(16).padStart(16, "0")}`

  /** A server whose command has no environment and a group of its own, in which it has left a daemon. */
  const SERVER = `const command = "daemon=$(/bin/sleep 60 >/dev/null & echo $!); echo $$ $daemon; exec /bin/sleep 60"
    require("child_process").spawn("/bin/sh", ["-c", command], { env: {}, detached: true, stdio: "inherit" })`

  async function fakeServer() {
    const child = spawn(process.execPath, ["-e", SERVER], { detached: true, stdio: ["ignore", "pipe", "ignore"] })
    const commands = String(await once(child.stdout, "data")).split(" ")
    return { pid: child.pid!, commands: commands.map(Number) }
  }

  function sleeper(t: TestContext) {
    const child = spawn("/bin/sleep", ["60"], { detached: true, stdio: "ignore" })
    t.after(() => child.kill())
    return child.pid!
  }

  const row = (pid: number, group: number, started: number, environment = "PATH=/bin") => ({
    pid,
    parent: 1,
    group,
    started,
    environment: () => environment,
  })
  const us = row(process.pid, process.pid, 100)

  for (const [name, read] of [
    ["this system's list", readTable],
    ["a `ps` that shows no environment", () => readPs()],
  ] as const)
    test(`commands without the marker do not outlive a crashed server, by ${name}`, async (t) => {
      const [server, bystander] = [await fakeServer(), sleeper(t)]
      const family = new Family(MARKER, server.pid, read)
      assert.equal(await family.hasCommands(2), true)
      process.kill(server.pid, "SIGKILL")
      await gone(server.pid)
      assert.equal(await reap(family), undefined)
      assert.deepEqual([...server.commands, bystander].map(isAlive), [false, false, true])
    })

  test("the guard ends what we had seen, when we and the server are both killed", async () => {
    const adapter = `import { spawn } from "node:child_process"
      import { once } from "node:events"
      import { Family } from "./src/opencode/server/family.ts"
      import { watchFamily } from "./src/opencode/server/reaper.ts"
      const server = spawn(process.execPath, ["-e", ${JSON.stringify(SERVER)}], { detached: true })
      const reaper = watchFamily(new Family("${MARKER}", server.pid), 2)
      process.stdout.write((await once(server.stdout, "data"))[0])
      await reaper.hasCommands()
      server.on("exit", () => process.kill(process.pid, "SIGKILL")).kill("SIGKILL")`
    const args = ["--input-type=module", "-e", adapter, OURS[1]]
    const { stdout, stderr } = spawnSync(process.execPath, args, { cwd: root, encoding: "utf8" })
    assert.match(stdout + stderr, /^\d+ \d+\n$/)
    await gone(...stdout.split(" ").map(Number))
  })

  test("neither a program that ran before us nor a group that reuses an id is taken for ours", async () => {
    let table = [
      us,
      row(10, 10, 101),
      row(20, 20, 102, `${MARKER}=1`),
      row(30, 30, 50),
      row(31, 30, 102, `${MARKER}=1`),
    ]
    const family = new Family(MARKER, 10, async () => table)
    const members = async () => (await family.members()).map(({ pid }) => pid)
    assert.deepEqual(await members(), [10, 20, 31])
    table = [us, row(11, 10, 200), row(20, 20, 200), row(21, 20, 200), row(30, 30, 50)]
    assert.deepEqual(await members(), [11])
  })

  test("an orphan that shows no environment may be a command, and is not ended on that guess", async () => {
    const family = (environment: string) => new Family(MARKER, 10, async () => [us, row(41, 40, 102, environment)])
    assert.deepEqual(
      [await family("").hasCommands(1), await family("").members(), await family("PATH=/bin").hasCommands(1)],
      [true, [], false],
    )
  })

  test("a process that does not end is reported", async (t) => {
    const pid = sleeper(t)
    const family = new Family(MARKER, pid, async () => [us, row(pid, pid, 101)])
    assert.match((await reap(family, 20))!, new RegExp(`may still be running: process ${pid} did not end`))
  })

  test("without a list of processes the server's group is ended, and that is reported", async (t) => {
    const pid = sleeper(t)
    const family = new Family(MARKER, pid, () => Promise.reject(new Error("no ps")))
    assert.match((await reap(family))!, /may still be running.*no ps/)
    await gone(pid)
  })

  test("processes are listed each second of work, once after it, and then once a minute", async (t) => {
    let [user, looks] = [0, 0]
    t.mock.timers.enable({ apis: ["setTimeout"] })
    t.mock.method(process, "cpuUsage", () => ({ user, system: 0 }))
    t.after(whileBusy(async () => void looks++))
    const pass = async (seconds: number, microsecondsEach: number) => {
      ;[user, looks] = [microsecondsEach, 0]
      for (let second = 0; second < seconds; second++)
        await new Promise((next) => (t.mock.timers.tick(1000), setImmediate(next)))
      return looks
    }
    assert.deepEqual([await pass(3, 10_000), await pass(59, 300), await pass(120, 300)], [3, 1, 2])
  })
})

const LANGUAGE_SERVER = `require("fs").writeFileSync("lsp", String(process.pid))
  process.stdin.once("data", (request) => {
    const reply = '{"jsonrpc":"2.0",' + /"id":\\d+/.exec(request) + ',"result":{"capabilities":{}}}'
    process.stdout.write("Content-Length: " + reply.length + "\\r\\n\\r\\n" + reply)
  })`

const lsp = { lab: { command: [process.execPath, "-e", LANGUAGE_SERVER], extensions: [".lab"] } }

onEachMajor("a private server", { config: { lsp } }, (lab) => {
  test("has commands while a shell or its daemon lives, and none for its helpers", { skip: !POSIX }, async (t) => {
    const ours = process.env
    // As if the editor had been started by another opencode's command.
    process.env = { ...lab.env, OPENCODE_TERMINAL: "1" }
    process.chdir(lab.cwd)
    const server = launch({ opencode: opencodeBinary(lab.major), warn: assert.fail })
    process.chdir(root)
    process.env = ours
    t.after(server.stop)
    const { url, password } = await server.address
    const editor = await lab.editor({ server: url, env: { OPENCODE_PASSWORD: password } })
    editor.betweenTurns = true
    const session = await editor.newSession({ mcpServers: [stdioServer("notes", { PID_FILE: join(lab.cwd, "mcp") })] })
    const call = (tool) => editor.prompt(session, lab.model.script([tool], "Done").tag)
    const pidIn = (name: string, path = join(lab.cwd, name)) =>
      eventually(() => existsSync(path) && Number(readFileSync(path, "utf8")), `${name} runs`)
    // opencode's own short runs of Git count while they last.
    const hasNone = () => eventually(async () => !(await server.hasCommands()), "it has no commands")

    write(join(lab.cwd, "a.lab"), "text")
    await call(lab.tools.read("a.lab"))
    // 2.x runs no language servers.
    const helpers = [await pidIn("mcp"), ...(lab.major === 1 ? [await pidIn("lsp")] : [])]
    await hasNone()

    await call(lab.tools.shell("sleep 60 >/dev/null 2>&1 & echo $! > daemon"))
    assert.equal(await server.hasCommands(), true)
    process.kill(await pidIn("daemon"))
    await hasNone()
    assert.ok(helpers.every(isAlive))

    void call(lab.tools.shell("echo $$ > shell; exec env -i sleep 60", lab.major === 2 ? { background: true } : {}))
    const shell = await pidIn("shell")
    assert.equal(await server.hasCommands(), true)
    await server.stop()
    assert.deepEqual([shell, ...helpers].filter(isAlive), [])
    editor.process.kill("SIGKILL")
  })
})
