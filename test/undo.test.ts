import assert from "node:assert/strict"
import { existsSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { choose } from "./lab/editor.ts"
import { write } from "./lab/home.ts"
import { POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("the user's work", {}, (lab) => {
  async function open(options = {}, launch = {}) {
    const cwd = lab.project({ git: true, files: { "a.txt": "one\n", "b.txt": "mine\n" }, ...options })
    const editor = await lab.editor(launch)
    const session = await editor.newSession({ cwd })
    const texts = (...names) =>
      names.map((name) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), "utf8") : null))
    const say = (words: string) => editor.prompt(session, words)
    const play = (...steps) => say(lab.model.script(...steps, "Done.").tag)
    return { cwd, editor, session, texts, say, play, put: (name, text) => write(join(cwd, name), text) }
  }

  test("/undo restores the agent's edits at once, and the user's files only by an ask that names them", async () => {
    const { editor, texts, say, play, put } = await open()
    const meanwhile = () => (put("notes.txt", "notes\n"), put("b.txt", "mine, saved\n"))
    await play([lab.tools.edit("a.txt", "one", "two")], [meanwhile, lab.tools.write("new.txt", "new\n")])
    editor.onAsk = () => choose("reject")
    const { text } = await say("/undo")
    assert.deepEqual(texts("a.txt", "new.txt", "notes.txt", "b.txt"), ["one\n", null, "notes\n", "mine, saved\n"])
    assert.match(text, /Restored:[^]*a\.txt[^]*Left as they are:[^]*notes\.txt/)
    assert.match(JSON.stringify(editor.asks[0].params), /notes\.txt/)

    put("a.txt", "later\n")
    assert.match((await say("/redo")).text, /Left as they are:[^]*a\.txt/)
    assert.deepEqual(texts("a.txt", "new.txt", "notes.txt", "b.txt"), ["later\n", "new\n", "notes\n", "mine, saved\n"])
  })

  test("a file that the user has changed since, or a command's, goes back when they agree", async () => {
    const { editor, texts, say, play, put } = await open()
    await play([lab.tools.edit("a.txt", "one", "two")], [lab.tools.shell("echo made > made.txt")])
    put("a.txt", "two\nthree\n")
    await say("/undo")
    assert.deepEqual([editor.asks.length, ...texts("a.txt", "made.txt")], [1, "one\nthree\n", null])
  })

  test("/undo works outside Git and through a symlink", { skip: !POSIX }, async () => {
    const { cwd, editor, texts } = await open({ git: false })
    symlinkSync(cwd, `${cwd} link`)
    const session = await editor.newSession({ cwd: `${cwd} link` })
    const { calls } = await editor.prompt(
      session,
      lab.model.script([lab.tools.edit("a.txt", "one", "two")], "Done.").tag,
    )
    assert.equal(calls[0].diffs[0].path, join(`${cwd} link`, "a.txt"))
    assert.match((await editor.prompt(session, "/diff")).text, /`a\.txt`: \+1 −1/)
    await editor.prompt(session, "/undo")
    assert.deepEqual([editor.asks, texts("a.txt")], [[], ["one\n"]])
  })

  test("/rewind lists the prompts and goes back several, and neither a fork nor the model gets them", async () => {
    const { cwd, editor, session, texts, say, play } = await open()
    await say("First")
    await play([lab.tools.edit("a.txt", "one", "two")])
    await play([lab.tools.edit("a.txt", "two", "three")])
    assert.match((await say("/rewind")).text, /1\. “\\\[script[^]*3\. “First”/)
    await say("/rewind 2")
    assert.deepEqual(texts("a.txt"), ["one\n"])
    const { sessionId } = await editor.request("session/fork", { sessionId: session, cwd, mcpServers: [] })
    assert.deepEqual(
      (await editor.load(sessionId, { cwd })).said.map(({ text }) => text),
      ["First"],
    )
    const next = lab.model.script("Next.")
    await say(next.tag)
    assert.equal(JSON.stringify(next.requests[0].messages).match(/\[script/g)!.length, 1)
  })

  test("a cursor forks and rewinds before its prompt", async () => {
    const { cwd, editor, session, texts, say, play } = await open({}, { protocol: 2 })
    await say("First")
    const [{ cursorId }] = (await play([lab.tools.edit("a.txt", "one", "two")])).of("cursor_update")
    const { sessionId } = await editor.request("session/fork", { sessionId: session, cwd, cursorId })
    assert.deepEqual([(await editor.load(sessionId, { cwd })).said.length, texts("a.txt")], [1, ["two\n"]])
    assert.deepEqual(await editor.request("_session/rewind", { sessionId: session, cursorId }), { rewound: true })
    assert.deepEqual(texts("a.txt"), ["one\n"])
    assert.equal((await editor.refusal("session/fork", { sessionId: session, cwd, cursorId: "msg_none" })).code, -32602)
  })

  test("a cancelled /undo has changed nothing, and one that has changed something is not cancelled", async () => {
    const { editor, session, texts, say, play } = await open()
    await play([lab.tools.edit("a.txt", "one", "two")])
    for (const delay of [0, 10, 40, 120]) {
      setTimeout(() => editor.cancel(session), delay)
      const [{ stopReason }] = await Promise.all([say("/undo"), new Promise((done) => setTimeout(done, delay + 5))])
      assert.deepEqual(texts("a.txt"), [stopReason === "cancelled" ? "two\n" : "one\n"])
      if (stopReason !== "cancelled") await say("/redo")
    }
  })

  test("what the user saves while an edit's ask is open stays, and the model is told to read again", async () => {
    const { editor, texts, play, put } = await open({ permissions: { edit: "ask" } })
    editor.onAsk = () => (put("a.txt", "one\nsaved\n"), choose("once"))
    const { calls } = await play([lab.tools.edit("a.txt", "one", "two")])
    assert.deepEqual([calls[0].status, texts("a.txt")], ["failed", ["one\nsaved\n"]])
    assert.match(calls[0].words, /Read the file again/)
  })

  test("a private server refuses to garble Latin-1, hides its password, and keeps the user's configuration", async () => {
    const latin = Buffer.from("café\none\n", "latin1")
    const env = { OPENCODE_CONFIG_CONTENT: '{ "model": "lab/two" /* mine */ }' }
    const { cwd, say } = await open({ git: false, files: { "a.txt": latin } }, { server: false, env })
    const script = lab.model.script([lab.tools.edit("a.txt", "one", "two")], [lab.tools.shell("env")], "Done.")
    const { calls, stopReason } = await say(script.tag)
    assert.deepEqual(
      [stopReason, readFileSync(join(cwd, "a.txt")), script.requests[0].model],
      ["end_turn", latin, "two"],
    )
    assert.match(calls[0].words, /not UTF-8/)
    assert.match(JSON.stringify(script.requests[1].messages.at(-1)), /not UTF-8/)
    assert.doesNotMatch(JSON.stringify(script.requests[2].messages.at(-1)), /OPENCODE_(SERVER_)?PASSWORD/)
  })
})
