import assert from "node:assert/strict"
import { chmodSync, mkdirSync, readFileSync, statSync } from "node:fs"
import { createServer } from "node:http"
import { dirname, isAbsolute, join } from "node:path"
import { test } from "node:test"
import { never } from "./lab/editor.ts"
import { API_KEY, write } from "./lab/home.ts"
import { opencodeBinary, versions } from "./lab/install.ts"
import { startLab } from "./lab/lab.ts"
import { stdioServer } from "./lab/mcp.ts"
import { family, gone, POSIX, serversOf } from "./lab/processes.ts"
import { PASSWORD } from "./lab/server.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("the command", { permissions: { shell: "ask" } }, (lab) => {
  /** For what does not depend on the major. */
  const once = { skip: lab.major === 1 }
  const posix = { skip: !POSIX }
  const opening = () => ({ cwd: lab.cwd, mcpServers: [] })
  const line = (id, method, params) => JSON.stringify({ jsonrpc: "2.0", id, method, params })
  const words = (text: string) => [{ type: "text", text }]

  const run = (args: string[], env = {}) => lab.run(args, { env, attach: false })

  function fakeOpencode(script: string) {
    const path = join(lab.project(), "opencode")
    write(path, `#!/bin/sh\n${script}\n`)
    chmodSync(path, 0o755)
    return path
  }

  for (const protocol of [1, 2] as const)
    test(`a piped file in ACP ${protocol} is answered before exit 0, and its ask is refused`, async () => {
      const editor = await lab.launch({ protocol })
      const script = lab.model.script([lab.tools.shell("echo hi")], "Went on. ")
      editor.onAsk = never
      const initialized = editor.initialize()
      const answers = [
        editor.newSession({ _meta: { sessionId: "piped" } }),
        editor.send("session/prompt", { sessionId: "piped", prompt: words(script.tag) }),
        editor.send("session/prompt", { sessionId: "piped", prompt: words(lab.model.script("Second.").tag) }),
      ]
      await Promise.all([editor.close(), initialized, ...answers])
      const shown = editor.shown("piped")
      assert.deepEqual([shown.text, shown.calls[0].status], ["Went on. Second.", "failed"])
      assert.equal(JSON.stringify(editor.frames).match(/"stopReason":"end_turn"/g)?.length, 2)
      assert.match(JSON.stringify(script.requests[1].messages), /Nobody is there/)
    })

  test("input may have a byte-order mark, CRLF, blank lines and no last newline", once, async () => {
    const editor = await lab.launch({ lean: true })
    const ids: number[] = []
    editor.on("frame", ({ id, result }) => result && ids.push(id))
    editor.process.stdin!.write(
      `\ufeff${line(1, "initialize", { protocolVersion: 1 })}\r\n\r\n  \r\n${line(2, "session/new", opening())}`,
    )
    await editor.close()
    assert.deepEqual(ids, [1, 2])
  })

  test("bad input gets an error that names the cause, and the connection lives", async () => {
    const editor = await lab.editor()
    const sessionId = await editor.newSession()
    for (const [method, params, code, cause] of [
      ["session/teleport", {}, -32601, /session\/teleport/],
      ["session/prompt", { sessionId: "ses_nope", prompt: words("Hi") }, -32002, /ses_nope/],
      ["session/load", { sessionId: "ses_nope", ...opening() }, -32002, /ses_nope/],
      ["session/load", { sessionId: "../a b?c", ...opening() }, -32002, /a b\?c/],
      ["session/new", { cwd: "relative/path", mcpServers: [] }, -32602, /absolute.*relative\/path/],
      ["session/new", { cwd: join(lab.cwd, "missing"), mcpServers: [] }, -32602, /missing.*exists/],
      ["session/new", { mcpServers: [] }, -32602, /cwd/],
      ["session/prompt", { sessionId, prompt: [] }, -32602, /empty/],
      ["session/prompt", { sessionId, prompt: words(" \n") }, -32602, /empty/],
      ["session/prompt", { sessionId, prompt: words("x".repeat(33 * 2 ** 20)) }, -32600, /32 MiB/],
      ["_session/steering", { sessionId, prompt: "Hi" }, -32602, /prompt/],
    ] as const) {
      const error = await editor.refusal(method, params)
      assert.deepEqual([error.code, cause.test(JSON.stringify(error))], [code, true], JSON.stringify(error))
    }
    editor.process.stdin!.write(Buffer.from('{"broken":\n"caf\xe9"\n', "latin1"))
    for (const cause of ["not JSON", "not UTF-8"]) assert.equal((await editor.sees(cause)).error.code, -32700)
    assert.equal((await editor.prompt(sessionId, "Hi")).stopReason, "end_turn")
  })

  test("a missing opencode says how to install it", once, async () => {
    const editor = await lab.editor({ server: false, env: { PATH: lab.home, ACP_OPENCODE_OPENCODE: "" } })
    const { message, data } = await editor.refusal("session/new", opening())
    assert.deepEqual([data.errorName, /npm install/.test(message)], ["server.not-installed", true])
  })

  test(
    "initialize does not wait for the server, and one that fails to start is quoted",
    { skip: !POSIX || once.skip },
    async () => {
      const editor = await lab.editor({
        server: false,
        args: ["--opencode", fakeOpencode("until [ -e fail ]; do sleep 0.02; done; echo out of luck >&2; exit 7")],
      })
      write(join(lab.cwd, "fail"), "")
      assert.match((await editor.refusal("session/new", opening())).message, /exit code 7.*\n.*out of luck/)
    },
  )

  test("an unsupported version names the supported ones", once, async (t) => {
    const old = createServer((_, response) => response.end('{"healthy":true,"version":"0.15.2"}'))
    await new Promise((listening) => old.listen(0, "127.0.0.1", () => listening(0)))
    t.after(() => old.close().closeAllConnections())
    const editor = await lab.editor({ server: `http://127.0.0.1:${(old.address() as any).port}` })
    assert.match((await editor.refusal("session/new", opening())).message, /0\.15\.2 is not supported.*2\.x.*1\.x/)
  })

  test("a wrong password is named, and either variable gives the right one", async () => {
    const wrong = await lab.editor({ env: { OPENCODE_PASSWORD: "not-the-password" } })
    const { message, data } = await wrong.refusal("session/new", opening())
    assert.deepEqual(
      [data.errorName, message.includes("OPENCODE_PASSWORD"), message.includes("not-the")],
      ["server.password", true, false],
    )
    assert.ok(
      await (
        await lab.editor({ env: { OPENCODE_PASSWORD: undefined, OPENCODE_SERVER_PASSWORD: PASSWORD } })
      ).newSession(),
    )
  })

  test("with no provider, auth is required at once, and a login is picked up", async (t) => {
    const bare = await startLab(lab.major)
    t.after(bare.close)
    const file = join(bare.configFolder, "opencode.json")
    const configured = readFileSync(file, "utf8")
    write(file, lab.major === 1 ? '{"enabled_providers":["lab"]}' : "{}")
    const editor = await bare.launch({
      server: false,
      capabilities: { auth: { terminal: true }, _meta: { "terminal-auth": true } },
    })
    const [{ id: methodId, args, _meta }] = (await editor.initialize()).authMethods
    assert.deepEqual([methodId, args, _meta["terminal-auth"].args.at(-1)], ["opencode-login", ["--login"], "--login"])
    assert.equal((await editor.refusal("session/new", { cwd: bare.cwd, mcpServers: [] })).code, -32000)
    assert.equal((await editor.refusal("authenticate", { methodId })).code, -32000)
    assert.equal((await editor.request("auth/status")).state, "unauthenticated")
    write(join(bare.cwd, "opencode.json"), configured)
    await editor.request("authenticate", { methodId })
    assert.deepEqual(await editor.request("auth/status"), { state: "authenticated", accounts: [{ label: "lab" }] })
    assert.equal((await editor.prompt(await editor.newSession(), "Hi")).text, "ok")
  })

  test("--login hands over to opencode's own login", posix, async () => {
    const fake = fakeOpencode(`[ "$1" = --version ] && echo ${versions[lab.major]} && exit; echo "$@"; exit 5`)
    const { status, stdout } = await run(["acp", "--login", "--opencode", fake])
    assert.deepEqual([status, stdout], [5, lab.major === 2 ? "auth login --standalone\n" : "auth login\n"])
  })

  test(
    "opencode is found in its own install folder, and the private server is closed to others and ends with us",
    posix,
    async () => {
      const installed = join(lab.home, ".opencode", "bin", "opencode")
      mkdirSync(dirname(installed), { recursive: true })
      // Not a link, which would lead back to the npm package that tells its version.
      write(installed, `#!/bin/sh\nexec "${opencodeBinary(lab.major)}" "$@" 2>&2\n`)
      chmodSync(installed, 0o755)
      const trace = join(lab.home, "private.jsonl")
      const editor = await lab.editor({
        server: false,
        env: { ACP_OPENCODE_OPENCODE: "" },
        args: ["--trace", trace, "--print-logs", "--log-level", "info"],
      })
      const script = lab.model.script([lab.tools.shell("sleep 600 >/dev/null 2>&1 & echo $! > daemon")], "Done")
      assert.equal((await editor.prompt(await editor.newSession(), script.tag)).text, "Done")
      const [server, ...others] = serversOf(editor.process.pid!)
      assert.deepEqual([/--hostname 127\.0\.0\.1/.test(server.command), others, editor.stderr !== ""], [true, [], true])
      const { url } = JSON.parse(
        readFileSync(trace, "utf8")
          .split("\n")
          .find((entry) => entry.includes('"url"'))!,
      )
      assert.equal((await fetch(url + (lab.major === 2 ? "/api/session" : "/session"))).status, 401)
      const all = [
        ...family(editor.process.pid!).map(({ pid }) => pid),
        Number(readFileSync(join(lab.cwd, "daemon"), "utf8")),
      ]
      await editor.close()
      await gone(...all)
    },
  )

  for (const how of ["SIGTERM", "a closed stdout"])
    test(`${how} stops our turns and exits, and the attached server lives`, posix, async () => {
      const editor = await lab.editor()
      const session = await editor.newSession()
      const ticking = Array.from({ length: 5000 }, () => [
        "tick ",
        () => new Promise((done) => setTimeout(done, 50)),
      ]).flat()
      void editor.prompt(session, lab.model.script(ticking).tag)
      await editor.sees("tick")
      if (how === "SIGTERM") editor.process.kill("SIGTERM")
      else editor.process.stdout!.destroy()
      assert.equal(await editor.exited, 0)
      assert.deepEqual(await (await lab.server()).leftovers(session, lab.cwd), [])
    })

  test(
    "--shared attaches to the service if it runs, follows it over a restart, and never starts or stops it",
    { skip: !POSIX || once.skip },
    async (t) => {
      const own = await startLab(2)
      t.after(own.close)
      const alone = await own.editor({ server: false, args: ["--shared"] })
      await alone.newSession()
      assert.match(serversOf(alone.process.pid!)[0].command, /--stdio/)
      await alone.close()
      const service = await own.service()
      const editor = await own.editor({ server: false, env: { ACP_OPENCODE_SHARED: "1" } })
      const session = await editor.newSession()
      assert.equal((await editor.prompt(session, "Hi")).text, "ok")
      service.kill()
      await gone(service.pid!)
      const restarted = await own.service()
      assert.equal((await editor.prompt(session, "Hi")).text, "ok")
      assert.deepEqual(serversOf(editor.process.pid!), [])
      await editor.close()
      assert.equal(restarted.exitCode, null)
    },
  )

  test("--trace holds both sides, for its owner only, and no secret", async () => {
    const trace = join(lab.home, "trace.jsonl")
    write(trace, "")
    const editor = await lab.editor({ args: ["--trace", trace] })
    const session = await editor.newSession({ mcpServers: [stdioServer("notes", { ANYTHING: "mcp-private-value" })] })
    await editor.prompt(session, lab.model.script({ status: 400, message: `Bad ${API_KEY}` }).tag)
    await editor.close()
    const text = readFileSync(trace, "utf8")
    const sides = new Set(
      text
        .trim()
        .split("\n")
        .map((entry) => JSON.parse(entry).side),
    )
    assert.deepEqual([...sides].toSorted(), ["from editor", "from opencode", "to editor", "to opencode"])
    for (const secret of [API_KEY, PASSWORD, btoa(`opencode:${PASSWORD}`), "mcp-private-value", "RAW-PROVIDER-BODY"])
      assert.ok(!text.includes(secret), secret)
    if (POSIX) assert.equal(statSync(trace).mode & 0o777, 0o600)
  })

  test("doctor passes a good set-up, and says how to fix a bad one", async () => {
    const checks = async (args, env = {}) => {
      const { status, stdout } = await run(["doctor", "--json", ...args], env)
      return { status, ...Object.fromEntries(JSON.parse(stdout).checks.map((check) => [check.name, check])) }
    }
    const good = await checks([])
    assert.deepEqual(
      [good.status, good.opencode.detail.split(" ")[0], good.login.detail, good.models.status],
      [0, versions[lab.major], "lab", "ok"],
    )
    const locked = await checks(["--server", (await lab.server()).url])
    assert.deepEqual(
      [locked.status, locked.password.status, /OPENCODE_PASSWORD/.test(locked.password.fix)],
      [1, "failed", true],
    )
    assert.match((await run(["doctor", "--opencode", "/no/such/file"])).stdout, /failed +opencode .*\n +Install it/)
  })

  test("config prints a command that works without PATH", once, async () => {
    const print = async (client) => (await run(["config", client, "--drain-timeout", "900"])).stdout
    const { type, command, args } = JSON.parse(await print("zed")).agent_servers["acp-opencode"]
    assert.deepEqual(
      [type, [command, args[0], args[2]].every(isAbsolute), args.slice(3)],
      ["custom", true, ["--drain-timeout", "900"]],
    )
    for (const client of ["jetbrains", "neovim", "emacs", "acpx"])
      assert.ok((await print(client)).includes(JSON.stringify(args[0])), client)
    const editor = await lab.editor({
      command: [command, ...args],
      env: { PATH: lab.env.PATH.split(/[:;](?!\\)/)[0], ACP_OPENCODE_OPENCODE: "" },
    })
    assert.equal((await editor.prompt(await editor.newSession(), "Hi")).text, "ok")
  })

  test("every flag has a variable, and a bad value is refused without echoing a password", once, async () => {
    const { stdout } = await run(["--help"])
    const flags = [...stdout.matchAll(/^ {2}--([\w-]+)/gm)].map(
      ([, name]) => `ACP_OPENCODE_${name.toUpperCase().replaceAll("-", "_")}`,
    )
    assert.deepEqual(
      [flags.length, flags.filter((name) => !stdout.includes(name)), stdout.includes("Examples:")],
      [24, [], true],
    )
    const { status, stderr } = await run(["--server", "http://me:hunter22@localhost:1"])
    assert.deepEqual([status, stderr.includes("OPENCODE_PASSWORD"), stderr.includes("hunter22")], [1, true, false])
    assert.match((await run([], { ACP_OPENCODE_DRAIN_TIMEOUT: "soon" })).stderr, /milliseconds/)
  })
})
