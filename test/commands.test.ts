import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { never, RICH } from "./lab/editor.ts"
import { write } from "./lab/home.ts"
import { versions } from "./lab/install.ts"
import { textOf } from "./lab/model.ts"
import { onEachMajor } from "./lab/suite.ts"

const commands = {
  greet: { template: "Greet them: $ARGUMENTS", description: "Say hello" },
  aside: { template: "$ARGUMENTS", description: "Do it aside", subtask: true, agent: "general" },
}
const home = (major) => ({
  permissions: { shell: "ask" } as const,
  config: { [major === 2 ? "commands" : "command"]: commands },
  files: {
    "a.txt": "original\n",
    ".agents/skills/brew/SKILL.md": "---\nname: brew\ndescription: Make tea\n---\nWarm the pot first.\n",
  },
})

onEachMajor("commands", home, (lab) => {
  async function start(launch = {}) {
    const editor = await lab.editor(launch)
    return { editor, session: await editor.newSession() }
  }
  const lastWords = ({ requests }) => textOf(requests[0].messages.findLast(({ role }) => role === "user"))

  test("commands and skills are advertised with hints", async () => {
    const { editor } = await start()
    const { availableCommands } = (await editor.sees("available_commands_update")).params.update
    const named = Object.fromEntries(availableCommands.map((command) => [command.name, command]))
    assert.deepEqual(named.greet, { name: "greet", description: "Say hello", input: { hint: "arguments" } })
    assert.equal(named.brew.description, "Make tea")
    for (const name of ["init", "compact", "undo", "redo"]) assert.ok(named[name], name)
  })

  test("the list is kept current", { skip: lab.major === 1 }, async () => {
    const cwd = lab.project()
    const { editor } = await start({ cwd })
    write(
      join(cwd, "opencode.json"),
      JSON.stringify({ commands: { fresh: { template: "x", description: "Brand new" } } }),
    )
    assert.equal((await editor.sees("Brand new")).params.update.sessionUpdate, "available_commands_update")
  })

  test("a command is a whole turn that asks, streams, fails and can be cancelled", async () => {
    const { editor, session } = await start()
    const script = lab.model.script([lab.tools.shell("echo hi")], "Hello")
    const turn = await editor.prompt(session, `/greet ${script.tag}`)
    assert.deepEqual([turn.stopReason, turn.text, turn.said, editor.asks.length], ["end_turn", "Hello", [], 1])
    assert.equal(lastWords(script), `Greet them: ${script.tag}`)
    const failed = await editor.prompt(session, `/greet ${lab.model.script({ status: 400, message: "Not today" }).tag}`)
    assert.match(failed.error.message, /Not today/)
    const stuck = editor.prompt(session, `/greet ${lab.model.script(["stuck", never]).tag}`)
    await editor.sees("stuck")
    editor.cancel(session)
    assert.equal((await stuck).stopReason, "cancelled")
  })

  test("a subtask command ends with its subagent's work", async () => {
    const { editor, session } = await start()
    const turn = await editor.prompt(
      session,
      `/aside ${lab.model.script([lab.tools.shell("echo hi")], "Child's words").tag}`,
    )
    assert.deepEqual(
      [turn.stopReason, turn.calls[0].status, turn.calls[0].words, editor.asks.length],
      ["end_turn", "completed", "Child's words", 1],
    )
    assert.deepEqual(await (await lab.server()).leftovers(session, lab.cwd), [])
  })

  test(
    "a command that starts nothing succeeds, and /goal shows its status",
    { skip: lab.major === 1 || versions[2].startsWith("2.1.") },
    async () => {
      const { editor, session } = await start()
      assert.match((await editor.prompt(session, "/goal")).text, /goal/i)
      const goal = editor.prompt(session, `/goal ${lab.model.script(["stuck", never]).tag}`)
      await editor.sees("stuck")
      editor.cancel(session)
      await goal
      assert.equal((await editor.prompt(session, "/goal clear")).stopReason, "end_turn")
    },
  )

  test("a skill reaches the model, and so does other text that starts with a slash", async () => {
    const { editor, session } = await start()
    const [skill, path] = [lab.model.script("Tea"), lab.model.script("A path")]
    assert.equal((await editor.prompt(session, `/brew ${skill.tag}`)).text, "Tea")
    assert.match(JSON.stringify(skill.requests[0].messages), /Warm the pot first/)
    assert.equal((await editor.prompt(session, `/usr/bin ${path.tag}`)).text, "A path")
    assert.equal(lastWords(path), `/usr/bin ${path.tag}`)
  })

  test("/compact gives its true result, and its summary is no reply", async () => {
    const { editor, session } = await start({ capabilities: RICH })
    assert.equal((await editor.prompt(session, "/compact")).error.data.errorName, "compaction.failed")
    await editor.prompt(session, lab.model.script("Something to sum up").tag)
    const turn = await editor.prompt(session, "/compact")
    assert.deepEqual([turn.stopReason, turn.text], ["end_turn", ""])
    assert.deepEqual(
      turn.of("compaction_update").map(({ status }) => status),
      ["in_progress", "completed"],
    )
    assert.deepEqual([turn.usage.totalTokens, turn.of("usage_update").at(-1).used], [110, 10])
    assert.match(turn.of("compaction_update")[1].summary[0].text, /SUMMARY/)
    const other = await lab.editor()
    const plain = await other.load(session)
    await other.close()
    assert.deepEqual(
      [plain.text, plain.calls.at(-1).title, plain.calls.at(-1).status],
      ["Something to sum up", "Compact the conversation", "completed"],
    )

    await editor.prompt(session, lab.model.script("More").tag)
    lab.model.summary = { status: 400, message: "No summary today" }
    const failed = await editor.prompt(session, "/compact").finally(() => (lab.model.summary = undefined))
    assert.match(failed.error.message, /No summary today/)
  })

  test("a compaction in the middle of a turn does not end it", async () => {
    const { editor, session } = await start({ capabilities: RICH })
    const script = lab.model.script(["Before. ", lab.tools.read("a.txt"), { tokens: 99_000 }], "After.")
    await editor.prompt(session, lab.model.script("Earlier").tag)
    const turn = await editor.prompt(session, script.tag)
    assert.deepEqual([turn.stopReason, turn.of("compaction_update").at(-1).status], ["end_turn", "completed"])
    assert.match(turn.text, /^Before\. (After\.|ok)$/)
    const ids = (shown) => [...new Set(shown.of("compaction_update").map(({ compactionId }) => compactionId))]
    assert.deepEqual(ids(await editor.load(session)), ids(turn))
  })

  test("/undo and /redo move files and history together", async () => {
    const { editor, session } = await start()
    const file = () => readFileSync(join(lab.cwd, "a.txt"), "utf8")
    const say = async (text) => (await editor.prompt(session, text)).text
    assert.equal(await say("/undo"), "Nothing to undo.")
    await say(lab.model.script([lab.tools.read("a.txt")], [lab.tools.write("a.txt", "first\n")], "One").tag)
    await say(lab.model.script([lab.tools.write("a.txt", "second\n")], "Two").tag)
    for (const [command, content, history] of [
      ["/undo", "first\n", "One"],
      ["/undo", "original\n", ""],
      ["/redo", "first\n", "One"],
      ["/redo", "second\n", "OneTwo"],
      ["/undo", "first\n", "One"],
    ]) {
      assert.match(await say(command), /^(Took|Brought) back/)
      assert.deepEqual([file(), (await editor.load(session)).text], [content, history], command)
    }
    const next = lab.model.script("Three")
    assert.equal(await say(next.tag), "Three")
    assert.doesNotMatch(JSON.stringify(next.requests[0].messages.slice(1)), /"Two"/)
    assert.equal(await say("/redo"), "Nothing to redo.")
  })
})
