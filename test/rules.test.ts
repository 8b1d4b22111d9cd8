import assert from "node:assert/strict"
import { mkdirSync, rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { choose } from "./lab/editor.ts"
import { permissionsOf, write } from "./lab/home.ts"
import { POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

const toolsIn = (request): string[] => request.tools.map((tool) => tool.function.name)

onEachMajor("the user's rules", {}, (lab) => {
  const shell = lab.major === 2 ? "shell" : "bash"
  const denying = JSON.stringify(permissionsOf(lab.major, { shell: "deny" }))

  async function toolsOf(editor, params) {
    const script = lab.model.script("Done.")
    await editor.prompt(await editor.newSession(params), script.tag)
    return toolsIn(script.requests[0])
  }

  test("a broken opencode.json refuses the session and fails doctor, with the file and the place", async () => {
    const cwd = lab.project({ files: { "opencode.json": denying.slice(0, -1) } })
    const editor = await lab.editor()
    const { message, data } = await editor.refusal("session/new", { cwd, mcpServers: [] })
    assert.equal(data.errorName, "config.invalid")
    assert.match(message, /opencode\.json is not valid \(line 1, column \d+/)
    const doctor = await lab.run(["doctor"], { cwd })
    assert.deepEqual([doctor.status, /failed +config .*opencode\.json/.test(doctor.stdout)], [1, true])
    write(join(cwd, "opencode.json"), `\ufeff${denying}\r\n`)
    assert.ok(!(await toolsOf(editor, { cwd })).includes(shell))
  })

  test("a configuration that does not fit opencode's schema works once it has been corrected", async () => {
    const [cwd, editor] = [lab.project({ config: { model: 7 } }), await lab.editor({ server: false })]
    const { result, error } = await editor.send("session/new", { cwd, mcpServers: [] })
    assert.ok(result ?? error.message.includes("opencode.json"))
    write(join(cwd, "opencode.json"), denying)
    assert.ok(!(await toolsOf(editor, { cwd })).includes(shell))
  })

  test("a new session has today's rules, also in a folder that was made again", async () => {
    const [cwd, editor] = [lab.project(), await lab.editor()]
    assert.ok((await toolsOf(editor, { cwd })).includes(shell))
    write(join(cwd, "opencode.json"), denying)
    assert.ok(!(await toolsOf(editor, { cwd })).includes(shell))
    rmSync(cwd, { recursive: true })
    write(join(cwd, "opencode.json"), "{}")
    assert.ok((await toolsOf(editor, { cwd })).includes(shell))
  })

  test("a configured model that does not exist is named, and no other runs in its place", async () => {
    const [editor, script] = [await lab.editor(), lab.model.script("Never.")]
    const session = await editor.newSession({ cwd: lab.project({ config: { model: "lab/gone" } }) })
    const { error } = await editor.prompt(session, script.tag)
    assert.deepEqual(
      [error.data.promptAccepted, error.message.includes("lab/gone"), script.requests],
      [false, true, []],
    )
  })

  test("a configured MCP server that hangs is named", async () => {
    const server = { type: "local", command: [process.execPath, "-e", "process.stdin.resume()"] }
    const mcp = lab.major === 2 ? { servers: { slow: server } } : { slow: { ...server, timeout: 1500 } }
    const editor = await lab.editor()
    const { notices } = await editor.prompt(await editor.newSession({ cwd: lab.project({ config: { mcp } }) }), "Hi")
    assert.match(notices.join(), /MCP server "slow"/)
  })

  test("a prompt that was piped behind a setting that failed is not accepted", async () => {
    const [editor, script] = [await lab.editor(), lab.model.script("Ran.")]
    const sessionId = await editor.newSession()
    editor.process.stdin!.cork()
    const sent = [editor.send("session/set_mode", { sessionId, modeId: "plam" }), editor.prompt(sessionId, script.tag)]
    editor.process.stdin!.uncork()
    const [, { error }] = await Promise.all(sent)
    assert.deepEqual([error.data.promptAccepted, /plam/.test(error.message), script.requests], [false, true, []])
    assert.equal((await editor.prompt(sessionId, script.tag)).text, "Ran.")
  })

  test("--deny-tool and acpx's allowed tools only ever narrow", async () => {
    const narrowed = await toolsOf(await lab.editor({ args: ["--deny-tool", "shell"] }), {})
    assert.deepEqual([narrowed.includes(shell), narrowed.includes("edit")], [false, true])
    const _meta = { claudeCode: { options: { allowedTools: ["Read", "Bash"] } } }
    assert.deepEqual(
      await toolsOf(await lab.editor(), { cwd: lab.project({ permissions: { shell: "deny" } }), _meta }),
      ["read"],
    )
  })

  test("approval edits lets edits inside the workspace through, and asks for all else", { skip: !POSIX }, async () => {
    const [cwd, outside] = [lab.project({ permissions: { edit: "ask", shell: "ask" } }), lab.project()]
    symlinkSync(outside, join(cwd, "out"))
    const editor = await lab.editor({ args: ["--approval", "edits"] })
    editor.onAsk = () => choose("reject")
    const { write: writing, shell: running } = lab.tools
    const calls = [writing("in.txt", "1"), writing("out/a.txt", "1"), writing("opencode.json", "{}"), running("true")]
    const turn = await editor.prompt(
      await editor.newSession({ cwd }),
      lab.model.script(...calls.map((call) => [call]), "Done.").tag,
    )
    assert.deepEqual(
      [turn.calls.map(({ status }) => status), editor.asks.length],
      [["completed", "failed", "failed", "failed"], 3],
    )
  })

  test("a symlink does not stretch an additional directory", { skip: !POSIX }, async () => {
    const [extra, secret] = [lab.project(), lab.project({ files: { "key.txt": "hidden" } })]
    symlinkSync(secret, join(extra, "link"))
    const editor = await lab.editor()
    editor.onAsk = () => choose("reject")
    const session = await editor.newSession({
      cwd: lab.project({ permissions: { external_directory: "ask" } }),
      additionalDirectories: [extra],
    })
    const { calls } = await editor.prompt(
      session,
      lab.model.script([lab.tools.read(join(extra, "link/key.txt"))], "Done.").tag,
    )
    assert.deepEqual([editor.asks.length, calls[0].status], [1, "failed"])
  })

  test(
    "opencode 1 starts without our plugin where that would wait for an install",
    { skip: lab.major === 2 },
    async (t) => {
      const { createServer } = await import("node:net")
      const registry = createServer().listen(0, "127.0.0.1").unref()
      await new Promise((done) => registry.once("listening", done))
      t.after(() => registry.close())
      const cwd = lab.project()
      mkdirSync(join(cwd, ".opencode"))
      const env = { npm_config_registry: `http://127.0.0.1:${(registry.address() as any).port}` }
      const editor = await lab.editor({ server: false, env })
      assert.equal((await editor.prompt(await editor.newSession({ cwd }), "Hi")).text, "ok")
    },
  )

  test("a private opencode 2 has todos, unless the user has turned them off", { skip: lab.major === 1 }, async () => {
    const editor = await lab.editor({ server: false })
    const todos = [{ content: "Write it", status: "in_progress" }]
    const session = await editor.newSession({ cwd: lab.project({ config: { experimental: { subagent_depth: 2 } } }) })
    const turn = await editor.prompt(session, lab.model.script([{ tool: "todowrite", input: { todos } }], "Done.").tag)
    assert.deepEqual(turn.of("plan")[0].entries, [{ ...todos[0], priority: "medium" }])
    for (const todo of [false, true])
      assert.equal(
        (await toolsOf(editor, { cwd: lab.project({ config: { experimental: { todo } } }) })).includes("todowrite"),
        todo,
      )
  })
})
