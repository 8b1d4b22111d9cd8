// Faults in the event feed, which has no replay.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { choose } from "../../test/lab/editor.ts"
import { gate } from "../../test/lab/lab.ts"
import { eventually } from "../../test/lab/processes.ts"
import { assertAnswered, DELTA, REFUSAL, relayed, TERMINAL, type Bench, type Scenario } from "./scenario.ts"

const pause = () => sleep(120)

async function catchUpAgain(relay: Bench["relay"], session: string) {
  const reads = () => relay.requests.filter((line) => line.endsWith(`${session}/message`)).length
  const before = reads()
  relay.dropFeed()()
  await eventually(() => reads() > before, "it reads the record again")
  await pause()
}

/** A turn with all kinds of events, which must come through exactly, in order and in silence. */
async function exactTurn({ lab, editor, play }: Bench) {
  const asked = editor.asks.length
  const turn = await play([{ reasoning: "Hm." }, "Oné ", pause, "🌍 two ", lab.tools.shell("echo out")], ["three."])
    .answer
  assertAnswered(turn, "Oné 🌍 two three.")
  const calls = turn.calls.map(({ status, output }) => [status, output.trim()])
  assert.deepEqual(
    [turn.thoughts, calls, editor.asks.length - asked, turn.notices],
    ["Hm.", [["completed", "out"]], 1, []],
  )
  const place = (text: string) => turn.updates.findIndex((update) => JSON.stringify(update).includes(text))
  assert.ok(place("two ") < place("echo out"), "a tool call overtook the text before it")
}

export const feed: Scenario[] = [
  relayed(
    "idle-before-failure",
    "idle arrives well before the event that says the turn failed",
    async ({ relay, play, assertFailed, assertRecovered }) => {
      relay.onEvent = (event, connection) => {
        if (TERMINAL.test(event)) relay.fired++
        setTimeout(() => connection.write(event), 400)
      }
      const turn = await play(REFUSAL).answer
      assertFailed(turn, /^provider/, true)
      assert.match(turn.error.message, /The provider said no/)
      await assertRecovered()
    },
  ),

  relayed(
    "feed-cut-anywhere",
    "the feed is cut at each event of a turn in turn",
    async (bench) => {
      const { relay } = bench
      const counts = (event: string) =>
        event.includes(bench.session) && !/"sync"|session\.(updated|diff|usage)/.test(event)
      for (let cutAt = 1, seen = Infinity; seen >= cutAt; cutAt++) {
        seen = 0
        relay.onEvent = (event, connection) =>
          counts(event) && ++seen === cutAt ? (relay.fired++, connection.cut()) : connection.write(event)
        await exactTurn(bench)
      }
      await bench.assertRecovered()
    },
    { seconds: 15 },
  ),

  relayed(
    "feed-down-over-the-end",
    "the feed is down from mid-text until after the turn has failed",
    async ({ lab, editor, relay, play, assertFailed, assertRecovered }) => {
      const half = gate()
      const { answer } = play(["One ", half.wait, "two.", lab.tools.read("missing")], REFUSAL)
      await editor.sees("One ")
      const restore = relay.dropFeed()
      half.open()
      const turn = await answer.finally(restore)
      assertFailed(turn, /^provider/, true)
      assert.deepEqual([turn.text, turn.calls[0].status], ["One two.", "failed"])
      await assertRecovered()
    },
  ),

  relayed(
    "ask-during-gap",
    "a subagent is born and asks while the feed is down",
    async ({ lab, editor, relay, server, play, assertRecovered }) => {
      const before = gate()
      const child = lab.model.script([lab.tools.shell("echo from the gap")], "Child.")
      const { answer } = play([before.wait, lab.tools.subagent("A task", child.tag)], "Parent.")
      await before.reached
      const restore = relay.dropFeed()
      before.open()
      const asks = () =>
        server.api("GET", (lab.major === 2 ? "/api/permission/request" : "/permission") + server.at(lab.cwd))
      await eventually(async () => JSON.stringify(await asks()).includes("from the gap"), "the subagent asks")
      restore()
      const turn = await answer
      assertAnswered(turn, "Parent.")
      assert.deepEqual(
        [editor.asks.length, turn.calls[0].title, turn.calls[0].status],
        [1, "Subagent · A task", "completed"],
      )
      await assertRecovered()
    },
  ),

  relayed(
    "retry-during-gap",
    "the feed is cut just as a provider's retry is announced, and again during its wait",
    async ({ editor, relay, session, play, assertRecovered }) => {
      relay.atEvent(/retry\.scheduled|"type":"retry"/, (feed) => feed.cut())
      const { answer } = play({ status: 429, message: "Slow down", headers: { "retry-after": "600" } })
      await editor.sees("Slow down")
      await catchUpAgain(relay, session)
      editor.cancel(session)
      const turn = await answer
      assertAnswered(turn, "", "cancelled")
      assert.equal(turn.notices.filter((notice) => notice.includes("Slow down")).length, 1)
      await assertRecovered()
    },
  ),

  relayed(
    "choice-before-catch-up",
    "the user picks another model before we have heard which one the last turn had",
    async ({ editor, relay, session, play }) => {
      relay.onEvent = (event, feed) => /session\.(updated|model\.selected)/.test(event) || feed.write(event)
      await editor.set(session, "model", "lab/two")
      assertAnswered(await play("From two.").answer, "From two.")
      await editor.set(session, "model", "lab/one")
      await catchUpAgain(relay, session)
      const { answer, requests } = play("From one.")
      assertAnswered(await answer, "From one.")
      assert.equal(requests[0].model, "one")
    },
  ),

  relayed(
    "feed-starts-late",
    "a reconnected feed greets, and then misses an ask",
    async ({ lab, relay, server, session, play, assertRecovered }) => {
      const before = gate()
      const { answer } = play([before.wait, lab.tools.shell("echo hi")], "Done.")
      await before.reached
      relay.onEvent = (event, connection) => /server\.connected/.test(event) && connection.write(event)
      const lists = () => relay.requests.filter((line) => line === "GET /question").length
      const listed = lists()
      relay.dropFeed()()
      await eventually(() => lists() > listed, "it has caught up")
      await sleep(200)
      before.open()
      await eventually(async () => (await server.asks(session, lab.cwd)).length > 0, "the agent asks")
      relay.onEvent = (event, connection) => connection.write(event)
      assertAnswered(await answer, "Done.")
      await assertRecovered()
    },
    { majors: [1], seconds: 12 },
  ),

  relayed(
    "feed-late",
    "every event is two seconds late",
    async (bench) => {
      bench.relay.onEvent = (event, connection) =>
        void setTimeout(() => (bench.relay.fired++, connection.write(event)), 2000)
      await exactTurn(bench)
      await bench.assertRecovered()
    },
    { seconds: 8 },
  ),

  relayed("feed-dead-mid-text", "the feed dies in silence mid-text", async ({ relay, play, assertRecovered }) => {
    relay.atEvent(DELTA, (connection, event) => (connection.write(event), connection.deafen()))
    assertAnswered(await play(["One ", pause, "two."]).answer, "One two.")
    await assertRecovered()
  }),

  relayed("feed-dead-before-prompt", "the feed has died in silence before a turn that asks", async (bench) => {
    for (const connection of bench.relay.feeds) connection.deafen()
    await exactTurn(bench)
    bench.fired(bench.relay.unheard > 0)
    await bench.assertRecovered()
  }),

  relayed(
    "feed-dead-before-ask",
    "the feed dies in silence before an ask, so only missed heartbeats tell",
    async (bench) => {
      bench.relay.atEvent(DELTA, (connection) => connection.deafen())
      await exactTurn(bench)
      await bench.assertRecovered()
    },
    { seconds: 35 },
  ),

  relayed(
    "events-split-repeated-unknown",
    "events come twice, split inside characters, among unknown ones",
    async (bench) => {
      const { relay, session } = bench
      const unknown = {
        id: "evt_new",
        type: "session.future",
        data: { sessionID: session },
        payload: { id: "evt_new", type: "session.future", properties: { sessionID: session } },
      }
      let sending: Promise<unknown> = Promise.resolve()
      relay.onEvent = (event, connection) => {
        const bytes = Buffer.from(`${event}${event}data: ${JSON.stringify(unknown)}\r\n\r\n`)
        const inside = bytes.findIndex((byte) => byte > 127) + 1
        if (DELTA.test(event) && inside > 0) relay.fired++
        sending = sending.then(async () => {
          connection.write(bytes.subarray(0, inside))
          if (inside > 0) await sleep(2)
          connection.write(bytes.subarray(inside))
        })
      }
      await exactTurn(bench)
      await bench.assertRecovered()
    },
  ),

  relayed("events-malformed", "a delta, an ask and the terminal event are malformed", async (bench) => {
    const { relay } = bench
    relay.atEvent(/Oné /, (connection, event) => connection.write(event.replace('"Oné "', "17")))
    for (const pattern of [/permission\.asked/, TERMINAL])
      relay.atEvent(pattern, (connection, event) => connection.write(`${event.slice(0, 60)}\n\n`))
    await exactTurn(bench)
    await bench.assertRecovered()
    assert.equal(relay.fired, 3)
  }),

  relayed(
    "editor-stalls",
    "the editor stops reading during a long answer",
    async ({ editor, play, fired, assertRecovered }) => {
      const chunks = Array.from(
        { length: 20_000 },
        (_, n) => `chunk ${n} of an answer that is long enough to fill a pipe. `,
      )
      const done = gate()
      editor.process.stdout!.pause()
      const { answer } = play([...chunks, () => void done.wait()])
      await done.reached
      await sleep(1000)
      fired(editor.process.stdout!.readableLength > 0)
      editor.process.stdout!.resume()
      assertAnswered(await answer, chunks.join(""))
      await assertRecovered()
    },
    { server: "any", seconds: 10 },
  ),

  relayed(
    "ask-answered-badly",
    "the editor answers asks wrongly, twice, and after the turn",
    async ({ lab, editor, session, play, fired, ours, assertRecovered }) => {
      const answers = [choose("sure"), { outcome: 17 }, null, choose("once")]
      editor.onAsk = (_, { id }) => {
        const result = answers[editor.asks.length - 1]
        fired(editor.asks.length <= answers.length)
        if (!ours && result !== answers[3]) return result
        editor.write({ id, result })
        return choose(result === answers[3] ? "reject" : "once")
      }
      const turn = await play(...answers.map((_, n) => [lab.tools.shell(`echo ${n}`)]), "Done.").answer
      assertAnswered(turn, "Done.")
      assert.deepEqual(
        turn.calls.map(({ status }) => status),
        ["failed", "failed", "failed", "completed"],
      )
      const late = gate()
      editor.onAsk = () => late.wait().then(() => choose("once"))
      const { answer, requests } = play([lab.tools.shell("echo late")], "Must never be said.")
      await late.reached
      editor.cancel(session)
      assertAnswered(await answer, "", "cancelled")
      late.open()
      await assertRecovered()
      assert.equal(requests.length, 1)
    },
    { server: "any" },
  ),
]
