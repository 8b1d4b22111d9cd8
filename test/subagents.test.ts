import assert from "node:assert/strict"
import { test } from "node:test"
import { choose, never } from "./lab/editor.ts"
import { nesting, write } from "./lab/home.ts"
import { gate } from "./lab/lab.ts"
import { POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("subagents", nesting, (lab) => {
  const onlyOn2 = { skip: lab.major === 1 }

  /** A task whose subagent hands a task on, and the last one plays these steps. */
  function twoDeep(...steps) {
    const { subagent } = lab.tools
    const inner = lab.model.script(...steps)
    const outer = lab.model.script([subagent("Dig deeper", inner.tag)], "Child's words")
    return lab.model.script([subagent("Look around", outer.tag)], "Parent's words").tag
  }

  async function running() {
    const server = await lab.server()
    return Object.keys(
      await server.api("GET", lab.major === 2 ? "/api/session/active" : `/session/status${server.at(lab.cwd)}`),
    )
  }

  test("a child's activity sits under its task, asks come from any depth, and usage includes them", async () => {
    const editor = await lab.editor()
    const session = await editor.newSession()
    const turn = await editor.prompt(session, twoDeep([lab.tools.shell("echo deep")], "Grandchild's words"))
    for (const shown of [turn, await editor.load(session)]) {
      assert.equal(shown.text, "Parent's words")
      assert.deepEqual(
        shown.calls.map(({ title, status, words }) => [title, status, words.replace(/```\n?/g, "").trim()]),
        [
          ["Subagent · Look around", "completed", "Child's words"],
          ["Look around › Subagent · Dig deeper", "completed", "Grandchild's words"],
          ["Dig deeper › echo deep", "completed", "deep"],
        ],
      )
    }
    assert.deepEqual(
      editor.asks.map(({ params }) => params.sessionId),
      [session],
    )
    assert.equal(turn.usage.inputTokens, 600)
    const { sessions } = await editor.request("session/list", { cwd: lab.cwd })
    assert.deepEqual(
      sessions.map(({ sessionId }) => sessionId),
      [session],
    )
  })

  for (const protocol of [1, 2] as const)
    test(`a client with subagent sessions gets them in ACP ${protocol}`, async () => {
      const editor = await lab.editor({ protocol, capabilities: protocol === 1 ? { subagents: {} } : {} })
      const turn = await editor.prompt(
        await editor.newSession(),
        twoDeep([lab.tools.shell("echo deep")], "Grandchild's words"),
      )
      const [born, ended] = turn.of("subagent_update")
      assert.deepEqual(
        [born.title, born.state, ended.state],
        ["Look around", { state: "running" }, { state: "idle", stopReason: "end_turn" }],
      )
      assert.deepEqual(turn.calls[0].content[0], { type: "session", sessionId: born.sessionId })
      const child = editor.shown(born.sessionId)
      const grandchild = child.of("subagent_update")[0].sessionId
      assert.deepEqual(
        [turn.text, child.text, editor.shown(grandchild).text],
        ["Parent's words", "Child's words", "Grandchild's words"],
      )
      assert.equal(editor.asks[0].params.sessionId, grandchild)
    })

  test("cancel reaches every depth", async () => {
    const editor = await lab.editor()
    const session = await editor.newSession()
    editor.onAsk = () => (editor.cancel(session), never())
    const turn = await editor.prompt(session, twoDeep([lab.tools.shell("echo deep")]))
    assert.deepEqual(
      [turn.stopReason, ...turn.calls.map(({ status }) => status)],
      ["cancelled", "failed", "failed", "failed"],
    )
    assert.deepEqual([await running(), editor.asks[0].withdrawn], [[], true])
  })

  function inBackground(...childSteps) {
    const child = lab.model.script(...childSteps)
    return lab.model.script(
      [lab.tools.subagent("Think long", child.tag, { background: true })],
      "Started. ",
      "It found out.",
    )
  }

  test("a turn stays open for its background subagent, and gets the later answer", onlyOn2, async () => {
    const editor = await lab.editor()
    const session = await editor.newSession()
    const pause = gate()
    const answer = editor.prompt(session, inBackground([pause.wait, "Forty-two"]).tag)
    await editor.sees("Started.")
    const server = await lab.server()
    await server.api("POST", `/api/experimental/session/${session}/wait`)
    assert.equal(editor.shown(session).calls[0].status, "in_progress")
    pause.open()
    const turn = await answer
    for (const { text, calls } of [turn, await editor.load(session)])
      assert.deepEqual([text, calls[0].status, calls[0].words], ["Started. It found out.", "completed", "Forty-two"])
  })

  test("cancel stops a background subagent and the execution that it wakes", onlyOn2, async () => {
    const editor = await lab.editor()
    const session = await editor.newSession()
    const pause = gate()
    const answer = editor.prompt(session, inBackground([pause.wait]).tag)
    await Promise.all([editor.sees("Started."), pause.reached])
    editor.cancel(session)
    const turn = await answer
    assert.deepEqual([turn.stopReason, turn.calls[0].status, await running()], ["cancelled", "failed", []])
    assert.deepEqual(await (await lab.server()).leftovers(session, lab.cwd), [])
    assert.equal((await editor.prompt(session, lab.model.script("next").tag)).text, "next")
  })

  test(
    "a background shell does not hold the turn, and what it wakes is streamed",
    { skip: lab.major === 1 || !POSIX },
    async () => {
      const editor = await lab.editor()
      editor.onAsk = () => choose("once")
      const waiting = lab.tools.shell("until [ -e go ]; do sleep 0.02; done", { background: true })
      const turn = await editor.prompt(
        await editor.newSession(),
        lab.model.script([waiting], "Started", "It has ended").tag,
      )
      assert.deepEqual([turn.stopReason, turn.text, turn.calls[0].status], ["end_turn", "Started", "completed"])
      editor.betweenTurns = true
      write(`${lab.cwd}/go`, "")
      await editor.sees("It has ended")
    },
  )
})
