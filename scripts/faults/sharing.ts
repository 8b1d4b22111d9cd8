// Others that work in the same session: a second agent, and opencode's background service.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { never } from "../../test/lab/editor.ts"
import { gate } from "../../test/lab/lab.ts"
import { frozen, gone, isAlive } from "../../test/lab/processes.ts"
import { assertAnswered, heldCommand, relayed, type Bench, type Scenario } from "./scenario.ts"

async function twoAgents(bench: Bench) {
  const { lab, editor, session, fired } = bench
  const [other, held] = [await bench.another(), heldCommand(bench)]
  const asking = { _meta: { outputSchema: { type: "object" } } }
  const [a, b] = [lab.model.script([lab.tools.shell(held.line)], '{"from":"A"}'), lab.model.script('{"from":"B"}')]
  editor.betweenTurns = true
  const first = editor.prompt(session, a.tag, asking)
  const pid = await held.running()
  const { calls } = await other.load(session)
  const second = other.prompt(session, b.tag, asking)
  await sleep(700)
  fired(isAlive(pid))
  held.release()
  const turns = await Promise.all([first, second])
  assert.deepEqual(
    turns.map(({ _meta, usage }) => [_meta?.output, usage?.inputTokens]),
    [
      [{ from: "A" }, 200],
      [{ from: "B" }, 100],
    ],
  )
  assert.deepEqual(
    [calls[0].status, other.shown(session).calls[0].status, other.problems],
    ["in_progress", "completed", []],
  )
}

export const sharing: Scenario[] = [
  relayed("two-agents-one-server", "a second agent prompts the session during the first one's command", twoAgents),
  relayed("two-agents-two-servers", "the same, where each has a private server", twoAgents, {
    server: "own",
    seconds: 8,
  }),

  {
    name: "cancel-from-second-agent",
    about: "a second agent cancels a turn that runs in the first one's private server",
    server: "own",
    majors: [2],
    seconds: 5,
    async run(bench) {
      const { lab, session, play, fired } = bench
      const [other, held] = [await bench.another(), heldCommand(bench)]
      const { answer } = play([lab.tools.shell(held.line)], "Never.")
      const pid = await held.running()
      await other.load(session)
      fired(isAlive(pid))
      other.cancel(session)
      assertAnswered(await answer, "", "cancelled")
      await gone(pid)
    },
  },

  {
    name: "service-starts",
    about: "opencode's background service starts during a turn, and would run it a second time",
    server: "own",
    majors: [2],
    seconds: 8,
    async run({ lab, editor, session, play, fired }) {
      const half = gate()
      const { answer, requests } = play(["One ", half.wait, "two."], "Again.")
      await editor.sees("One ")
      await lab.service()
      await sleep(2500)
      fired(lab.hasStored(session, "restart"))
      half.open()
      assertAnswered(await answer, "One two.")
      const { text, notices } = await editor.load(session)
      assert.deepEqual([requests.length, text, notices], [1, "One two.", []])
    },
  },

  {
    name: "service-starts-after-crash",
    about: "the service starts after a turn has died with its server, and would resume that",
    server: "own",
    majors: [2],
    seconds: 8,
    async run({ lab, editor, session, play, ownServer, fired, assertFailed }) {
      const { answer, requests } = play(["Half", never], "Resumed.")
      await editor.sees("Half")
      process.kill(ownServer(), "SIGKILL")
      const turn = await answer
      assertFailed(turn, "server.exited", true)
      assert.match(turn.error.message, /background service/)
      await lab.service()
      await sleep(2500)
      fired(lab.hasStored(session, "restart"))
      assert.equal(requests.length, 1)
    },
  },

  {
    name: "server-stalls-at-prompt",
    about: "the server stalls for seven seconds just as a prompt is sent",
    server: "own",
    seconds: 10,
    async run({ play, ownServer, fired, assertRecovered }) {
      await assertRecovered()
      const pid = ownServer()
      process.kill(pid, "SIGSTOP")
      fired(await frozen(pid))
      const { answer, requests } = play("Late.")
      await sleep(7000)
      process.kill(pid, "SIGCONT")
      assertAnswered(await answer, "Late.")
      assert.equal(requests.length, 1)
    },
  },
]
