// A session that is loaded, closed and opened again at a bad moment, or under another name.
import assert from "node:assert/strict"
import { never } from "../../test/lab/editor.ts"
import { gate } from "../../test/lab/lab.ts"
import { isAlive } from "../../test/lab/processes.ts"
import { assertAnswered, heldCommand, relayed, type Scenario } from "./scenario.ts"

const ANY = { server: "any" } as const

export const reopening: Scenario[] = [
  relayed(
    "load-during-command",
    "the session is loaded while a command prints",
    async (bench) => {
      const { lab, editor, session, play, fired } = bench
      const held = heldCommand(bench, "held", "echo two")
      const { answer } = play([lab.tools.shell(`echo $((40 + 1)); ${held.line}`)], "Done.")
      const pid = await held.running()
      await editor.until(() => editor.shown(session).calls[0]?.output)
      const from = editor.frames.length
      await editor.load(session)
      fired(isAlive(pid))
      held.release()
      assert.equal((await answer).stopReason, "end_turn")
      const { calls, text } = editor.shown(session, from)
      assert.deepEqual(
        [calls.map(({ status, output }) => [status, output]), text],
        [[["completed", "41\ntwo\n"]], "Done."],
      )
    },
    ANY,
  ),

  relayed(
    "load-as-reply-ends",
    "the session is loaded at each moment around the end of a reply",
    async ({ editor, session, play, fired }) => {
      for (const delay of [0, 5, 15, 40]) {
        const end = gate()
        const { answer, requests } = play([`Reply ${delay}`, end.wait], "Never.")
        await editor.sees(`Reply ${delay}`)
        const from = editor.frames.length
        setTimeout(end.open, delay)
        await editor.load(session)
        fired(requests.length > 0)
        assert.deepEqual([(await answer).stopReason, requests.length], ["end_turn", 1])
        assert.equal(editor.shown(session, from).text.split(`Reply ${delay}`).length, 2)
      }
    },
    ANY,
  ),

  relayed(
    "close-resume-prompt",
    "a close, a failing load, a good one and a prompt are sent together during a turn",
    async ({ lab, editor, session, play, fired }) => {
      const old = play(["Old", never])
      await editor.sees("Old")
      const opening = { sessionId: session, mcpServers: [] }
      const sent = [
        editor.send("session/close", { sessionId: session }),
        editor.send("session/resume", { ...opening, cwd: lab.home }),
        editor.send("session/resume", { ...opening, cwd: lab.cwd }),
      ]
      const next = play("New.")
      const responses = await Promise.all(sent)
      fired((await old.answer).stopReason === "cancelled")
      assert.deepEqual(
        responses.map(({ error }) => error !== undefined),
        [false, true, false],
      )
      assertAnswered(await next.answer, "New.")
    },
    ANY,
  ),

  relayed(
    "one-session-three-names",
    "a session is open under its alias, its real id and its subagent's id",
    async ({ lab, editor, server, session: other, fired }) => {
      const alias = `alias-${other}`
      const { _meta } = await editor.request("session/new", {
        cwd: lab.cwd,
        mcpServers: [],
        _meta: { sessionId: alias },
      })
      const id = _meta.opencodeSessionId
      const inChild = gate()
      const child = lab.model.script([inChild.wait, lab.tools.shell("echo hi")], "Child.")
      editor.betweenTurns = true
      await editor.load(id)
      const answer = editor.prompt(alias, lab.model.script([lab.tools.subagent("Task", child.tag)], "Only once.").tag)
      await inChild.reached
      const [born] = await server.api(
        "GET",
        lab.major === 2 ? `/api/session?parentID=${id}` : `/session/${id}/children`,
      )
      fired(await editor.load(born.id))
      inChild.open()
      assertAnswered(await answer, "Only once.")
      assert.deepEqual(
        [editor.asks.length, editor.shown(id).text, editor.shown(born.id).text],
        [1, "", editor.protocol === 2 ? "Child." : ""],
      )
    },
  ),

  relayed(
    "resume-after-subagent",
    "a session with a finished subagent is resumed, and a later turn is cancelled",
    async ({ lab, editor, session, play, fired }) => {
      const child = lab.model.script("Old child's words.")
      await play([lab.tools.subagent("Task", child.tag, lab.major === 2 ? { background: true } : {})], "Parent.").answer
      await editor.request("session/close", { sessionId: session })
      const from = editor.frames.length
      await editor.request("session/resume", { sessionId: session, cwd: lab.cwd, mcpServers: [] })
      const { answer } = play(["Half", never])
      await editor.sees("Half", from)
      editor.cancel(session)
      fired((await answer).stopReason === "cancelled")
      assert.ok(!JSON.stringify(editor.frames.slice(from)).includes("Old child"), "an old subagent's text came again")
      assert.deepEqual(
        (await editor.load(session)).calls.map(({ status }) => status),
        ["completed"],
      )
    },
    ANY,
  ),

  relayed(
    "key-after-deletion",
    "a prompt's idempotency key is used again after its session was deleted and made anew",
    async ({ lab, editor, session: other, fired }) => {
      const script = lab.model.script("Ran.")
      for (const runs of [1, 2]) {
        const sessionId = await editor.newSession({ _meta: { sessionId: `keyed-${other}` } })
        assertAnswered(await editor.prompt(sessionId, script.tag, { idempotencyKey: "same" }), "Ran.")
        fired(await editor.request("session/delete", { sessionId }))
        const late = await editor.prompt(sessionId, script.tag, { idempotencyKey: "same" })
        assert.deepEqual([late.error?.code, script.requests.length], [-32002, runs])
      }
    },
    ANY,
  ),
]
