import assert from "node:assert/strict"
import { test } from "node:test"
import { heldCommand } from "../scripts/faults/scenario.ts"
import { choose, never, RICH } from "./lab/editor.ts"
import { gate } from "./lab/lab.ts"
import { stdioServer } from "./lab/mcp.ts"
import { gone, POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("the thread", { permissions: { shell: "ask" } }, (lab) => {
  const onlyOn2 = { skip: lab.major === 1 || !POSIX }
  async function open(launch = {}, params = {}) {
    const editor = await lab.editor(launch)
    const session = await editor.newSession(params)
    const say = (words: string, more = {}) => editor.prompt(session, words, more)
    return { editor, session, say, play: (...steps) => say(lab.model.script(...steps).tag) }
  }

  test("a failure and a cancel stay in the thread, live and after a load", async () => {
    const { editor, session, play } = await open()
    const failed = await play({ status: 401, message: "Bad key" })
    const cancelled = await play(["Half", () => editor.sees("Half").then(() => editor.cancel(session)), never])
    assert.match(failed.notices[0], /refused the login.*opencode auth login/)
    assert.deepEqual((await (await lab.editor()).load(session)).notices, [...failed.notices, ...cancelled.notices])
    assert.deepEqual(cancelled.notices, ["Cancelled."])
  })

  test("a used-up quota has its own code, and an error carries its turn's usage, cost and model", async () => {
    const { error } = await (
      await open()
    ).play([lab.tools.read("none")], { status: 402, message: "insufficient_quota" })
    assert.deepEqual([error.code, error.data.usage.inputTokens, error.data.model], [-32003, 100, "lab/one"])
    assert.ok(error.data.cost.amount > 0)
  })

  test("names stay text, colours stay out of plain text, and an exit code is a number", { skip: !POSIX }, async () => {
    const { play } = await open()
    const { calls } = await play(
      [lab.tools.write("__init__.py", "1")],
      [lab.tools.shell(String.raw`printf '\033[31mred\033[0m'; exit 3`)],
      "Done.",
    )
    assert.deepEqual([calls[0].title, calls[1].rawOutput], ["Write `__init__.py`", { exitCode: 3, output: "red" }])
  })

  test("a call shows while its input streams, and a withdrawn ask gets the status that closes it", async () => {
    const { editor, session, play } = await open({ capabilities: RICH })
    const pending = editor.until(({ params }) => params?.update?.status === "pending")
    editor.onAsk = () => (editor.cancel(session), never())
    const { updates } = await play([{ ...lab.tools.shell("echo hi"), pause: () => pending }])
    const asked = editor.frames.indexOf(editor.asks[0])
    assert.ok(
      editor.frames
        .slice(asked)
        .some(
          ({ params }) =>
            params?.update?.toolCallId === editor.asks[0].params.toolCall.toolCallId && params.update.status,
        ),
    )
    assert.ok(updates.some(({ _meta }) => _meta?.terminal_info))
  })

  test("a question without forms shows its text and descriptions, and then its answer", async () => {
    const { editor, play } = await open()
    editor.onAsk = ({ options }) => choose(options[1].optionId)
    const options = ["Red", "Blue"].map((label) => ({ label, description: `All in ${label}` }))
    const { calls } = await play(
      [lab.tools.question({ header: "Colour", question: "Which colour?", options })],
      "Done.",
    )
    const { toolCall, options: offered } = editor.asks[0].params
    assert.match(toolCall.content[0].content.text, /Which colour\?[^]*All in Blue/)
    assert.deepEqual(
      [offered.filter(({ kind }) => kind.startsWith("reject")), /→ Blue/.test(calls[0].words)],
      [[], true],
    )
  })

  test("our commands answer without the model", async () => {
    const { editor, session, say } = await open({}, { mcpServers: [stdioServer("notes", {})] })
    const script = lab.model.script("Done.")
    await say(script.tag)
    assert.match((await say("/status")).text, /`lab\/one`[^]*`build`[^]*110 tokens[^]*attached server/)
    assert.match((await say("/mcp reconnect")).text, /`notes` \(from the editor\): connected/)
    assert.equal((await say("/rename A *new* name")).of("session_info_update")[0].title, "A *new* name")
    assert.equal((await say("/stop")).text, "Nothing was running.")
    assert.match((await say("/login")).text, /opencode auth login/)
    assert.deepEqual([script.requests.length, (await editor.load(session)).said.length], [1, 1])
  })

  test("/implement leaves plan mode and starts on the plan", async () => {
    const { say } = await open({ args: ["--mode", "plan", "--model", "lab/two", "--effort", "high"] })
    const script = lab.model.script("The plan.", "Built.")
    await say(script.tag)
    const turn = await say("/implement")
    assert.deepEqual([turn.text, turn.of("current_mode_update")[0].currentModeId], ["Built.", "build"])
    assert.deepEqual([script.requests[1].model, script.requests[1].reasoning_effort], ["two", "high"])
  })

  test("a command with a space in its name runs, and a plugin's own answer is shown", async () => {
    const plugin = `export default { id: "lab", setup: (ctx) => void ctx.command.transform((all) => all.add({ name: "hello", description: "Greet",
      execute: ({ sessionID }) => ctx.session.synthetic({ sessionID, text: "Hello there", resume: false }) })) }`
    const config = {
      [lab.major === 2 ? "commands" : "command"]: { "two words": { template: lab.model.script("Ran.").tag } },
    }
    const files = { "plugin/index.js": plugin }
    const cwd = lab.project({ files, config: { ...config, ...(lab.major === 2 && { plugins: ["./plugin"] }) } })
    const { say } = await open({}, { cwd })
    assert.equal((await say("/two-words")).text, "Ran.")
    if (lab.major === 1) return
    assert.equal((await say("/hello")).text, "Hello there")
    assert.equal((await say("/goal")).stopReason, "end_turn")
  })

  test("background work is listed and stopped in ACP 2, and /stop does not wait behind a turn", onlyOn2, async () => {
    const { editor, session, say, play } = await open({ protocol: 2 })
    editor.betweenTurns = true
    const held = ["a", "b"].map((name) => heldCommand({ lab, session }, name))
    const turn = await play(
      held.map(({ line }) => lab.tools.shell(line, { background: true })),
      "Started.",
    )
    const pids = await Promise.all(held.map(({ running }) => running()))
    const terminalId = turn.calls.find(({ title }) => title.includes("-a.pid")).toolCallId
    assert.ok((turn as any).background.some((each) => each.terminalId === terminalId))
    await editor.request("terminal/cancel", { sessionId: session, terminalId })
    await gone(pids[0])
    const from = editor.frames.length
    await editor.request("session/resume", { sessionId: session, cwd: lab.cwd })
    assert.deepEqual(editor.shown(session, from).of("terminal_update").at(-1).capabilities, { cancel: {} })
    const half = gate()
    const running = play([half.wait])
    await half.reached
    await say("/stop")
    await gone(pids[1])
    assert.equal((await running).stopReason, "cancelled")
    await editor.sees("Stopped:")
    assert.deepEqual((await editor.request("session/status", { sessionId: session })).state.background, [])
  })

  test("status, options and archive work on stored sessions, and an unknown one closes and deletes", async () => {
    const cwd = lab.project()
    const { editor, session: sessionId, say } = await open({}, { cwd })
    await say("Hi")
    const listed = async (more = {}) => (await editor.request("session/list", { cwd, ...more })).sessions.length
    const status = async () => (await editor.request("session/status", { sessionId })).status
    assert.equal(await status(), "open")
    await editor.request("session/archive", { sessionId })
    assert.deepEqual([await status(), await listed(), await listed({ archived: "only" })], ["saved", 0, 1])
    await editor.request("session/unarchive", { sessionId })
    assert.equal(await listed(), 1)
    assert.equal((await editor.request("session/options", { cwd })).configOptions[0].currentValue, "lab/one")
    for (const method of ["session/close", "session/delete"])
      assert.deepEqual(await editor.request(method, { sessionId: "ses_none" }), {})
    assert.equal((await editor.refusal("session/list", { cursor: "nonsense" })).code, -32602)
  })

  test("a budget stops the turn as cancel does, counts subagents, and says which it was", async () => {
    const { say } = await open({}, { _meta: { claudeCode: { options: { maxTurns: 6 } } } })
    const endless = () =>
      lab.model.script(
        [lab.tools.read("none")],
        [{ tool: "glob", input: { pattern: "a" } }],
        [lab.tools.read("other")],
        [never],
      )
    const stopped = async (tag, _meta) => say(tag, { _meta }).then((turn) => [turn.stopReason, turn._meta.budget])
    const delegating = lab.model.script([lab.tools.subagent("Task", endless().tag)], "Never.")
    assert.deepEqual(await stopped(delegating.tag, { maxSteps: 2 }), ["max_turn_requests", "maxSteps"])
    assert.deepEqual(await stopped(endless().tag, { maxCost: 0.0002 }), ["cancelled", "maxCost"])
    assert.deepEqual(await stopped(lab.model.script([never]).tag, { timeout: 300 }), ["cancelled", "timeout"])
    const counting = lab.model.script((request) => [lab.tools.read(`file ${request.messages.length}`)])
    assert.deepEqual(await stopped(counting.tag, { maxSteps: 100 }), ["max_turn_requests", "maxSteps"])
    assert.equal(delegating.requests.length, 1)
  })
})
