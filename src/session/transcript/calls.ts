// The transcript's open tool calls, and the subagents that run under them.
import type { Call, CallStatus } from "../model/content.ts"
import type { Update } from "../ports/editor.ts"
import type { Ask, CallFacts, Report } from "../model/events.ts"

export type Describe = (facts: CallFacts) => Call

interface Open {
  readonly session: string
  facts: CallFacts
  shown?: Call
  /** How much output has been sent, and how it ended. */
  printed: number
  tail: string
}

interface Child {
  readonly parent: string
  title: string
  call?: string
}

const TAIL = 1024
export const SKIPPED = "\n[… output skipped …]\n"

export class Calls {
  private readonly root: string
  private readonly describe: Describe
  private readonly open = new Map<string, Open>()
  private readonly ended = new Set<string>()
  private readonly children = new Map<string, Child>()

  constructor(root: string, describe: Describe) {
    this.root = root
    this.describe = describe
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

  /** Whether the subagent's call is still open. */
  isWorking(child: string): boolean {
    return this.callOf(child) !== undefined
  }

  inBackground(session: string): boolean {
    const child = this.children.get(session)
    if (!child) return false
    return (
      child.call === undefined || this.callOf(session)?.facts.background === true || this.inBackground(child.parent)
    )
  }

  apply(session: string, news: CallFacts): Update[] {
    if (this.ended.has(news.id)) return []
    const call = this.open.get(news.id) ?? { session, facts: { id: news.id }, printed: 0, tail: "" }
    const before = call.facts
    const known = Object.fromEntries(Object.entries(news).filter(([, value]) => value !== undefined))
    const facts = { ...before, ...known, metadata: { ...before.metadata, ...news.metadata } }
    // Other tools mention sessions too.
    const child = facts.child && (call.shown ?? this.describe(facts)).delegates ? facts.child : undefined
    // A background call stays open for the editor until its subagent reports.
    const end = child && facts.background ? undefined : news.end
    call.facts = { ...facts, child, end }
    this.open.set(news.id, call)
    if (!call.facts.input && !end) return []

    const updates: Update[] = []
    const linked = child !== undefined && (child !== before.child || facts.background !== before.background)
    if (!call.shown || !before.input) updates.push(this.show(call, { ...call.facts, end: undefined }))
    if (linked) updates.push(this.link(child, call))
    if (news.output) updates.push(...this.print(news.id, unseen(call, news.output)))
    if (end) updates.push(...this.end(call, end))
    return updates
  }

  print(id: string, text: string): Update[] {
    const call = this.open.get(id)
    if (!call?.shown?.command || !text) return []
    call.printed += text.length
    call.tail = (call.tail + text.slice(-TAIL)).slice(-TAIL)
    return [{ type: "output", call: id, text, child: this.childOf(call.session) }]
  }

  /** The call that an ask is about, with what the ask adds to it. An ask can come before its call's input. */
  askedAbout(ask: Ask): { readonly call: Call; readonly updates: Update[] } {
    const updates = this.introduce(ask.session)
    const call = this.open.get(ask.call ?? "")
    const name = ask.type === "permission" ? ask.action : "question"
    const metadata = ask.type === "permission" ? ask.metadata : undefined
    if (call) call.facts = { name, ...call.facts, metadata: { ...metadata, ...call.facts.metadata } }
    if (call && !call.shown) updates.push(this.show(call, call.facts))
    const described = this.describe(call?.facts ?? { id: ask.id, name, metadata })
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

  /** Gives a subagent that no call has claimed its place, before any of its activity is sent. */
  introduce(session: string): Update[] {
    const child = this.children.get(session)
    if (!child || child.call !== undefined) return []
    const free = [...this.open.values()].filter(
      (call) => call.session === child.parent && call.shown?.delegates && !call.facts.child,
    )
    const claimant = free.find((call) => child.title.startsWith(call.shown?.title ?? "")) ?? free[0]
    // A subtask command starts its subagent with no call at all.
    const facts: CallFacts = claimant
      ? { id: claimant.facts.id }
      : { id: session, name: "subagent", input: { description: child.title }, background: true }
    return [...this.introduce(child.parent), ...this.apply(child.parent, { ...facts, child: session })]
  }

  reported({ child, failed }: Report): Update[] {
    const updates = this.introduce(child)
    const call = this.callOf(child)
    return call ? [...updates, ...this.end(call, failed ? "failed" : "completed")] : updates
  }

  close(end: "failed" | "cancelled", spared: (session: string) => boolean): Update[] {
    const updates: Update[] = []
    for (const call of this.open.values()) {
      if (!call.shown) this.open.delete(call.facts.id)
      else if (!spared(call.facts.child ?? call.session)) updates.push(...this.end(call, end))
    }
    return updates
  }

  private end(call: Open, end: Exclude<CallStatus, "running">): Update[] {
    this.open.delete(call.facts.id)
    this.ended.add(call.facts.id)
    const { child } = call.facts
    const inside = child ? this.close(end === "cancelled" ? end : "failed", (session) => session !== child) : []
    const last = this.show(call, { ...call.facts, end })
    return [...inside, ...(child ? [this.subagent(child, call)] : []), last, ...this.plan(call)]
  }

  private plan({ shown, session }: Open): Update[] {
    if (!shown?.plan || shown.status !== "completed") return []
    return [{ type: "plan", todos: shown.plan, child: this.childOf(session) }]
  }

  private show(call: Open, facts: CallFacts): Update {
    call.shown = this.describe(facts)
    return { type: "call", call: call.shown, child: this.childOf(call.session) }
  }

  private link(id: string, call: Open): Update {
    this.children.set(id, { parent: call.session, title: call.shown?.title ?? "", call: call.facts.id })
    return this.subagent(id, call)
  }

  private subagent(id: string, { facts, shown, session }: Open): Update {
    const { title = "", status = "running" } = shown ?? {}
    const background = facts.background === true
    return { type: "subagent", id, call: facts.id, title, status, background, child: this.childOf(session) }
  }

  private callOf(child: string): Open | undefined {
    return this.open.get(this.children.get(child)?.call ?? "")
  }

  private childOf(session: string): string | undefined {
    return session === this.root ? undefined : session
  }
}

/** What a snapshot of a command's output adds to that already sent. */
function unseen({ printed, tail }: Open, { text, partial }: NonNullable<CallFacts["output"]>): string {
  if (!partial) return text.slice(printed)
  const overlap = tail ? text.lastIndexOf(tail) : -1
  return overlap < 0 ? SKIPPED + text : text.slice(overlap + tail.length)
}
