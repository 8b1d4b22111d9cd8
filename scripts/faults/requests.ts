// Faults in requests and their responses, and other clients that interfere.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { choose, never } from "../../test/lab/editor.ts"
import { gate } from "../../test/lab/lab.ts"
import type { Fate } from "../../test/lab/relay.ts"
import { assertAnswered, PROMPT, REFUSAL, relayed, TERMINAL, WAIT, type Scenario } from "./scenario.ts"

export const requests: Scenario[] = [
  relayed(
    "ack-lost",
    "the answer to the prompt's request is lost or garbled",
    async ({ relay, play, assertFailed, assertRecovered }) => {
      for (const fate of ["lose", "garble"] as const) {
        relay.next(PROMPT, fate, 2)
        const [good, bad] = [play("Once."), play(REFUSAL)]
        assertAnswered(await good.answer, "Once.")
        assertFailed(await bad.answer, /^provider/, true)
        assert.deepEqual([good.requests.length, bad.requests.length], [1, 1])
      }
      await assertRecovered()
    },
  ),

  relayed(
    "ack-and-feed-lost",
    "that answer is lost, and the feed with it",
    async ({ relay, play, assertRecovered }) => {
      let restore = () => {}
      relay.onRequest = (line) => {
        if (!PROMPT.test(line)) return undefined
        relay.onRequest = () => undefined
        restore = relay.dropFeed()
        return "lose"
      }
      const { answer, requests: calls } = play("Once.")
      assertAnswered(await answer, "Once.")
      restore()
      assert.equal(calls.length, 1)
      await assertRecovered()
    },
  ),

  relayed("prompt-refused", "the server refuses the prompt", async ({ relay, play, assertFailed, assertRecovered }) => {
    relay.next(PROMPT, 400)
    assertFailed(await play("Never.").answer, "prompt.refused", false)
    await assertRecovered()
  }),

  relayed(
    "prompt-vanishes",
    "the connection is cut before the prompt arrives",
    async ({ relay, play, assertFailed, assertRecovered }) => {
      relay.next(PROMPT, "cut")
      const { answer, requests: calls } = play("Never.")
      assertFailed(await answer, "prompt.unconfirmed", "unknown")
      await assertRecovered()
      assert.equal(calls.length, 0)
    },
  ),

  relayed(
    "steer-fails",
    "one steer is refused, and the answer to the next is lost",
    async ({ editor, session, server, relay, play, assertRecovered }) => {
      const half = gate()
      const { answer, requests: calls } = play(["Going", half.wait], " left")
      const steer = (text: string) =>
        editor.send("_session/steering", { sessionId: session, prompt: [{ type: "text", text }] })
      await editor.sees("Going")
      relay.next(PROMPT, 400)
      assert.equal((await steer("Turn right")).error.data.errorName, "prompt.refused")
      relay.next(PROMPT, "lose")
      const steered = steer("Turn left")
      await server.holds(session, "Turn left")
      half.open()
      assertAnswered(await answer, "Going left")
      assert.deepEqual((await steered).result, { outcome: "injected" })
      assert.deepEqual(JSON.stringify(calls[1].messages).match(/Turn (left|right)/g), ["Turn left"])
      await assertRecovered()
    },
  ),

  relayed(
    "interrupt-fails",
    "the server refuses to stop a cancelled turn; the next prompt must not join it",
    async ({ editor, session, relay, play, assertFailed, assertRecovered }) => {
      const { answer } = play(["Half", never])
      await editor.sees("Half")
      relay.onRequest = (line) => (/\/(interrupt|abort)$/.test(line) ? 500 : undefined)
      editor.cancel(session)
      assertAnswered(await answer, "Half", "cancelled")
      const next = play("Never.")
      assertFailed(await next.answer, "session.busy", false)
      relay.onRequest = () => undefined
      await assertRecovered()
      assert.equal(next.requests.length, 0)
    },
    { seconds: 5 },
  ),

  relayed(
    "wait-broken",
    "`wait` fails, is missing, or is cut, and the terminal event is dropped",
    async ({ relay, play, assertRecovered }) => {
      for (const fate of [500, 404, "cut"] as Fate[]) {
        relay.onRequest = (line) => (WAIT.test(line) ? fate : undefined)
        relay.atEvent(TERMINAL, () => {})
        assertAnswered(await play(["One ", () => sleep(300), "two."]).answer, "One two.")
      }
      await assertRecovered()
    },
    { majors: [2], seconds: 5 },
  ),

  relayed(
    "connections-reset",
    "every connection is cut in the middle of a turn",
    async ({ editor, relay, play, assertRecovered }) => {
      const half = gate()
      const { answer } = play(["One ", half.wait, "two."])
      await editor.sees("One ")
      await relay.goAway()()
      await sleep(2500)
      half.open()
      const turn = await answer
      assertAnswered(turn, "One two.")
      assert.deepEqual(turn.notices, [])
      await assertRecovered()
    },
  ),

  relayed(
    "record-malformed",
    "the terminal event is dropped and the stored record is garbled",
    async ({ relay, play, assertFailed, assertRecovered }) => {
      const dropEnds = (event, connection) => TERMINAL.test(event) || connection.write(event)
      relay.onEvent = dropEnds
      relay.next(/^GET .*\/message$/, "garble")
      assertAnswered(await play("Read at the second try.").answer, "Read at the second try.")
      relay.onRequest = (line) => (/^GET .*\/message$/.test(line) ? "garble" : undefined)
      assertFailed(await play("Unreadable.").answer, "server.malformed", true)
      relay.onRequest = () => undefined
      relay.onEvent = (event, connection) => connection.write(event)
      await assertRecovered()
    },
    { seconds: 5 },
  ),

  relayed(
    "proxy-set",
    "HTTP_PROXY is set",
    async ({ lab, editor, relay, session, play, fired }) => {
      // The relay itself is the proxy, and a request through a proxy names its whole URL.
      const turn = await play([lab.tools.shell("echo hi")], "Done.").answer
      assertAnswered(turn, "Done.")
      fired(editor.env.HTTP_PROXY === relay.url && relay.requests.some((line) => line.includes(session)))
      assert.deepEqual(
        relay.requests.filter((line) => !/^\w+ \//.test(line)),
        [],
      )
    },
    { env: ({ url }) => ({ HTTP_PROXY: url, http_proxy: url, NODE_USE_ENV_PROXY: "1" }) },
  ),

  relayed(
    "other-client-interrupts",
    "another client interrupts the turn during an ask",
    async ({ lab, editor, session, server, play, fired, assertRecovered }) => {
      editor.onAsk = () => server.interrupt(session).then((answer) => (fired(answer !== false), never()))
      assertAnswered(await play([lab.tools.shell("echo hi")]).answer, "", "cancelled")
      assert.ok(editor.asks[0].withdrawn, "the dialog stayed open")
      await assertRecovered()
    },
  ),

  relayed(
    "other-client-answers",
    "another client allows one ask and rejects the next",
    async ({ lab, editor, session, server, play, fired, assertRecovered }) => {
      editor.onAsk = async () => {
        const [ask] = await server.asks(session, lab.cwd)
        fired(ask)
        return server.reply(ask, lab.cwd, editor.asks.length === 1 ? "once" : "reject").then(never)
      }
      const turn = await play([lab.tools.shell("echo 1")], [lab.tools.shell("echo 2")], "Never.").answer
      assertAnswered(turn, "", lab.major === 2 ? "cancelled" : "end_turn")
      assert.deepEqual(
        [turn.calls[0].status, ...editor.asks.map(({ withdrawn }) => withdrawn)],
        ["completed", true, true],
      )
      await assertRecovered()
    },
  ),

  relayed(
    "other-client-deletes",
    "another client deletes the session mid-turn",
    async ({ lab, editor, session, server, play, fired, assertFailed }) => {
      const { answer } = play(["Half", never])
      await editor.sees("Half")
      await server.remove(session)
      fired(
        await server.api("GET", server.session(session)).then(
          () => false,
          () => true,
        ),
      )
      assertFailed(await answer, "session.deleted", true)
      assertFailed(await play("Never.").answer, "session.deleted", false)
      assert.deepEqual(await server.leftovers(session, lab.cwd), [])
    },
  ),

  {
    name: "five-minute-ask",
    about: "an ask, and so its turn, lasts longer than HTTP clients' default timeouts",
    server: "any",
    seconds: 320,
    async run({ lab, editor, play, fired, assertRecovered }) {
      editor.onAsk = (_, ask) => sleep(315_000).then(() => (fired(!ask.withdrawn), choose("once")))
      const turn = await play([lab.tools.shell("echo hi")], "Done.").answer
      assertAnswered(turn, "Done.")
      assert.deepEqual([turn.notices, editor.asks.length], [[], 1])
      await assertRecovered()
    },
  },
]
