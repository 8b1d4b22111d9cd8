// A model of the opencode server: sessions, inboxes and executions. It knows what truly happened.

import type { Time } from "./clock.ts"
import { Record1, Record2, type Ending } from "./records.ts"
import { callsFor, use, type Tool } from "./tools.ts"

/** What the model does with a prompt: a step for each tool, and a last one. */
export interface Script {
  tools: Tool[]
  ending: "succeeds" | "fails" | "fails before delivery"
  /** The number of moves that it makes before the disk is full. */
  writes?: number
}

/** All that goes back to one prompt. Its steps count tokens in a unit of its own, which shows whose they are. */
export interface Work {
  name: string
  unit: number
  script: Script
  submitted: number
  delivered: number
  steps: number
  /** Of the execution in which its prompt was last worked on. */
  outcome?: Ending | "lost"
  /** Another prompt has come into the middle of it, or it into another's. */
  mixed?: boolean
  /** It lost its writes and another execution followed, which the record cannot tell from it. */
  runsOn?: boolean
  /** When each of its steps and tools began. */
  starts: number[]
}

export interface Input {
  id: string
  work: Work
  kind: "prompt" | "steer" | "task" | "subagent's report" | "shell's report"
  tools: Tool[]
  queued?: boolean
  source?: string
}

export interface FileRequest {
  session: Session
  work: Work
  writes: number
  answer?: { reviewed?: boolean }
}

export const ROOT = "ses"

export class Session {
  readonly id: string
  readonly parent?: Session
  readonly record: Record1 | Record2
  readonly created: number
  updated: number
  inbox: Input[] = []
  reports: Input[] = []
  busy = false
  interrupted = false
  woken = false
  toolsDenied = false
  outcome?: Ending | "lost"
  cutOff?: Work
  onIdle: (() => void)[] = []
  /** Continues an execution that waits for an ask or a subagent. */
  resume?: () => void

  constructor(id: string, record: Record1 | Record2, now: number, parent?: Session) {
    this.id = id
    this.record = record
    this.parent = parent
    this.created = this.updated = now
  }
}

export class Server {
  /** How much later than usual a report follows the end that it tells of. */
  stallMs = 0
  readonly sessions = new Map<string, Session>()
  readonly asks = new Map<string, { session: Session; request: object; reply?: string }>()
  readonly shells = new Map<string, { work: Work; end(state: string): void }>()
  /** Each message's whole text so far, and whose it is. */
  readonly texts = new Map<
    string,
    { text: string; work: Work; closed?: boolean; free: boolean; woken: boolean; steered: boolean }
  >()
  readonly feeds = new Set<(session: string, event: object) => void>()
  readonly major: 1 | 2
  readonly time: Time
  readonly delay: () => number
  /** When executions failed or were interrupted. */
  readonly failures: number[] = []
  readonly files = new Map<string, FileRequest>()
  plugin?: (request: object) => void
  hasAsked = false
  lostWrites = false
  ids = 0

  constructor(major: 1 | 2, time: Time, delay: () => number) {
    this.major = major
    this.time = time
    this.delay = delay
    this.create(ROOT)
  }

  get root() {
    return this.sessions.get(ROOT)!
  }

  create(id: string, parent?: Session) {
    const publish = (event: object) => this.feeds.forEach((feed) => feed(id, event))
    const session = new Session(
      id,
      new (this.major === 2 ? Record2 : Record1)(id, this.time, publish),
      this.time.now,
      parent,
    )
    this.sessions.set(id, session)
    return session
  }

  admit(session: Session, input: Input, metadata?: object) {
    session.inbox.push(input)
    session.record.admit(input.id, { synthetic: Boolean(input.source), steer: input.kind === "steer", metadata })
    if (input.source) session.reports.push(input)
    if (input.kind === "steer") return
    if (session.busy) session.woken = true
    else this.#run(session)
  }

  /** False if the agent has it. */
  withdraw(session: Session, id: string) {
    if (!session.inbox.some((input) => input.id === id))
      return !session.record.messages.some((message) => (message.info ?? message).id === id)
    if (this.major === 1 && session.busy) return false
    session.inbox = session.inbox.filter((input) => input.id !== id)
    session.reports = session.reports.filter((input) => input.id !== id)
    session.record.withdraw(id)
    return true
  }

  interrupt(session: Session) {
    if (!session.busy) return
    ;[session.interrupted, session.woken] = [true, false]
    session.resume?.()
  }

  reply(id: string, reply: string) {
    const session = this.asks.get(id)?.session
    for (const [each, ask] of this.asks) {
      if (ask.reply || (each !== id && (reply !== "reject" || ask.session !== session))) continue
      ask.reply = reply
      ask.session.record.replied(each, reply)
      this.asks.delete(each)
    }
    session?.resume?.()
  }

  #run(session: Session) {
    Object.assign(session, { busy: true, interrupted: false, woken: false, updated: this.time.now })
    session.record.start()
    if (session.cutOff) session.cutOff.mixed = session.cutOff.runsOn = true
    const current: { work?: Work; writes?: number; free?: boolean } = {}
    const moves = this.#execution(session, current)
    const move = () => {
      session.resume = undefined
      const full = current.writes !== undefined && current.writes-- === 0
      const { done, value } = full ? { done: true, value: "lost" as const } : moves.next()
      if (!done && value === "wait")
        return void (session.resume = () => ((session.resume = undefined), this.time.after(1, move)))
      if (!done) return void this.time.after(1 + this.delay(), move)
      if (value !== "succeeds") this.failures.push(this.time.now)
      this.lostWrites ||= value === "lost"
      Object.assign(session, { busy: false, outcome: value, updated: this.time.now })
      if (value === "lost" && this.major === 1)
        for (const child of this.sessions.values()) if (child.parent === session) this.interrupt(child)
      session.cutOff = value === "lost" ? current.work : undefined
      if (current.work && !current.free && !session.parent) current.work.outcome = value as Ending
      session.record.end(value as Ending)
      for (const [id, ask] of this.asks) if (ask.session === session && this.major === 2) this.asks.delete(id)
      if (session.woken && session.inbox.length > 0 && value !== "lost") return this.#run(session)
      for (const idle of session.onIdle.splice(0)) idle()
    }
    this.time.after(1 + this.delay(), move)
  }

  *#execution(
    session: Session,
    current: { work?: Work; writes?: number; free?: boolean },
  ): Generator<"wait" | void, Ending | "lost"> {
    const { record } = session
    let tools: Tool[] = []
    /** A shell's report belongs to no prompt's answer. */
    let [finished, free, fails, woken, steered] = [true, false, false, false, false]
    for (let first = true; ; first = false) {
      if (session.interrupted) return this.major === 2 || !first ? "interrupted" : "lost"
      const steers = session.inbox.filter(({ queued }) => !queued || this.major === 1)
      const due = steers.length > 0 || !finished ? steers : session.inbox.slice(0, 1)
      if (finished && due.length === 0) return "succeeds"
      const doomed =
        first &&
        due.find(
          ({ kind, work }) => kind === "prompt" && work.script.ending === "fails before delivery" && !work.outcome,
        )
      if (doomed) return ((current.work = doomed.work), this.major === 2 ? "fails" : "lost")
      let prompted = false
      if (finished) steered = first && due.some(({ kind }) => kind === "steer")
      if (first) woken = due.every(({ source }) => source)
      for (const input of due) {
        session.inbox.splice(session.inbox.indexOf(input), 1)
        record.deliver(input.id)
        const { kind, work } = input
        if (due.some((other) => other.work !== work)) work.mixed = true
        if (kind === "prompt") work.delivered++
        if (kind === "steer" && current.work !== work) work.mixed = true
        if ((kind === "prompt" || kind === "steer") && current.work && current.work !== work && (!finished || prompted))
          work.mixed = current.work.mixed = true
        if (current.work && finished && input === due[0] && !free) current.work.outcome = "succeeds"
        if (kind === "prompt" || kind === "task")
          [tools, fails, prompted] = [[...input.tools], kind === "prompt" && work.script.ending === "fails", true]
        if (kind === "prompt") current.writes = work.script.writes
        if (kind === "prompt" || (finished && input === due[0]))
          free = kind === "shell's report" || (free && kind === "steer")
        if (kind !== "prompt" && kind !== "task" && finished && !prompted) tools = kind === "steer" ? [] : ["plain"]
        if (
          kind === "prompt" ||
          kind === "steer" ||
          !current.work ||
          (finished && input === due[0] && kind === "subagent's report")
        )
          current.work = work
      }
      session.woken = false

      const work = current.work!
      current.free = free
      const id = `${session.id}/m${++this.ids}`
      const said = { text: "", work, free, closed: false, woken, steered }
      this.texts.set(id, said)
      if (!free) work.starts.push(this.time.now)
      record.openStep(id)
      for (let n = 0; n < 2 && !session.interrupted; n++) {
        said.text += `${id}.${n};`
        yield record.delta(`${id}.${n};`)
      }
      const tool = session.interrupted ? undefined : tools.shift()
      const calls = tool ? callsFor(tool) : []
      // Text really does close after the calls that follow it.
      for (const call of calls) record.callTool(call)
      record.closeText(said.text)
      said.closed = true
      if (tool) yield* use(this, session, tool, calls, work, id)
      const how = session.interrupted ? "interrupted" : tool ? "calls" : fails ? "fails" : "succeeds"
      if (!free && (how === "calls" || how === "succeeds")) work.steps++
      record.closeStep(how, free ? 0 : work.unit)
      finished = how !== "calls"
      if (how === "interrupted" || how === "fails") return how
      // 1.x stores nothing more after the last step, so by now its outcome stands.
      if (this.major === 1 && finished && session.inbox.length === 0) return how as Ending
      if (this.major === 2) yield
    }
  }
}
