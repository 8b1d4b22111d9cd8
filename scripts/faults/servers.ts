// Servers that die, freeze or go away, and agents that do.
import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { never } from "../../test/lab/editor.ts"
import { gate } from "../../test/lab/lab.ts"
import { callTool, stdioServer } from "../../test/lab/mcp.ts"
import { eventually, family, frozen, gone, isAlive, serversOf } from "../../test/lab/processes.ts"
import { assertAnswered, type Bench, type Scenario } from "./scenario.ts"

async function inCommand({ lab, play }: Bench) {
  const file = join(lab.cwd, "pid")
  const { answer } = play([lab.tools.shell("echo $$ > pid; exec sleep 120")])
  return {
    answer,
    pid: await eventually(() => existsSync(file) && Number(readFileSync(file, "utf8")), "the command runs"),
  }
}

export const servers: Scenario[] = [
  {
    name: "server-killed",
    about: "the agent's server is killed during a command",
    server: "own",
    seconds: 5,
    async run(bench) {
      const { lab, editor, session, play, ownServer, fired, assertFailed } = bench
      const first = ownServer()
      await editor.request("session/resume", {
        sessionId: session,
        cwd: lab.cwd,
        mcpServers: [
          { ...stdioServer("notes", { IDENTITY: "Notes" }), ...(editor.protocol === 2 && { type: "stdio" }) },
        ],
      })
      await editor.set(session, "model", "lab/two")
      const { answer, pid } = await inCommand(bench)
      await editor.set(session, "mode", "plan")
      process.kill(first, "SIGKILL")
      fired(await gone(first))
      const turn = await answer
      assertFailed(turn, "server.exited", true)
      assert.match(turn.error.message, /SIGKILL/)
      const next = play(callTool(lab, "whoami"), "Back.")
      const [again] = await Promise.all([next.answer, editor.newSession()])
      assertAnswered(again, "Back.")
      assert.match(again.calls[0].words, /whoami by Notes/)
      assert.deepEqual([next.requests[0].model, serversOf(editor.process.pid!).length, isAlive(pid)], ["two", 1, false])
      assert.match(JSON.stringify(next.requests[0].messages), /plan mode/i)
    },
  },
  {
    name: "server-shut-down",
    about: "the agent's server is told to shut down mid-text",
    server: "own",
    args: ["--print-logs"],
    seconds: 5,
    async run({ editor, play, ownServer, ours, fired, assertFailed, assertRecovered }) {
      const [{ answer, requests }, pid] = [play(["Half", never]), ownServer()]
      await editor.sees("Half")
      process.kill(pid, "SIGTERM")
      fired(await gone(pid))
      const turn = await answer
      assertFailed(turn, /^(server\.exited|session\.interrupted)$/, true)
      if (ours && turn.error.data.errorName === "server.exited")
        assert.match(turn.error.message, /Its last output:\ntimestamp=/)
      await gone(pid)
      await assertRecovered()
      assert.equal(requests.length, 1, "the turn ran again")
    },
  },
  {
    name: "crash-loop",
    about: "the server is killed again each time that it is back",
    server: "own",
    seconds: 10,
    async run({ editor, play, ownServer, fired, assertFailed }) {
      for (let kills = 0; kills < 3; kills++) {
        const { answer } = play([`Life ${kills}`, never])
        await editor.sees(`Life ${kills}`)
        const pid = ownServer()
        process.kill(pid, "SIGKILL")
        fired(await gone(pid))
        assertFailed(await answer, "server.exited")
      }
      assertFailed(await play("Never.").answer, "server.crash-loop", false)
    },
  },
  {
    name: "server-frozen-cancel",
    about: "the server freezes, the user cancels, and it thaws",
    server: "own",
    seconds: 8,
    async run({ editor, session, play, ownServer, fired, assertRecovered }) {
      const [pid, half] = [ownServer(), gate()]
      const { answer } = play(["Half", half.wait, " and more", never])
      await editor.sees("Half")
      process.kill(pid, "SIGSTOP")
      fired(await frozen(pid))
      half.open()
      editor.cancel(session)
      const turn = await Promise.race([answer, sleep(5000)])
      process.kill(pid, "SIGCONT")
      assert.ok(turn, "cancel was not answered within 5 s")
      assertAnswered(turn, "Half", "cancelled")
      await assertRecovered()
    },
  },
  {
    name: "server-frozen-for-good",
    about: "the server stays frozen",
    server: "own",
    seconds: 45,
    async run({ play, ownServer, fired, assertFailed, assertRecovered }) {
      const pid = ownServer()
      process.kill(pid, "SIGSTOP")
      fired(await frozen(pid))
      const turn = await play("Never.").answer
      assertFailed(turn, "server.unreachable", "unknown")
      assert.match(turn.notices.join(), /Lost the connection/)
      await assertRecovered()
      assert.equal(isAlive(pid), false)
    },
  },
  {
    name: "agent-killed",
    about: "the agent gets SIGKILL during a command; its server and the command must end",
    server: "own",
    async run(bench) {
      const { editor, fired } = bench
      const { answer, pid } = await inCommand(bench)
      const all = family(editor.process.pid!).map((member) => member.pid)
      editor.process.kill("SIGKILL")
      fired(await gone(all[0]))
      const left = await gone(...all).then(
        () => [],
        () => all.filter(isAlive),
      )
      for (const each of left) process.kill(each, "SIGKILL")
      assert.ok(all.includes(pid) && left.length === 0, `${left.length} of its processes outlived it`)
      await Promise.all([answer, editor.exited])
      editor.frames.length = 0
    },
  },
  {
    name: "outage-short",
    about: "an attached server is out of reach for seven seconds",
    server: "relay",
    seconds: 8,
    async run({ editor, relay, play, assertRecovered }) {
      const half = gate()
      const { answer } = play(["One ", half.wait, "two."])
      await editor.sees("One ")
      const comeBack = relay.goAway()
      half.open()
      await sleep(7000)
      await comeBack()
      const turn = await answer
      assertAnswered(turn, "One two.")
      assert.match(turn.notices.join(), /Lost the connection/)
      await assertRecovered()
    },
  },
  {
    name: "outage-long",
    about: "an attached server stays out of reach past the limit, and comes back",
    server: "relay",
    args: ["--reconnect-timeout", "1500"],
    seconds: 5,
    async run({ editor, relay, play, assertFailed, assertRecovered }) {
      const half = gate()
      const { answer } = play(["One ", half.wait, "two", never])
      await editor.sees("One ")
      const comeBack = relay.goAway()
      half.open()
      assertFailed(await answer, "server.unreachable", true)
      assertFailed(await play("Never.").answer, "server.unreachable", false)
      await comeBack()
      await assertRecovered()
    },
  },
  {
    name: "server-restarted",
    about: "an attached server is killed mid-turn and started again",
    server: "relay",
    expendable: true,
    seconds: 8,
    async run({ lab, editor, relay, server, play, fired, restartServer, assertFailed, assertRecovered }) {
      const { answer } = play(["Half", never])
      await editor.sees("Half")
      // 1.x swallows the requests that come as it starts: here the agent's quick and its slow poll, once it is probing.
      let [probed, swallowed] = [false, 0]
      relay.onRequest = (line) => {
        probed ||= line.endsWith("/health")
        if (lab.major === 2 || !probed || swallowed === 2) return undefined
        return line.endsWith("/status") ? (swallowed++, "hang") : "cut"
      }
      await restartServer()
      fired(!isAlive(server.pid))
      assertFailed(await answer, /^(server\.restarted|session\.outcome-lost)$/, true)
      await assertRecovered()
    },
  },
]
