// npm run soak -- [TURNS] [MAJOR] [SEED]: many turns over 20 sessions on real opencode, in both ACP versions and under
// random faults. What the editor saw is held against a fresh load, the commands that ran and what the model was sent.
import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import * as fc from "fast-check"
import { choose, type Editor } from "../../test/lab/editor.ts"
import { nesting } from "../../test/lab/home.ts"
import type { Major } from "../../test/lab/install.ts"
import { startLab } from "../../test/lab/lab.ts"
import { family } from "../../test/lab/processes.ts"
import { Relay } from "../../test/lab/relay.ts"
import { KINDS, type Kind } from "./kinds.ts"

const SESSIONS = 20
const ALLOWED_GROWTH = 1.15
const [turns = 1000, major = 2, seed = Date.now() % 2 ** 31] = process.argv.slice(2).map(Number)
const kinds = fc.constantFrom(...Object.keys(KINDS).filter((kind) => major === 2 || !/background/.test(kind)))
const faults = fc.constantFrom("none", "none", "none", "feed cut", "ack lost", "wait cut", "reply fails")
const drawn = await fc.sample(fc.tuple(kinds, faults, fc.nat(150)), { numRuns: turns, seed, unbiased: true })
const plan = drawn.entries()
console.log(`${turns} turns on opencode ${major}, seed ${seed}`)

const lab = await startLab(major as Major, nesting(major as Major))
const server = await lab.server()
const relay = await Relay.to(server.url)
const fates = new Map<string, "lose" | "cut" | 500>()
const refused = new Set<string>()
relay.onRequest = (line) => {
  // A reply that fails every time stops its turn, which a scenario checks.
  if (refused.has(line)) return undefined
  const key = [...fates.keys()].find((ending) => line.startsWith("POST") && line.endsWith(ending)) ?? ""
  const fate = fates.get(key)
  fates.delete(key)
  if (fate === 500) refused.add(line)
  return fate
}
const editors = await Promise.all(([1, 2] as const).map((protocol) => lab.editor({ server: relay.url, protocol })))
const witness = await lab.editor()
for (const editor of editors) {
  editor.betweenTurns = true
  editor.onAsk = ({ options }) => sleep(editor.asks.length % 80).then(() => choose(options[0].optionId))
}
const ranFile = join(lab.home, "ran")
const ran = () => (existsSync(ranFile) ? readFileSync(ranFile, "utf8").split("\n") : [])
const memory: number[] = []
const wrong: string[] = []
const atTheEnd: (() => void)[] = []
let finished = 0

function check(what: string, assertion: () => void) {
  try {
    assertion()
  } catch ({ message }: any) {
    wrong.push(`${what}: ${message.replace(/\s+/g, " ").slice(0, 600)}`)
  }
}

async function play(editor: Editor, session: string, number: number, [kind, fault, delay]) {
  const what = `turn ${number} in ACP ${editor.protocol} (${kind}, ${fault})`
  const command = (name: string, before = "") => `${before}echo ${number}${name} >> '${ranFile}'`
  const made: ReturnType<Kind> = KINDS[kind]({
    lab,
    server,
    editor,
    session,
    command,
    word: `Turn ${number}.`,
    pause: () => sleep(delay),
  })
  const script = lab.model.script(...made.steps)
  if (fault === "feed cut") setTimeout(() => relay.feeds.forEach((feed) => (relay.fired++, feed.cut())), delay * 4)
  if (fault === "ack lost") fates.set(`${session}/${major === 2 ? "prompt" : "message"}`, "lose")
  if (fault === "wait cut") fates.set(`${session}/wait`, "cut")
  if (fault === "reply fails") fates.set("/reply", 500)
  const turn = await editor.prompt(session, script.tag)
  await made.after?.()
  const { stopReason, error, text } = turn
  check(what, () => {
    assert.match(stopReason ?? `${error.data.errorName} ${error.message}`, made.answer ?? /^end_turn/)
    if (made.text !== undefined) assert.equal(text, made.text, `It said "${text}". Notices: ${turn.notices}`)
    const prompts = JSON.stringify(script.requests.at(-1).messages.filter(({ role }) => role === "user"))
    assert.equal(prompts.split(script.tag).length, 2, "the model did not get the prompt once")
  })
  const calls = made.modelCalls ?? made.steps.length
  const counted = script.requests
  atTheEnd.push(() =>
    check(what, () => {
      assert.deepEqual(
        ran()
          .filter((line) => parseInt(line) === number)
          .toSorted(),
        (made.runs ?? []).map((name) => number + name),
      )
      assert.ok([calls].flat().includes(counted.length), `${counted.length} model calls`)
    }),
  )
  counted.fill({})
  if (++finished % Math.ceil(turns / 10) > 0) return
  memory.push(Math.max(...editors.map(({ process: agent }) => family(agent.pid!)[0].megabytes)))
  console.log(
    `${finished} turns, ${relay.fired} network faults, ${wrong.length} wrong, ${memory.at(-1)!.toFixed(1)} MB`,
  )
}

/** Since the editor's last load, which began its thread anew. */
async function compareWithReplay(editor: Editor, session: string) {
  const asked = editor.loads.get(session) ?? 0
  const from = editor.frames.findIndex(
    ({ params }, index) =>
      index >= asked &&
      params?.sessionId === session &&
      (asked === 0 || /^user_message/.test(params.update?.sessionUpdate)),
  )
  const summary = ({ text, calls }) => ({
    // Of a reply that a failed write or a cancel cut off, opencode stores nothing or less.
    text: text.replaceAll(/\(cut[^)]*\)/g, ""),
    commands: calls.filter(
      ({ kind, status, title }) => kind === "execute" && status === "completed" && !title.includes("›"),
    ).length,
  })
  const [live, replayed] = [summary(editor.shown(session, from)), summary(await witness.load(session))]
  check(`session ${session} in ACP ${editor.protocol}`, () => assert.deepEqual(live, replayed))
  await witness.request("session/close", { sessionId: session })
}

try {
  await Promise.all(
    Array.from({ length: SESSIONS }, async (_, index) => {
      const editor = editors[index % 2]
      const session = await editor.newSession()
      for (const [number, step] of plan) await play(editor, session, number, step)
      // What a broken disk kept from being cleared away is cleared by the next prompt.
      await editor.prompt(session, lab.model.script("Goodbye.").tag)
      assert.deepEqual(await server.leftovers(session, lab.cwd), [])
      await compareWithReplay(editor, session)
    }),
  )
  await sleep(3000)
  for (const each of atTheEnd) each()
  await Promise.all(editors.map((editor) => editor.close()))
  assert.deepEqual(wrong, [])
  // By peaks, since a collection can take a third of it away just before a look.
  assert.ok(
    Math.max(...memory) <= Math.max(...memory.slice(0, memory.length / 2)) * ALLOWED_GROWTH,
    "memory grew over the second half",
  )
  console.log("No wrong answer, nothing left open, and flat memory.")
} finally {
  relay.close()
  await lab.close()
}
