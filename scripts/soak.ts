// npm run soak -- [TURNS] [MAJOR] [SEED]: many turns over 20 sessions on real opencode, under random faults.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import fc from "fast-check"
import { never } from "../test/lab/editor.ts"
import type { Major } from "../test/lab/install.ts"
import { startLab } from "../test/lab/lab.ts"
import { family } from "../test/lab/processes.ts"
import { Relay } from "../test/lab/relay.ts"
import { REFUSAL } from "./faults/scenario.ts"

const SESSIONS = 20
const ALLOWED_GROWTH = 1.15
const [turns = 1000, major = 2, seed = Date.now() % 2 ** 31] = process.argv.slice(2).map(Number)
const kinds = fc.constantFrom("plain", "plain", "tool", "tool", "provider fails", "cancel", "lost write")
const faults = fc.constantFrom("none", "none", "none", "feed cut", "ack lost", "wait cut")
const plan = fc.sample(fc.tuple(kinds, faults, fc.nat(150)), { numRuns: turns, seed, unbiased: true }).entries()
console.log(`${turns} turns on opencode ${major}, seed ${seed}`)

const lab = await startLab(major as Major, { permissions: { shell: "ask" } })
const server = await lab.server()
const relay = await Relay.to(server.url)
const fates = new Map<string, "lose" | "cut">()
relay.onRequest = (line) => {
  const key = [...fates.keys()].find((ending) => line.startsWith("POST") && line.endsWith(ending)) ?? ""
  const fate = fates.get(key)
  fates.delete(key)
  return fate
}
// 1.x takes a failed write for a provider error, and retries, if the query happens to hold digits such as 503.
// The editor may miss a whole retry in a gap, so the server's own feed is the witness.
const retrying = new Set<string>()
if (major === 1)
  await server.listen(({ payload: { properties } }) => {
    if (properties?.status?.type === "retry") retrying.add(properties.sessionID)
  })
const editor = await lab.editor({ server: relay.url })
const memory: number[] = []
const wrong: string[] = []
let finished = 0

async function play(session: string, number: number, [kind, fault, delay]) {
  const [start, end] = [`Turn ${number} `, "is done."]
  let mend = () => {}
  const middle =
    {
      cancel: () => sleep(delay).then(() => (editor.cancel(session), never())),
      "lost write": () => sleep(delay).then(() => void (mend = lab.breakWrites(session))),
    }[kind] ?? (() => sleep(delay))
  const opening = kind === "tool" || kind === "provider fails" ? [[start, lab.tools.shell("echo hi")]] : []
  const script = lab.model.script(
    ...opening,
    kind === "provider fails" ? REFUSAL : [...(opening.length > 0 ? [] : [start]), middle, end],
    REFUSAL,
  )
  if (fault === "feed cut") setTimeout(() => relay.feeds.forEach((feed) => (relay.fired++, feed.cut())), delay * 4)
  if (fault === "ack lost") fates.set(`${session}/${major === 2 ? "prompt" : "message"}`, "lose")
  if (fault === "wait cut") fates.set(`${session}/wait`, "cut")
  const { stopReason, error, text, calls } = await editor.prompt(session, script.tag).finally(() => mend())
  const truth =
    { cancel: "cancelled", "lost write": "session.outcome-lost", "provider fails": "provider" }[kind] ?? "end_turn"
  const answer = stopReason ?? error.data.errorName
  const retried = retrying.delete(session)
  const ranOnce = script.requests.length === opening.length + (retried ? 2 : 1)
  const exact = truth === "end_turn" ? text === start + end : (start + end).startsWith(text)
  if (!answer.startsWith(truth) || !exact || !ranOnce || calls.some(({ status }) => status !== "completed"))
    wrong.push(
      `turn ${number} (${kind}, ${fault}): ${answer} ${error?.message ?? ""} ${JSON.stringify(text)}, ${script.requests.length} model calls`,
    )
  script.requests.length = 0
  if (++finished % Math.ceil(turns / 10) > 0) return
  memory.push(family(editor.process.pid!)[0].megabytes)
  console.log(
    `${finished} turns, ${relay.fired} network faults, ${wrong.length} wrong, ${memory.at(-1)!.toFixed(1)} MB`,
  )
}

try {
  const sessions = await Promise.all(Array.from({ length: SESSIONS }, () => editor.newSession()))
  await Promise.all(
    sessions.map(async (session) => {
      for (const [number, step] of plan) await play(session, number, step)
      // What a broken disk kept from being cleared away is cleared by the next prompt.
      await editor.prompt(session, "Goodbye")
      assert.deepEqual(await server.leftovers(session, lab.cwd), [])
    }),
  )
  await editor.close()
  assert.deepEqual(wrong, [])
  assert.ok(
    memory.at(-1)! <= memory[Math.floor(memory.length / 2) - 1] * ALLOWED_GROWTH,
    "memory grew over the second half",
  )
  console.log("No wrong answer, nothing left open, and flat memory.")
} finally {
  relay.close()
  await lab.close()
}
