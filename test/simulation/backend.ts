// A backend on the model server, behind a bad network: every request and response takes time, and the feed has gaps.
import assert from "node:assert/strict"
import * as Effect from "effect/Effect"
import { Router } from "../../src/opencode/connection/router.ts"
import { permissionOf as permissionOf1, sessionOf as sessionOf1 } from "../../src/opencode/v1/events.ts"
import { permissionOf as permissionOf2, sessionOf as sessionOf2 } from "../../src/opencode/v2/events.ts"
import { failure } from "../../src/session/model/failure.ts"
import type { Backend } from "../../src/session/ports/backend.ts"
import { Record1, Record2 } from "./records.ts"
import { ROOT, type Server, type Session, type Work } from "./server.ts"

export interface Network {
  gaps: { at: number; lasts: number; silent: boolean }[]
  repeats: boolean
  /** How many replies to asks fail before one gets through. */
  failingReplies: number
}

export type Fate = "answered" | "answer lost" | "vanishes" | "refused"

const CATALOG = {
  models: [{ id: "lab/one", name: "one", variants: [], context: 1000, images: false }],
  agents: [{ agent: "build", name: "build" }],
  defaults: { model: "lab/one" },
  commands: [],
  servers: [],
  warnings: [],
}
const SELECTION = { agent: "build", model: "lab/one" }

export function backendOn(
  server: Server,
  name: string,
  network: Network,
  prompts: Map<string, { work?: Work; fate: Fate }>,
) {
  const { time, delay, major } = server
  const router = new Router()
  const translators = new Map<string, (event) => any[]>()
  const of = ({ id }) => server.sessions.get(id)!
  /** What a steer joins. */
  let current: Work
  let [ids, down, lastArrival, published, arrived, failingReplies] = [0, 0, 0, 0, 0, network.failingReplies]

  /** The server acts on a request that is on its way, whether we still wait for the answer or not. */
  const request = <A>(act: (answer: (value: A) => void, fail: (cause) => void) => void) =>
    Effect.callback<A, any>((resume) => {
      const back = (result) => time.after(delay(), () => resume(result))
      time.after(delay(), () =>
        act(
          (value) => back(Effect.succeed(value)),
          (cause) => back(Effect.fail(cause)),
        ),
      )
    })
  const ask = <A>(look: () => A) => request<A>((answer) => answer(look()))
  const whenIdle = (session: Session, then: () => void) => (session.busy ? session.onIdle.push(then) : then())

  // The feed keeps its order, and has no replay.
  const overFeed = (act: () => void) => {
    lastArrival = Math.max(lastArrival, time.now + delay())
    time.after(lastArrival - time.now, act)
  }
  server.feeds.add((_, event: any) => {
    const id = ++published
    if (down > 0) return
    const session = (major === 2 ? sessionOf2 : sessionOf1)(event)!
    if (!translators.has(session)) translators.set(session, (major === 2 ? Record2 : Record1).translator())
    const receive = () => ((arrived = id), router.receive(String(id), session, () => translators.get(session)!(event)))
    overFeed(receive)
    if (network.repeats) overFeed(receive)
  })
  const answer = (id: string, given: object) => {
    const open = server.files.get(id)!
    if (!open.answer) Object.assign(open, { answer: given }).session.resume?.()
  }
  if (name === "A")
    server.plugin = (request: any) =>
      down > 0 ||
      overFeed(() =>
        router.follows(request.session)
          ? router.deliver({ type: "file", request, session: request.session })
          : answer(request.id, {}),
      )
  for (const { at, lasts, silent } of network.gaps) {
    time.after(at, () => (down++, silent || overFeed(() => router.broadcast({ type: "gap" }))))
    time.after(at + lasts, () => --down === 0 && overFeed(() => router.missed()))
  }

  const infoOf = ({ id, created, updated, parent }: Session) =>
    ({
      id,
      cwd: "/",
      title: id,
      parent: parent?.id,
      selection: SELECTION,
      cost: 0,
      created,
      updated,
      blank: false,
      archived: false,
    }) as const

  const backend = {
    version: `${major}.9`,
    kind: name === "A" ? "private" : "attached",
    review:
      major === 1 ? undefined : { enable: () => Effect.void, answer: (_, id, given) => ask(() => answer(id, given)) },
    local: false,
    subscribe: ({ id }, listener) => router.subscribe(id, listener),
    catalog: () => Effect.succeed(CATALOG),
    isolate: () => Effect.void,
    sweep: () => Effect.void,
    get: (ref) => ask(() => infoOf(of(ref))),
    inputId: () => `${name}${++ids}`,
    isOurs: (id) => /^[AB]\d/.test(id),

    children: ({ id }) =>
      ask(() => [...server.sessions.values()].filter(({ parent }) => parent?.id === id).map(infoOf)).pipe(
        Effect.tap((born) => Effect.sync(() => born.forEach((child) => router.follow(id, child.id)))),
      ),

    read: Effect.fnUntraced(function* (ref, range) {
      const session = of(ref)
      const busy = yield* ask(() => session.busy)
      const inbox = major === 2 ? yield* ask(() => [...session.record.inbox]) : []
      return yield* ask(() => {
        const since = range === "all" ? 0 : range === "last prompt" ? session.record.promptedAt() : range
        // The real ones look again where an execution seems to have no outcome.
        const running = busy || session.busy
        const events = session.record.read(since, running, inbox).map((fact) => ({ ...fact, session: ref.id }))
        const othersBusy = [...server.sessions.values()].flatMap((other) =>
          other.busy && other !== session ? other.id : [],
        )
        return { busy: running, othersBusy, events, since, info: infoOf(session) }
      })
    }),

    submit: (ref, submission: any) =>
      request((answer, fail) => {
        const { id, steer, queued, blocks } = submission
        // Every step of the model says something, so no follow-up is ever due.
        const { work = current, fate } = prompts.get(blocks[0].text)!
        current = work
        if (fate === "refused") return fail(failure("prompt.refused", "No", false))
        if (fate !== "vanishes" && !steer) assert.equal(++work.submitted, 1, "a prompt was sent twice")
        if (fate !== "vanishes")
          server.admit(of(ref), { id, work, queued, kind: steer ? "steer" : "prompt", tools: work.script.tools })
        return fate === "answered" ? answer({ id }) : fail(failure("server.unreachable", "Cut", "unknown"))
      }),
    wait: (ref) => request<void>((answer) => whenIdle(of(ref), () => answer())),
    caughtUp: () =>
      major === 1
        ? Effect.never
        : Effect.flatMap(
            ask(() => published),
            (last) => Effect.repeat(time.sleep(20), { until: () => arrived >= last }),
          ),
    interrupt: (refs) =>
      Effect.forEach(refs, (ref) =>
        request<void>(function again(answer) {
          let idle = false
          server.interrupt(of(ref))
          whenIdle(of(ref), () => ((idle = true), answer()))
          if (of(ref).busy) time.after(50, () => idle || again(() => {}))
        }),
      ),
    withdraw: (ref, id) => ask(() => server.withdraw(of(ref), id)),

    asks: () =>
      ask(() =>
        [...server.asks.values()].map(({ request: raw }) => (major === 2 ? permissionOf2 : permissionOf1)(raw as any)),
      ),
    reply: (_, { id }, { type }) =>
      request<void>((answer, fail) =>
        failingReplies-- > 0 ? fail(failure("server.error", "500")) : answer(server.reply(id, type)),
      ),

    output: () => ask(() => ({ text: "", cursor: 0, size: 0 })),
    background:
      major === 1
        ? undefined
        : {
            shells: () => ask(() => [...server.shells.keys()]),
            removeShell: (_, id) => ask(() => void server.shells.get(id)?.end("cancelled")),
            denyTools: (ref, on) => ask(() => void (of(ref).toolsDenied = on)),
            reports: (ref) =>
              ask(() =>
                of(ref).reports.map((input) => ({
                  id: input.id,
                  waiting: of(ref).inbox.includes(input),
                  report: { source: input.source },
                })),
              ),
          },
  }
  return backend as unknown as Backend
}

/** The locks of all adapters of one machine. */
export function locksFor(holders: { holder?: string; last?: string; cancel?: () => void }, name: string) {
  const elsewhere = () => holders.holder !== undefined && holders.holder !== name
  return {
    take: (_: typeof ROOT, cancel: () => void) =>
      Effect.acquireRelease(
        Effect.sync(() => {
          if (holders.holder !== undefined) return undefined
          const changedHands = holders.last !== undefined && holders.last !== name
          Object.assign(holders, { holder: name, last: name, cancel })
          return { changedHands }
        }),
        (lock) => Effect.sync(() => void (lock && (holders.holder = undefined))),
      ),
    isHeldElsewhere: () => Effect.sync(elsewhere),
    cancel: () => Effect.sync(() => elsewhere() && (holders.cancel!(), true)),
  }
}
