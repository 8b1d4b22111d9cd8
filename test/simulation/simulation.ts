// Runs the real registry, machine, runner and translators on a test clock, against a model of the server.
import assert from "node:assert/strict"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as fc from "fast-check"
import { describe } from "../../src/opencode/mapping/tools.ts"
import { Failure } from "../../src/session/model/failure.ts"
import { Opencode } from "../../src/session/ports/backend.ts"
import type { Answer } from "../../src/session/ports/editor.ts"
import { Locks } from "../../src/session/ports/locks.ts"
import { Sessions } from "../../src/session/registry.ts"
import { backendOn, locksFor, type Fate } from "./backend.ts"
import { cases, type Case } from "./cases.ts"
import { Time } from "./clock.ts"
import { View } from "./editor.ts"
import { ROOT, Server, type Work } from "./server.ts"

const OPTIONS = { drainMs: 1000, keepRunning: false, review: true, defaults: [], budget: {}, denyTools: [], maps: [] }
const SETUP = { cwd: "/", directories: [], servers: [], choices: [] }
const HORIZON_MS = 3_600_000
const UNIT = 64
/** A stop is answered after this time whether the server has obeyed or not. */
const PATIENCE_MS = 2000

export function simulate(given: Case & { stallMs?: number }, trace?: (...words: unknown[]) => void) {
  const time = new Time()
  let [drawn, answers, open] = [0, 0, 0]
  const server = new Server(given.major, time, () => given.delays[drawn++ % given.delays.length])
  server.stallMs = given.stallMs ?? 0
  const prompts = new Map<string, { work?: Work; fate: Fate }>()
  const holders: Parameters<typeof locksFor>[0] = {}
  const failures: unknown[] = []
  const atTheEnd: (() => void)[] = []
  const views: View[] = []
  /** When somebody asked for something to be stopped. */
  const stops: number[] = []
  /** A stop or a failure took so long that the answer came first. */
  let hurried = given.network.failingReplies > 3
  if (trace)
    server.feeds.add((session, event: any) =>
      trace(time.now, "server", session, event.type, event.data ?? event.properties),
    )

  function adapter(name: string, network = given.network) {
    const backend = backendOn(server, name, network, prompts)
    const context = time.context.pipe(
      Context.add(Opencode, { connect: Effect.succeed(backend), describe }),
      Context.add(Locks, locksFor(holders, name)),
      Context.add(Scope.Scope, Scope.makeUnsafe()),
    )
    const fork = Effect.runForkWith(context)
    let sessions!: Sessions
    fork(Effect.map(Sessions.make(OPTIONS), (made) => (sessions = made)))
    const own: View[] = []

    function send<A>(request: Effect.Effect<A, Failure, Scope.Scope>, then: (value: A | Failure) => void = () => {}) {
      open++
      const look = (value: A | Failure) => {
        open--
        trace?.(time.now, name, "response", value)
        try {
          assert.ok(!(value instanceof Failure) || value.errorName !== "internal", "a request met a bug")
          then(value)
        } catch (cause) {
          failures.push(cause)
        }
      }
      fork(Effect.scoped(Effect.match(request, { onSuccess: look, onFailure: look })))
    }

    function load(replay: "all" | "nothing") {
      const view = new View(
        server,
        () => given.answers[answers++ % given.answers.length],
        (cause) => failures.push(cause),
      )
      view.partial = replay === "nothing"
      if (trace)
        view.send = (update) => (
          trace(time.now, name, `view ${own.indexOf(view)}`, update),
          View.prototype.send.call(view, update)
        )
      own.push(view)
      views.push(view)
      send(
        sessions.resume(ROOT, SETUP, () => view, replay),
        (opened) => {
          assert.ok(!(opened instanceof Failure), "a load failed")
          self.view = view
        },
      )
      return view
    }
    const self = { sessions, send, load, own, name, view: undefined as View | undefined, works: [] as Work[] }
    return self
  }
  type Adapter = ReturnType<typeof adapter>

  function checkAnswer({ view }: Adapter, work: Work, { ending, usage, budget }: Answer, sentAt: number) {
    const answeredAt = time.now
    const stoppedAt = budget === "timeout" || budget === "maxSteps" ? sentAt : stops.find((at) => at >= sentAt)
    const late = view?.updates.length
    const counted = Math.floor(usage.input / work.unit) % UNIT
    if (!work.runsOn) assert.equal(usage.input, counted * work.unit, "an answer holds another client's work")
    assert.ok(counted <= work.steps, "a step was counted twice")
    if (ending === "end_turn") {
      assert.ok(
        work.delivered === 1 && (work.mixed || work.outcome === "succeeds" || server.root.busy),
        `end_turn after ${work.outcome}`,
      )
      for (const [id, { text, work: owner, free, closed }] of server.texts)
        if (owner === work && closed && !free && !work.mixed && !view!.partial)
          assert.equal(view!.texts.get(id), text, "the answer came before all of its text")
      // The record cannot tell an execution that lost its writes from the next.
      if (!work.mixed && !server.lostWrites) assert.equal(counted, work.steps, "a step was not counted")
    } else if (ending instanceof Failure) {
      assert.notEqual(ending.errorName, "internal")
      hurried ||= ending.errorName === "server.error" || ending.accepted === "unknown"
      const reportTaken = ending.errorName === "session.outcome-lost" && (stops.length > 0 || hurried)
      const disturbed =
        reportTaken || work.mixed || server.lostWrites || ending.errorName === "server.error" || !work.delivered
      if (!disturbed) assert.equal(ending.publicName, "provider.error", ending.message)
      if (ending.accepted === true && given.major === 2)
        assert.equal(work.delivered, 1, "it says that the agent got the prompt")
      if (ending.accepted === false)
        atTheEnd.push(() => assert.equal(work.delivered, 0, "a prompt ran that was not accepted"))
    } else {
      assert.ok(
        stoppedAt !== undefined || budget || stops.length > 0 || hurried || work.mixed,
        "cancelled, and nobody had asked for that",
      )
      const inTime = stoppedAt !== undefined && answeredAt - stoppedAt < PATIENCE_MS
      hurried ||= !inTime
      if (budget) stops.push(answeredAt)
      if (inTime && !hurried && work.script.writes === undefined)
        atTheEnd.push(() =>
          assert.ok(work.mixed || work.starts.every((at) => at <= answeredAt), "something started after `cancelled`"),
        )
    }
    // Only a shell's end can make more of it, or a load that shows it again.
    atTheEnd.push(() => {
      for (const update of view?.updates.slice(late) ?? []) {
        const said = update.type === "text" ? server.texts.get(update.message) : undefined
        assert.ok(said?.work !== work || said.free || work.mixed || hurried, "text followed the answer")
      }
    })
  }

  function act({ by, does, script, fate, budget }: Case["actions"][number], index: number) {
    const who = adapters[by]
    const { sessions, send } = who
    const text = does.startsWith("/") ? does : `p${index}`
    const work: Work = { name: text, unit: UNIT ** index, script, submitted: 0, delivered: 0, steps: 0, starts: [] }
    const blocks = [{ type: "text", text }] as const
    const sentAt = time.now
    trace?.(time.now, by, does.toUpperCase(), text)
    if (/cancel|close|stop/.test(does)) stops.push(time.now)
    if (does === "cancel") return sessions.cancel(ROOT)
    if (does === "load") return void who.load("all")
    if (does.startsWith("other client"))
      return server.admit(server.root, {
        id: text,
        work,
        kind: "prompt",
        tools: script.tools,
        queued: does.endsWith("queues"),
      })
    if (does === "steer") {
      prompts.set(text, { fate })
      return send(sessions.request(ROOT, { type: "steer", blocks }))
    }
    if (does.startsWith("close")) {
      const [closing, works] = [[...who.own], [...who.works]]
      send(sessions.close(ROOT), () => {
        const closedAt = time.now
        for (const view of closing) view.closed = true
        hurried ||= closedAt - sentAt >= PATIENCE_MS
        for (const work of hurried ? [] : works)
          atTheEnd.push(() =>
            assert.ok(work.mixed || work.starts.every((at) => at <= closedAt), "something started after a close"),
          )
      })
      return void who.load(does.endsWith("load") ? "all" : "nothing")
    }
    const request = sessions.request(ROOT, { type: "prompt", name: ROOT, prompt: { blocks, budget } })
    if (does !== "prompt") return send(request)
    prompts.set(text, { work, fate })
    who.works.push(work)
    send(request, (answer) => checkAnswer(who, work, answer as Answer, sentAt))
  }

  const adapters = { A: adapter("A"), B: undefined as unknown as Adapter }
  if (given.actions.some(({ by }) => by === "B")) adapters.B = adapter("B")
  // A private server has one adapter.
  if (adapters.B) server.plugin = undefined
  const present = Object.values(adapters).filter(Boolean)
  for (const each of present) each.load("all")
  let at = 0
  given.actions.forEach((action, index) => time.after((at += action.after), () => act(action, index)))
  const rested = time.runUntil(HORIZON_MS, () => failures.length > 0)
  if (failures.length > 0) throw failures[0]

  assert.equal(open, 0, "a request got no answer")
  assert.ok(rested, "the run never came to rest")
  const firstTrouble = Math.min(...stops, ...server.failures)
  hurried ||= views.some(({ cutShort }) => cutShort.some((at) => at - firstTrouble >= PATIENCE_MS))
  for (const check of atTheEnd) check()
  for (const { work } of prompts.values()) assert.ok(!work || work.delivered <= 1, "a prompt ran twice")
  const sessions = [...server.sessions.values()]
  assert.deepEqual(
    sessions.filter(({ busy, toolsDenied }) => busy || toolsDenied).map(({ id }) => id),
    [],
    "work was left, or its tools denied",
  )
  assert.deepEqual(
    server.root.inbox.filter(({ id }) => /^[AB]/.test(id) && given.major === 2),
    [],
    "an input of ours was left",
  )
  assert.ok(
    views.every(({ dialogs }) => dialogs.size === 0) && holders.holder === undefined,
    "a dialog or the lock was left",
  )

  const fresh = adapter("C", { gaps: [], repeats: false, failingReplies: 0 }).load("all")
  time.runUntil(2 * HORIZON_MS)
  if (failures.length > 0) throw failures[0]
  for (const { view } of present) {
    assert.ok(
      view!.partial ||
        (view!.state === "idle" &&
          [...view!.calls.values()].every((status) => status !== "running" && status !== "pending")),
      "the editor shows work",
    )
    if (view!.partial || hurried || server.lostWrites) continue
    // What a stop wakes is not shown while it is being stopped.
    // Nor is a steer that another client's prompt makes run then.
    const counts = ([id]: [string, unknown]) => {
      const said = server.texts.get(id.split(":")[0])
      return stops.length === 0 || !(said ? said.woken || (said.steered && said.work.mixed) : id.startsWith("report"))
    }
    const shownBy = ({ texts, calls }: View) => ({
      texts: new Map([...texts].filter(counts)),
      calls: new Map([...calls].filter(counts).map(([id, status]) => [id, status === "completed"])),
    })
    assert.deepEqual(shownBy(view!), shownBy(fresh), "live differs from replay")
    if (given.major === 2)
      assert.deepEqual(view!.said.toSorted(), fresh.said.toSorted(), "the prompts differ from the replay's")
  }
}

/** Throws with the seed and the smallest failing case. */
export const check = (numRuns: number, seed: number) =>
  fc.assert(
    fc.property(cases, (given) => simulate(given)),
    { numRuns, seed },
  )
