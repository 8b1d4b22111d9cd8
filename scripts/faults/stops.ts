// Work that goes on by itself, and has to stop when the user says so.
import assert from "node:assert/strict"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { never } from "../../test/lab/editor.ts"
import { gate } from "../../test/lab/lab.ts"
import { callTool, stdioServer } from "../../test/lab/mcp.ts"
import { gone, isAlive } from "../../test/lab/processes.ts"
import { assertAnswered, heldCommand, relayed, type Bench, type Scenario } from "./scenario.ts"

const ON_2 = { majors: [2], server: "any" } satisfies Partial<Scenario>

/** Starts a background shell. When that wakes the agent, it leaves a mark. */
async function inBackground(bench: Bench, then: Parameters<Bench["play"]>[0]) {
  const { lab, editor, session, play } = bench
  const [held, mark] = [heldCommand(bench), join(lab.home, `${session}.woke`)]
  editor.betweenTurns = true
  const played = play(
    [lab.tools.shell(held.line, { background: true })],
    then,
    [lab.tools.shell(`touch '${mark}'`)],
    "Woke.",
  )
  const pid = await held.running()
  async function assertNeverWakes() {
    held.release()
    await gone(pid)
    await sleep(1000)
    assert.ok(!existsSync(mark), "the agent woke and ran a command")
  }
  return { ...played, held, pid, assertNeverWakes }
}

const SIGN_UP = {
  message: "Who are you?",
  requestedSchema: {
    type: "object",
    properties: { name: { type: "string", minLength: 2 }, age: { type: "integer", default: 30, maximum: 150 } },
    required: ["name"],
  },
}

export const stops: Scenario[] = [
  relayed(
    "cancel-with-background-shell",
    "a turn is cancelled after it has started a shell whose end would wake the agent",
    async (bench) => {
      const { answer, pid, assertNeverWakes } = await inBackground(bench, ["Started.", never])
      await bench.editor.sees("Started.")
      bench.fired(isAlive(pid))
      bench.editor.cancel(bench.session)
      assert.equal((await answer).stopReason, "cancelled")
      await assertNeverWakes()
      await bench.assertRecovered()
    },
    ON_2,
  ),

  relayed(
    "close-with-background-shell",
    "a session is closed while an earlier turn's shell runs, which a cancel has left alone",
    async (bench) => {
      const { editor, session, play } = bench
      const { answer, pid, assertNeverWakes } = await inBackground(bench, "Started.")
      assertAnswered(await answer, "Started.")
      const later = play(["Later", never])
      await editor.sees("Later")
      editor.cancel(session)
      await later.answer
      bench.fired(isAlive(pid))
      await editor.request("session/close", { sessionId: session })
      await assertNeverWakes()
    },
    ON_2,
  ),

  relayed(
    "cancel-woken-work",
    "a shell wakes the agent after its turn, and the user cancels that",
    async (bench) => {
      const { lab, editor, session, play } = bench
      const [first, second] = [heldCommand(bench, "first"), heldCommand(bench, "second")]
      editor.betweenTurns = true
      const { answer } = play(
        [lab.tools.shell(first.line, { background: true })],
        "Started.",
        [lab.tools.shell(second.line)],
        "Never.",
      )
      await answer
      const from = editor.frames.length
      first.release()
      const pid = await second.running()
      bench.fired(isAlive(pid))
      editor.cancel(session)
      await gone(pid)
      await editor.sees("Cancelled.", from)
      const states = () => editor.shown(session, from).of("state_update")
      if (editor.protocol === 2) {
        await editor.until(() => states().at(-1)?.stopReason)
        assert.deepEqual(
          [states().some(({ state }) => state === "running"), states().at(-1).stopReason],
          [true, "cancelled"],
        )
      }
      assert.match(editor.shown(session, from).notices[0], /background command has finished/)
      await bench.assertRecovered()
    },
    ON_2,
  ),

  relayed(
    "nested-background-subagent",
    "a subagent's background subagent ends late, and wakes it",
    async ({ lab, editor, session, play, fired, assertRecovered }) => {
      const late = gate()
      // The inner call ends in a subagent that rests.
      editor.betweenTurns = editor.protocol === 2
      const inner = lab.model.script([late.wait, "Inner is done."])
      const outer = lab.model.script(
        [lab.tools.subagent("Inner", inner.tag, { background: true })],
        "Waiting.",
        "Outer heard it.",
      )
      const { answer } = play([lab.tools.subagent("Outer", outer.tag)], "Parent.")
      await editor.sees("Parent.")
      await late.reached
      await sleep(300)
      late.open()
      const turn = await answer
      fired(outer.requests.length === 3)
      assert.equal(turn.stopReason, "end_turn")
      const seen = JSON.stringify(editor.frames)
      assert.ok(
        seen.includes("Inner is done.") && seen.includes("Outer heard it."),
        "a subagent's later text is missing",
      )
      assert.deepEqual(
        editor.shown(session).calls.filter(({ status }) => status !== "completed"),
        [],
      )
      await assertRecovered()
    },
    ON_2,
  ),

  relayed(
    "cancel-turn-of-killed-agent",
    "a turn that a killed agent has left on the server is loaded and cancelled",
    async (bench) => {
      const { lab, editor, fired } = bench
      const [first, held] = [await bench.another(), heldCommand(bench)]
      const session = await first.newSession()
      void first.prompt(session, lab.model.script([lab.tools.shell(held.line)], "Never.").tag)
      const pid = await held.running()
      first.process.kill("SIGKILL")
      await first.exited
      editor.betweenTurns = true
      await editor.load(session)
      fired(isAlive(pid))
      editor.cancel(session)
      await gone(pid)
      await editor.sees("Cancelled.")
      assertAnswered(await editor.prompt(session, lab.model.script("Next.").tag), "Next.")
    },
  ),

  relayed(
    "editor-dies",
    "both of the editor's pipes close during a quiet command",
    async (bench) => {
      const { lab, editor, play, fired } = bench
      const [doomed, held] = [await bench.another(), heldCommand(bench)]
      void doomed.prompt(await doomed.newSession(), lab.model.script([lab.tools.shell(held.line)], "Never.").tag)
      const pid = await held.running()
      for (const pipe of doomed.process.stdio) pipe?.destroy()
      fired(isAlive(pid))
      await gone(pid, doomed.process.pid!)
      assertAnswered(await play("Alive.").answer, "Alive.")
      assert.equal(editor.asks.length, 0)
    },
    { server: "any" },
  ),

  relayed(
    "ask-reply-fails",
    "every reply to an ask gets a 500",
    async ({ lab, relay, play, assertFailed, assertRecovered }) => {
      relay.onRequest = (line) => (line.endsWith("/reply") ? 500 : undefined)
      const turn = await play([lab.tools.shell("echo hi")], "Never.").answer
      relay.onRequest = () => undefined
      assertFailed(turn, "server.error", true)
      assert.match(turn.error.message, /answer to its ask did not reach opencode/)
      await assertRecovered()
    },
  ),

  relayed(
    "mcp-tool-asks",
    "an MCP tool asks the user something, in a form that belongs to no session",
    async ({ lab, another, fired }) => {
      const editor = await another({ elicitation: { form: {} } })
      const forms = {
        ...stdioServer("forms", { FORM: JSON.stringify(SIGN_UP) }),
        ...(editor.protocol === 2 && { type: "stdio" }),
      }
      const session = await editor.newSession({ mcpServers: [forms] })
      editor.onAsk = () => ({ action: "accept", content: { name: "Ada", age: 36 } })
      const turn = await editor.prompt(session, lab.model.script(callTool(lab, "whoami"), "Done.").tag)
      fired(editor.asks.length === 1)
      assertAnswered(turn, "Done.")
      const {
        sessionId,
        message,
        requestedSchema: { properties, required },
      } = editor.asks[0].params
      assert.deepEqual(
        [sessionId, required, properties.name.minLength, properties.age.default],
        [session, ["name"], 2, 30],
      )
      assert.match(message, /"forms" asks: Who are you/)
      assert.match(turn.calls[0].words, /Ada/)
    },
    ON_2,
  ),
]
