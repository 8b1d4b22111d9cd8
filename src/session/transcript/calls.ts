// The transcript's open tool calls, and the subagents that run under them.
import type { Call } from "../model/content.ts"
import type { Ask, CallFacts, Report } from "../model/events.ts"
import type { Places } from "../model/paths.ts"
import type { Describe } from "../ports/backend.ts"
import type { Update } from "../ports/editor.ts"
import { NOTHING_PRINTED, printed, skipped, unseen, type Printed, type Snapshot } from "./printed.ts"

type End = NonNullable<CallFacts["end"]>

interface Open {
  readonly session: string
  readonly cwd: string
  facts: CallFacts
  shown?: Call
  output: Printed
  /** The latest snapshot, where that does not join what has been sent. */
  ahead?: Snapshot
  woken?: boolean
}

interface Child {
  readonly parent: string
  title: string
  call?: string
  end?: End
}

export class Calls {
  private readonly root: string
  private readonly describer: Describe
  private readonly places: Places
  private readonly open = new Map<string, Open>()
  private readonly ended = new Set<string>()
  private readonly children = new Map<string, Child>()
  private readonly cwds = new Map<string, string>()

  constructor(root: string, describe: Describe, places: Places) {
    this.root = root
    this.describer = describe
    this.places = places
  }

  isOpen(id: string): boolean {
    return this.open.has(id)
  }

  hasEnded(id = ""): boolean {
    return this.ended.has(id)
  }

  knows(session: string): boolean {
    return session === this.root || this.children.has(session)
  }

  cwdOf(session: string): string {
    return this.cwds.get(session) ?? this.places.cwd
  }

  printedBy(id: string): Printed | undefined {
    return this.open.get(id)?.output
  }

  /** The subagents whose call is still open. */
  working(): string[] {
    return [...this.open.values()].flatMap(({ facts }) => facts.child ?? [])
  }

  /** A subagent and those above it. */
  lineOf(session: string): string[] {
    const parent = this.children.get(session)?.parent
    return parent === undefined ? [] : [session, ...this.lineOf(parent)]
  }

  /** For an editor that has been sent none of them. */
  openCalls(): Update[] {
    return [...this.open.values()].flatMap((call) => {
      if (!call.shown) return []
      const { child } = call.facts
      return [this.show(call, call.facts), ...(child ? [this.subagent(child, call)] : [])]
    })
  }

  /** Announces those whose input is still being written. */
  showPending(): Update[] {
    return [...this.open.values()].flatMap((call) => (call.shown ? [] : [this.show(call, call.facts)]))
  }

  apply(session: string, news: CallFacts): Update[] {
    if (this.ended.has(news.id)) return []
    const call = this.open.get(news.id) ?? {
      session,
      cwd: this.cwdOf(session),
      facts: { id: news.id },
      output: NOTHING_PRINTED,
    }
    const before = call.facts
    const known = Object.fromEntries(Object.entries(news).filter(([, value]) => value !== undefined))
    const facts = { ...before, ...known, metadata: { ...before.metadata, ...news.metadata } }
    // Other tools mention sessions too.
    const child =
      facts.child && (call.shown ?? this.describe(facts, call.cwd)).task !== undefined ? facts.child : undefined
    // A background call stays open for the editor until its subagent reports.
    const end = child && facts.background ? undefined : news.end
    call.facts = { ...facts, child, end }
    this.open.set(news.id, call)
    if (!call.facts.input && !end) return []

    const updates: Update[] = []
    const linked = child !== undefined && (child !== before.child || facts.background !== before.background)
    if (!call.shown || !before.input) updates.push(this.show(call, { ...call.facts, end: undefined }))
    if (linked) updates.push(this.link(child, call))
    if (news.output && !facts.background) updates.push(...this.printUnseen(call, news.output, end !== undefined))
    if (end) updates.push(...this.end(call, end))
    return updates
  }

  /** Some command prints faster than its snapshots show. */
  get isOutrun(): boolean {
    return this.open.values().some(({ ahead }) => ahead)
  }

  /** Gives up waiting for the ends of such commands, which would bring all of their output. */
  skipAhead(): Update[] {
    return [...this.open.values()].flatMap((call) => (call.ahead ? this.printUnseen(call, call.ahead, true) : []))
  }

  private printUnseen(call: Open, snapshot: Snapshot, maySkip: boolean): Update[] {
    const [text, exact] =
      unseen(call.output, snapshot) ?? (maySkip ? [skipped(snapshot.file) + snapshot.text, false] : [])
    call.ahead = text === undefined ? snapshot : undefined
    if (text === undefined) return []
    call.output = { ...call.output, exact: exact === true }
    return this.print(call.facts.id, text)
  }

  print(id: string, text: string): Update[] {
    const call = this.open.get(id)
    if (!call?.shown?.command || !text) return []
    call.output = printed(call.output, text)
    return [{ type: "output", call: id, text, child: this.childOf(call.session) }]
  }

  /** The call that an ask is about, with what the ask adds to it. An ask can come before its call's input. */
  askedAbout(ask: Ask): { readonly call: Call; readonly updates: Update[] } {
    const updates = this.introduce(ask.session)
    const call = this.open.get(ask.call ?? "")
    const name = ask.type === "permission" ? ask.action : "question"
    const metadata = ask.type === "permission" ? ask.metadata : undefined
    if (call) call.facts = { name, ...call.facts, metadata: { ...metadata, ...call.facts.metadata } }
    const described = this.describe(call?.facts ?? { id: ask.id, name, metadata }, call?.cwd ?? this.cwdOf(ask.session))
    if (call && (!call.shown || described.changes?.length)) updates.push(this.show(call, call.facts))
    if (described.input || ask.type !== "permission") return { call: described, updates }
    // Nobody should have to allow something without seeing what it is.
    const what = ask.resources.join(", ")
    const command = described.command && { ...described.command, line: what }
    return { call: { ...described, title: command ? what : `${ask.action} ${what}`, command }, updates }
  }

  meet(parent: string, child: string, title: string): Update[] {
    if (!this.children.has(child)) this.children.set(child, { parent, title })
    return []
  }

  move(session: string, cwd: string): Update[] {
    this.cwds.set(session, cwd)
    return []
  }

  /** Gives a subagent that no call has claimed its place, before any of its activity is sent. */
  introduce(session: string): Update[] {
    const child = this.children.get(session)
    if (!child || child.call !== undefined) return []
    const free = [...this.open.values()].filter(
      (call) => call.session === child.parent && call.shown?.task !== undefined && !call.facts.child,
    )
    const claimant = free.find((call) => child.title.startsWith(call.shown?.task ?? "")) ?? free[0]
    // A subtask command starts its subagent with no call at all.
    const facts: CallFacts = claimant
      ? { id: claimant.facts.id }
      : { id: session, name: "subagent", input: { description: child.title }, background: true }
    return [...this.introduce(child.parent), ...this.apply(child.parent, { ...facts, child: session })]
  }

  /** A subagent whose call is over gets another, for what a report makes it do. */
  wake(session: string, id: string): Update[] {
    const child = this.children.get(session)
    const first = this.callOf(session)
    if (!child || (first && !first.facts.background) || this.ended.has(id)) return []
    // Its own report may be slower than the one that wakes it.
    const ending = first ? this.end(first, child.end ?? "completed") : []
    const facts = { id, name: "subagent", input: { description: child.title }, child: session }
    const call = { session: child.parent, cwd: this.cwdOf(session), facts, output: NOTHING_PRINTED, woken: true }
    this.open.set(id, call)
    return [...ending, this.show(call, facts), this.link(session, call)]
  }

  /** A subagent's execution, which began with this input, is over. */
  finished(session: string, id: string, end: End): Update[] {
    Object.assign(this.children.get(session) ?? {}, { end })
    const call = this.open.get(id)
    return call?.woken ? this.end(call, end) : []
  }

  reported({ source, status }: Report): Update[] {
    const updates = this.introduce(source)
    const call = this.callOf(source)
    return call && !call.woken ? [...updates, ...this.end(call, status)] : updates
  }

  close(end: "failed" | "cancelled", spared: (session: string) => boolean): Update[] {
    const updates: Update[] = []
    for (const call of this.open.values()) {
      if (spared(call.facts.child ?? call.session)) continue
      if (call.shown) updates.push(...this.end(call, end))
      else this.open.delete(call.facts.id)
    }
    return updates
  }

  private end(call: Open, end: End): Update[] {
    this.open.delete(call.facts.id)
    this.ended.add(call.facts.id)
    const { child } = call.facts
    // What it has left in the background goes on without it.
    const runsOn = (session: string): boolean => session !== child && !this.isForegroundOf(session, child ?? "")
    const inside = child ? this.close(end === "cancelled" ? end : "failed", runsOn) : []
    const last = this.show(call, { ...call.facts, end })
    return [...inside, ...(child ? [this.subagent(child, call)] : []), last, ...this.plan(call)]
  }

  private isForegroundOf(session: string, parent: string): boolean {
    const call = this.callOf(session)
    return call?.session === parent && !call.facts.background && !call.woken
  }

  private plan({ shown, session }: Open): Update[] {
    if (!shown?.plan || shown.status !== "completed") return []
    return [{ type: "plan", todos: shown.plan, child: this.childOf(session) }]
  }

  private describe(facts: CallFacts, cwd: string): Call {
    return this.describer(facts, { ...this.places, cwd })
  }

  private show(call: Open, facts: CallFacts): Update {
    call.shown = this.describe(facts, call.cwd)
    return { type: "call", call: call.shown, child: this.childOf(call.session) }
  }

  private link(id: string, call: Open): Update {
    this.children.set(id, { parent: call.session, title: call.shown?.task ?? "", call: call.facts.id })
    if (!this.cwds.has(id)) this.cwds.set(id, call.cwd)
    return this.subagent(id, call)
  }

  private subagent(id: string, { facts, shown, session, woken }: Open): Update {
    const { task: title = "", status = "running" } = shown ?? {}
    const background = facts.background === true
    const prompt = typeof facts.input?.prompt === "string" ? facts.input.prompt : undefined
    return {
      type: "subagent",
      id,
      call: facts.id,
      title,
      status,
      background,
      woken,
      prompt,
      child: this.childOf(session),
    }
  }

  private callOf(child: string): Open | undefined {
    return this.open.get(this.children.get(child)?.call ?? "")
  }

  private childOf(session: string): string | undefined {
    return session === this.root ? undefined : session
  }
}
