// Durable writes that fail, under an SQLite trigger.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { gate } from "../../test/lab/lab.ts"
import { assertAnswered, REFUSAL, type Bench, type Scenario } from "./scenario.ts"

async function loseWrite(bench: Bench, rest = " the answer.") {
  const { lab, editor, session, play, fired, assertFailed, assertRecovered } = bench
  assertAnswered(await play("An earlier success.").answer, "An earlier success.")
  const pause = gate()
  // 1.x takes a failed write for a provider's error if the query holds digits such as 503, as an id or a time may.
  // It would then retry for over a minute, so the model refuses the first retry.
  const { answer, requests } = play(["Half of", pause.wait, rest], REFUSAL)
  await editor.sees("Half of")
  const mend = lab.breakWrites(session)
  pause.open()
  const turn = await answer.finally(mend)
  fired(!lab.hasStored(session, `Half of${rest}`))
  assertFailed(turn, "session.outcome-lost", true)
  assert.ok(`Half of${rest}`.startsWith(turn.text))
  await assertRecovered()
  return requests.length
}

export const storage: Scenario[] = [
  {
    name: "lost-write",
    about: "a write fails mid-turn, after a turn that succeeded",
    server: "any",
    run: async (bench) => void (await loseWrite(bench)),
  },
  {
    name: "lost-write-beside-stream",
    about: "the same while another session streams without pause",
    server: "any",
    async run(bench) {
      const { lab, editor } = bench
      let streaming = true
      const noise = Array.from({ length: 5000 }, () => ["noise ", () => streaming && sleep(20)]).flat()
      const other = editor.prompt(await editor.newSession(), lab.model.script(noise).tag)
      await editor.sees("noise")
      const first = await Promise.race([
        loseWrite(bench).then(() => "the lost outcome"),
        other.then(() => "the other session"),
      ])
      streaming = false
      assert.equal(first, "the lost outcome")
      await other
    },
  },
  {
    name: "lost-write-retried",
    about: "a write fails mid-turn, and opencode takes that for a provider's error",
    server: "any",
    majors: [1],
    async run(bench) {
      assert.equal(await loseWrite(bench, " 503."), 2, "opencode did not retry")
      if (bench.ours) await bench.editor.sees("Retrying in")
    },
  },
  {
    name: "write-fails-before-delivery",
    about: "a write fails before the prompt is delivered; it must never run later",
    server: "any",
    async run({ lab, session, play, fired, assertFailed, assertRecovered }) {
      const mend = lab.breakWrites(session, "delivery")
      const { answer, requests } = play("Must never be said.")
      assertFailed(await answer.finally(mend), /^(?!session\.)/, false)
      fired(requests.length === 0)
      const next = play("Next.")
      assertAnswered(await next.answer, "Next.")
      const prompts = JSON.stringify(next.requests[0].messages).match(/\[script \d+\]/g)
      assert.ok(requests.length === 0 && prompts?.length === 1, "the failed prompt ran with the next one")
      await assertRecovered()
    },
  },
  {
    name: "output-limit",
    about: "the model is cut off at its output limit",
    server: "any",
    async run({ play, fired, assertRecovered }) {
      const { answer, requests } = play(["Cut. ", { finish: "length" }])
      const { stopReason, text } = await answer
      fired(requests.length > 0)
      assert.notEqual(stopReason, "end_turn", "a cut-off answer passed for finished")
      assert.equal(text, "Cut. ".repeat(requests.length))
      await assertRecovered()
    },
  },
]
