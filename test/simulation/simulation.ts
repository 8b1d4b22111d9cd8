// Runs the real execution, transcript and translators against a model of the server and of a bad network.
import assert from "node:assert/strict"
import fc from "fast-check"
import { Router } from "../../src/opencode/connection/router.ts"
import { describe } from "../../src/opencode/mapping/tools.ts"
import { isMark } from "../../src/session/model/events.ts"
import { advance, begin, type Input, type Verdict } from "../../src/session/turn/execution.ts"
import { failure } from "../../src/session/model/failure.ts"
import { Transcript } from "../../src/session/transcript/transcript.ts"
import { World1, World2 } from "./world.ts"

const DRAIN_MS = 1000
const HORIZON_MS = 120_000
const SESSION = "ses"
const OURS = "ours"

const time = fc.integer({ min: 0, max: 1500 })
const rarely = <T>(arbitrary: fc.Arbitrary<T>) =>
  fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary })

export const cases = fc.record({
  major: fc.constantFrom(2, 1),
  /** The number of deltas in each step; every step but the last calls a tool. */
  steps: fc.array(fc.integer({ min: 1, max: 3 }), { minLength: 1, maxLength: 3 }),
  ending: fc.constantFrom("succeeds", "succeeds", "fails", "fails before delivery" as const),
  /** The number of writes that succeed before the disk is full. */
  writes: rarely(fc.nat(18)),
  request: fc.constantFrom("answered", "answered", "answer lost", "vanishes", "refused"),
  /** Another client's turn, which is over or under way when we send, and one that follows ours. */
  before: fc.constantFrom("nothing", "over", "under way"),
  followed: fc.boolean(),
  cancelAt: rarely(time),
  gaps: fc.array(fc.record({ at: time, lasts: fc.integer({ min: 1, max: 3000 }), silent: fc.boolean() }), {
    maxLength: 2,
  }),
  repeats: fc.boolean(),
  /** Used in turn for every delay: of the server's work, the feed, `wait` and responses. */
  delays: fc.array(fc.oneof({ weight: 8, arbitrary: fc.nat(60) }, { weight: 1, arbitrary: fc.nat(2500) }), {
    minLength: 7,
    maxLength: 23,
  }),
})

export type Case = typeof cases extends fc.Arbitrary<infer T> ? T : never

export function simulate(given: Case) {
  const world = given.major === 2 ? new World2() : new World1()
  const agenda: { at: number; act(): void }[] = []
  let drawn = 0
  const delay = () => given.delays[drawn++ % given.delays.length]
  const after = (ms: number, act: () => void) => {
    const at = world.now + ms
    agenda.splice(agenda.findLastIndex((entry) => entry.at <= at) + 1, 0, { at, act })
  }

  // The server.
  const truth = { text: "", outcome: undefined as string | undefined, runs: 0, tools: new Map<string, string>() }
  const queue: string[] = []
  let running: string | undefined
  let interrupted = false

  function* execution(id: string) {
    const ours = id === OURS
    const ending = ours ? given.ending : "succeeds"
    const end = (how) => {
      if (ours) truth.outcome = how
      world.end(how)
    }
    if (ending === "fails before delivery") return given.major === 2 ? end("fails") : world.lose()
    if (interrupted) return given.major === 2 ? end("interrupted") : world.lose()
    if (ours) truth.runs++
    world.deliver(id)
    const steps = ours ? given.steps : [1]
    for (const [index, deltas] of steps.entries()) {
      const [step, last] = [`${id} ${index}`, index === steps.length - 1]
      world.openStep(step)
      yield world.openText()
      let text = ""
      for (let n = 0; n < deltas && !interrupted; n++) {
        text += `${step}.${n};`
        if (ours) truth.text += `${step}.${n};`
        yield world.delta(`${step}.${n};`)
      }
      // Text really does close after the calls that follow it.
      const calls = !last && !interrupted
      if (calls) yield world.callTool()
      yield world.closeText(text)
      if (calls) truth.tools.set(`${step}:c`, interrupted ? "cancelled" : "completed")
      if (calls) yield world.endTool(interrupted)
      const how = interrupted ? "interrupted" : last ? ending : "calls"
      world.closeStep(how)
      // 1.x stores nothing more after the last step, so by now its outcome stands.
      if (how !== "calls" && given.major === 1 && ours) truth.outcome = how
      yield
      if (how !== "calls") return end(how)
    }
  }

  function runNext() {
    if (running || !(running = queue.shift())) return
    const id = running
    const work = execution(id)
    let writes = id === OURS ? (given.writes ?? Infinity) : Infinity
    interrupted = false
    world.start()
    const tick = () => {
      const full = writes-- === 0
      if (full) world.lose()
      if (!full && !work.next().done) return after(1 + delay(), tick)
      running = undefined
      if (id === OURS && given.followed && truth.runs > 0) after(1 + delay(), () => submit("later"))
      runNext()
    }
    after(1 + delay(), tick)
  }

  function submit(id: string) {
    world.admit(id)
    queue.push(id)
    runNext()
  }

  function withdraw() {
    if (world.withdraw(OURS) && queue.includes(OURS)) queue.splice(queue.indexOf(OURS), 1)
    else if (running === OURS) interrupted = true
    if (running === OURS && truth.runs === 0) interrupted = true
  }

  // The adapter, which carries out orders as the follower and the driver do.
  const transcript = new Transcript(SESSION, (facts) => describe(facts, "/"))
  const router = new Router()
  const seen = { text: "", calls: new Map<string, string>(), verdicts: [] as Verdict[], cancelled: false }
  const mailbox: (() => void)[] = []
  const tokens = { wait: 0, sync: 0, timer: 0 }
  let state = begin({ target: OURS, heard: [], gap: false, drainMs: DRAIN_MS })
  let [reading, recordDue, sent, published, arrived] = [false, false, false, 0, 0]

  function show(news) {
    const id = news.message ?? news.call?.id ?? ""
    if (!id.startsWith(OURS)) return
    assert.equal(seen.verdicts.length, 0, "an update followed the answer")
    if (news.type === "text") {
      assert.ok(!seen.calls.has(`${id}:c`), "a call overtook the text before it")
      seen.text += news.text
      return
    }
    assert.equal(seen.calls.get(id) ?? "running", "running", "a call was closed twice")
    seen.calls.set(id, news.call.status)
  }

  function handle(fact, source: "heard" | "stored") {
    const event = { ...fact, session: SESSION }
    transcript.apply(event).forEach(show)
    if (isMark(event)) feed({ type: source, mark: event })
    else if (source === "heard") feed({ type: "activity" })
  }

  function pump() {
    if (reading) return
    if (!recordDue) return void (mailbox.length > 0 && (mailbox.shift()!(), pump()))
    ;[reading, recordDue] = [true, false]
    feed({ type: "reading" })
    let busy: boolean | undefined
    const request = ([first, ...rest]) =>
      after(delay(), () => {
        busy ??= world.busy
        const facts = first()
        if (!facts) return request(rest as any)
        after(delay(), () => {
          for (const fact of facts) handle(fact, "stored")
          feed({ type: "read", busy: busy! })
          reading = false
          pump()
        })
      })
    request(world.read() as any)
  }

  function replace(kind: keyof typeof tokens, ready: () => boolean, ms: number, input: Input) {
    const token = ++tokens[kind]
    const look = () => {
      if (tokens[kind] !== token || state.phase === "over") return
      if (ready()) after(kind === "timer" ? 0 : delay(), () => tokens[kind] === token && feed(input))
      else after(20, look)
    }
    after(ms, look)
  }

  function feed(input: Input) {
    const [next, orders] = advance(state, input)
    state = next
    for (const order of orders) {
      if (order.type === "wait") replace("wait", () => !world.busy, delay(), { type: "idle" })
      if (order.type === "sync" && given.major === 2)
        replace("sync", () => arrived === published, delay(), { type: "caught up" })
      if (order.type === "timer") replace("timer", () => true, order.ms, { type: "timer" })
      if (order.type === "read") recordDue = true
      if (order.type === "read") after(0, pump)
      if (order.type === "stop")
        after(0, function stop() {
          after(sent ? delay() : 20, sent ? withdraw : stop)
        })
      if (order.type !== "finish") continue
      transcript.seal("failed").forEach(show)
      seen.verdicts.push(order.verdict)
      if (order.verdict.left) after(delay(), withdraw)
    }
  }

  router.subscribe(SESSION, (event) => handle(event, "heard"))

  // The feed keeps its order, and has no replay.
  let [down, lastArrival] = [0, 0]
  const overFeed = (act: () => void) => {
    lastArrival = Math.max(lastArrival, world.now + delay())
    after(lastArrival - world.now, () => (mailbox.push(act), pump()))
  }
  world.publish = (event) => {
    const id = ++published
    if (down > 0) return
    const receive = () => {
      arrived = id
      if (!router.isRepeat(String(id)))
        for (const fact of world.translate(event)) router.deliver({ ...fact, session: SESSION })
    }
    overFeed(receive)
    if (given.repeats) overFeed(receive)
  }

  if (given.before !== "nothing") submit("earlier")
  const run = (until: () => boolean) => {
    while (agenda.length > 0 && !until()) {
      const { at, act } = agenda.shift()!
      world.now = at
      assert.ok(at < HORIZON_MS * 2, "the run never came to rest")
      act()
    }
  }
  // 1.x would take our prompt into the other turn, which this model leaves out.
  if (given.before === "over" || given.major === 1) run(() => false)
  world.now++

  for (const { at, lasts, silent } of given.gaps) {
    const gap = () => overFeed(() => (transcript.gap(), feed({ type: "gap" })))
    after(at, () => (down++, silent || gap()))
    after(at + lasts, () => (down--, gap(), overFeed(() => (recordDue = true))))
  }
  if (given.cancelAt !== undefined)
    after(given.cancelAt, () => {
      seen.cancelled = state.phase !== "over"
      feed({ type: "cancel" })
    })
  after(delay(), () => {
    if (given.request === "answered" || given.request === "answer lost") submit(OURS)
    const refused = { type: "refused", failure: failure("prompt.refused", "No") } as const
    const reply: Input =
      given.request === "answered"
        ? { type: "acknowledged", id: OURS }
        : given.request === "refused"
          ? refused
          : { type: "unacknowledged" }
    after(delay(), () => ((sent = true), feed(reply)))
  })
  // Another session streams for as long as we have no answer.
  const noise = () => {
    router.deliver({ type: "text.delta", session: "other", message: "other", part: "0", text: "noise" })
    if (state.phase !== "over") after(100, noise)
  }
  noise()
  run(() => false)

  assert.equal(seen.verdicts.length, 1, "there must be exactly one answer")
  const [{ outcome, accepted }] = seen.verdicts
  assert.ok(truth.text.startsWith(seen.text), `sent ${seen.text} of ${truth.text}`)
  assert.ok(
    truth.runs <= 1 && !(accepted === false && truth.runs > 0) && !(accepted === true && truth.runs === 0),
    `accepted is ${accepted} after ${truth.runs} runs`,
  )
  assert.ok(
    ![...seen.calls.values()].includes("running") && !world.busy && queue.length === 0,
    "something was left open",
  )
  if (world instanceof World2) assert.deepEqual(world.inbox, [])
  assert.equal(outcome.type === "cancelled", seen.cancelled)
  if (truth.outcome) assert.equal(seen.text, truth.text, "a turn with a stored outcome must be shown whole")
  if (truth.outcome) assert.deepEqual(seen.calls, truth.tools)
  if (seen.cancelled) return
  const expected =
    { succeeds: "succeeded", fails: "failed" }[truth.outcome ?? ""] ?? (truth.runs > 0 ? "lost" : "failed")
  assert.equal(outcome.type, expected)
}

/** Throws with the seed and the smallest failing case. */
export const check = (numRuns: number, seed: number) =>
  fc.assert(fc.property(cases, simulate), { numRuns, seed, includeErrorInReport: true })
