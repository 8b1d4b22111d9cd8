import assert from "node:assert/strict"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { choose, RICH } from "./lab/editor.ts"
import { API_KEY, PIXEL } from "./lab/home.ts"
import { callTool, stdioServer } from "./lab/mcp.ts"
import { POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("text and content", {}, (lab) => {
  const [posix, once] = [{ skip: !POSIX }, { skip: lab.major === 1 }]
  async function open(launch = {}, params = {}) {
    const editor = await lab.editor({ capabilities: RICH, ...launch })
    const session = await editor.newSession(params)
    return { editor, session, play: (...steps) => editor.prompt(session, lab.model.script(...steps, "Done.").tag) }
  }

  test("no output is lost after an invalid byte, or among repeated lines", posix, async () => {
    const { play } = await open()
    const invalid = await play([
      lab.tools.shell(String.raw`printf 'a\377b\n'; sleep 0.4; printf 'c\n'; sleep 0.3; echo d`),
    ])
    assert.equal(invalid.calls[0].output, "a\ufffdb\nc\nd\n")
    const repeated = await play([
      lab.tools.shell("for n in 1 2 3 4; do yes same-line-x | head -n 2000; sleep 0.2; done"),
    ])
    assert.equal(repeated.calls[0].output, "same-line-x\n".repeat(8000))
  })

  test("past 16 MiB of output, the gap is marked with the file that has all, and the end is sent", posix, async () => {
    const log = join(lab.home, "long.log")
    writeFileSync(log, Array.from({ length: 25_000 }, (_, n) => `${n}\n`.padStart(1000, ".")).join(""))
    const { play } = await open({ name: "zed" })
    // opencode 1 drops what it has not read when a command exits.
    const linger =
      lab.major === 1 ? `; until grep -rqs 24999 '${lab.home}/data/opencode/tool-output'; do sleep 0.1; done` : ""
    const { output } = (await play([lab.tools.shell(`cat '${log}'${linger}`)])).calls[0]
    const all = readFileSync(/all of it is in (.+) …\]/.exec(output)![1], "utf8")
    assert.ok(output.length < 18 * 2 ** 20 && output.endsWith(".24999\n"))
    assert.equal(all.length, 25_000_000)
  })

  test("every string is well-formed, and every frame fits a client with a small line limit", async () => {
    const big = (sign: string) => `${sign.repeat(200)}\n`.repeat(250)
    const cwd = lab.project({ git: true, files: { "big.txt": big("🌍") }, permissions: { edit: "ask" } })
    const { editor, session, play } = await open({}, { cwd })
    await play(
      [lab.tools.read("big.txt")],
      [big("🌎"), lab.tools.write("big.txt", big("🌏"))],
      [lab.tools.shell(`echo x${"🌍".repeat(1500)}`)],
    )
    await editor.load(session, { cwd })
    const lines = editor.frames.map((frame) => JSON.stringify(frame))
    assert.deepEqual(
      lines
        .filter((line) => Buffer.byteLength(line) > 64_000 || line.includes("\\ud"))
        .map((line) => line.slice(0, 300)),
      [],
    )
    assert.equal(readFileSync(join(cwd, "big.txt"), "utf8"), big("🌏"))
  })

  test("a JSON blob reaches the model, and --trace keeps no secret in base64", async () => {
    const trace = join(lab.home, "blob.jsonl")
    const { editor, session } = await open({ args: ["--trace", trace] })
    const [script, blob] = [lab.model.script("Done."), btoa(JSON.stringify({ found: "needle", key: API_KEY }))]
    const resource = { uri: "file:///data.json", mimeType: "application/json", blob }
    await editor.prompt(session, [
      { type: "text", text: script.tag },
      { type: "resource", resource },
    ])
    assert.match(JSON.stringify(script.requests[0].messages), /needle/)
    assert.ok(!readFileSync(trace, "utf8").includes(blob))
  })

  test("a refused image says how to get out, and a refused prompt leaves the history", async () => {
    const { editor, session, play } = await open()
    const image = { type: "image", mimeType: "image/png", data: PIXEL }
    const refusing = lab.model.script({ status: 400, message: "Bad image" })
    assert.match((await editor.prompt(session, [{ type: "text", text: refusing.tag }, image])).error.message, /\/undo/)
    await editor.prompt(session, "/undo")
    assert.equal((await play([{ finish: "content_filter" }])).stopReason, "refusal")
    const next = lab.model.script("Done.")
    await editor.prompt(session, next.tag)
    assert.deepEqual(JSON.stringify(next.requests[0].messages).match(/\[script|image_url/g), ["[script"])
  })

  test("rejecting one of two parallel edits leaves the other to the user", async () => {
    const cwd = lab.project({ files: { "a.txt": "one\n", "b.txt": "one\n" }, permissions: { edit: "ask" } })
    const { editor, play } = await open({}, { cwd })
    editor.onAsk = () =>
      new Promise((done) => setTimeout(done, 300, choose(editor.asks.length === 1 ? "reject" : "once")))
    const { calls } = await play(["a.txt", "b.txt"].map((name) => lab.tools.edit(name, "one", "two")))
    assert.deepEqual([editor.asks.length, calls.map(({ status }) => status).toSorted()], [2, ["completed", "failed"]])
    assert.ok(
      calls.every(({ diffs }) => diffs.length === 1),
      "a rejected edit has lost its diff",
    )
  })

  test("a long MCP name stays within 64 characters, and a malformed call is a failure", async () => {
    const mcpServers = [stdioServer("averylongservernamethatgoesonandonandonandonandonandon", { IDENTITY: "Long" })]
    const { editor, session } = await open({}, { mcpServers })
    const script = lab.model.script(callTool(lab, "whoami"), [{ tool: "nosuch", input: {} }], "Done.")
    const { calls } = await editor.prompt(session, script.tag)
    assert.deepEqual(
      script.requests[0].tools.filter((tool) => tool.function.name.length > 64),
      [],
    )
    assert.deepEqual(
      calls.map(({ status }) => status),
      ["completed", "failed"],
    )
  })

  test("a deeply nested tool input leaves its session loadable", async () => {
    const { editor, session, play } = await open()
    await play([{ tool: "glob", input: { pattern: "*", extra: JSON.parse(`${"[".repeat(2000)}${"]".repeat(2000)}`) } }])
    assert.equal((await editor.load(session)).text, "Done.")
  })

  test("a schema whose pattern runs away fails its prompt alone, and a broken one is refused", once, async () => {
    const { editor, session } = await open()
    const ask = (outputSchema) =>
      editor.prompt(
        session,
        lab.model.script('"An ordinary sentence that goes on for long enough to end the world."').tag,
        { _meta: { outputSchema } },
      )
    assert.match((await ask({ type: "string", pattern: "^(\\w+\\s?)+$" })).error.message, /more than 1 s/)
    for (const broken of [{ properties: { a: { pattern: "(" } } }, { items: { $ref: "#/nowhere" } }])
      assert.equal((await ask(broken)).error.code, -32602)
    // Generators name other drafts, and not always in their exact spelling.
    for (const $schema of ["http://json-schema.org/draft-06/schema#", "https://json-schema.org/draft-07/schema", "x"]) {
      const schema = { $schema, allOf: [{ $ref: "#/definitions/a" }], definitions: { a: { $schema, type: "string" } } }
      assert.equal((await ask(schema)).stopReason, "end_turn")
    }
  })

  test("input that is no JSON lines gets one message that names the cause", once, async () => {
    const initialize = { jsonrpc: "2.0", id: 1, method: "initialize", params: { protocolVersion: 1 } }
    const errorsFor = async (input) =>
      (await lab.run([], { input })).stdout
        .trim()
        .split("\n")
        .flatMap((line) => JSON.parse(line).error?.message ?? [])
    const after = (more: string) => `${JSON.stringify(initialize)}\n\n${more}\n`
    const request = (params) => after(JSON.stringify({ ...initialize, id: 2, method: "session/new", params }))
    const cases = [
      [Buffer.from(`\ufeff${after("{}")}`, "utf16le"), /UTF-16/],
      [JSON.stringify(initialize, null, 2), /on one line/],
      [after("{nope"), /line 3/],
      [after('{"jsonrpc":"2.0","method":"session/new","params":{}}'), /no "id"/],
      [after(`{"id":2,"method":"x","params":${"[".repeat(20_000)}${"]".repeat(20_000)}}`), /nested more than 200/],
      [request({ cwd: 7 }), /"cwd" must be of the type string/],
    ] as const
    for (const [input, cause] of cases) {
      const [first, ...more] = await errorsFor(input)
      assert.match(first, cause)
      assert.deepEqual(more, [])
    }
    assert.deepEqual(await errorsFor(request({ cwd: lab.cwd })), [])
  })
})
