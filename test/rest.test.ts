import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { setTimeout as sleep } from "node:timers/promises"
import { heldCommand } from "../scripts/faults/scenario.ts"
import { choose } from "./lab/editor.ts"
import { callTool, stdioServer } from "./lab/mcp.ts"
import { eventually, POSIX, serversOf } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("rest", { permissions: { shell: "ask" }, files: { "a.txt": "one\n" } }, (lab) => {
  const resting = (editor) => eventually(() => serversOf(editor.process.pid).length === 0, "the server rests")

  test("after a rest nothing is different, and no crash loop is counted", { skip: !POSIX }, async () => {
    const editor = await lab.editor({ server: false, args: ["--idle-timeout", "400"] })
    const mcpServers = [stdioServer("notes", { IDENTITY: "Notes" })]
    const session = await editor.newSession({ mcpServers, _meta: { systemPrompt: { append: "Be brief." } } })
    const say = (words: string) => editor.prompt(session, words)
    editor.onAsk = () => choose("always")
    await editor.set(session, "model", "lab/two")
    await say(lab.model.script([lab.tools.shell("echo hi")], "Done.").tag)
    await say(lab.model.script([lab.tools.edit("a.txt", "one", "two")], "Done.").tag)
    await say("/undo")
    await resting(editor)
    await say("/redo")
    assert.equal(readFileSync(join(lab.cwd, "a.txt"), "utf8"), "two\n")
    await resting(editor)
    await editor.set(session, "effort", "high")
    const script = lab.model.script([lab.tools.shell("echo hi")], callTool(lab, "whoami"), "Back.")
    const { text, calls, notices } = await say(script.tag)
    const [{ model, reasoning_effort, messages }] = script.requests
    assert.deepEqual([text, notices, editor.asks.length, model, reasoning_effort], ["Back.", [], 1, "two", "high"])
    assert.match(calls[1].words + JSON.stringify(messages), /whoami by Notes[^]*Be brief\./)
    if (lab.major === 1) return
    await resting(editor)
    assert.equal((await say(lab.model.script("Again.").tag)).text, "Again.")
  })

  test("a command of its own keeps the server awake", { skip: !POSIX || lab.major === 1 }, async () => {
    const editor = await lab.editor({ server: false, args: ["--idle-timeout", "200", "--approval", "auto"] })
    const session = await editor.newSession()
    const held = heldCommand({ lab, session })
    editor.betweenTurns = true
    await editor.prompt(
      session,
      lab.model.script([lab.tools.shell(held.line, { background: true })], "Started.", "Woke.").tag,
    )
    await sleep(1000)
    held.release()
    await editor.sees("Woke.")
    assert.ok(await resting(editor))
  })
})
