// Remembers what the editor has been sent, and turns any event, live or stored, into only what is new.
import type { CallFacts, Event, Step, Voice } from "../model/events.ts"
import type { Places } from "../model/paths.ts"
import type { Describe } from "../ports/backend.ts"
import type { Update } from "../ports/editor.ts"
import { Calls } from "./calls.ts"

/** What the transcript yields: updates, and finished steps, which are counted and not shown. */
export type News = Update | { readonly type: "step"; readonly step: Step; readonly child?: string }

interface Part {
  readonly voice: Voice
  /** What has been sent, for as long as more may follow. */
  sent: string
  /** Deltas carry no offset, so after a gap only the part's whole text can be used. */
  state: "streaming" | "blind" | "closed"
  /** The record has been read while it streamed, and may be ahead of its deltas. */
  overtaken?: boolean
}

interface Message {
  readonly session: string
  readonly parts: Map<string, Part>
  /** Calls that came after text whose end is still to come, and that wait so as not to overtake it. */
  readonly held: CallFacts[]
  at?: number
  stepped?: boolean
}

type MessageEvent = Extract<Event, { message: string }>

const isBehind = ({ parts }: Message): boolean =>
  parts.values().some(({ state, overtaken }) => state === "blind" || (overtaken && state === "streaming"))

export class Transcript {
  readonly calls: Calls
  /** When the session's own newest sealed message began, on the server's clock. */
  sealedUntil = 0
  private readonly root: string
  private readonly messages = new Map<string, Message>()
  /** Messages, prompts and notices of which nothing more will be sent. */
  private readonly sealed = new Set<string>()
  private compacting?: { readonly id: string; readonly session: string; summary?: string }

  constructor(root: string, describe: Describe, places: Places) {
    this.root = root
    this.calls = new Calls(root, describe, places)
  }

  apply(event: Event): News[] {
    const { session } = event
    if (event.type === "child") return this.calls.meet(session, event.child, event.title)
    if (event.type === "moved") return this.calls.move(session, event.cwd)
    if (event.type === "finished") return this.calls.reported(event.report)
    if ((event.type === "admitted" || event.type === "delivered") && event.report?.kind === "subagent")
      return this.once(`report ${event.id}`) ? this.calls.reported(event.report) : []
    if ("message" in event && this.sealed.has(event.message)) return []
    const updates = this.news(event)
    return updates.length === 0 || session === this.root ? updates : [...this.calls.introduce(session), ...updates]
  }

  /** True the first time that it is asked about an id. */
  once(id: string): boolean {
    return !this.sealed.has(id) && Boolean(this.sealed.add(id))
  }

  /** The record lacks the text that is still streaming, so a transcript that replaces this one is given it. */
  unfinishedText(): Event[] {
    return [...this.messages].flatMap(([message, { session, parts }]) =>
      [...parts].flatMap(([part, { state, voice, sent }]): Event[] =>
        state === "streaming" ? [{ type: "text.opened", session, message, part, voice, sofar: sent }] : [],
      ),
    )
  }

  gap(): void {
    for (const { parts } of this.messages.values())
      for (const part of parts.values()) if (part.state === "streaming") part.state = "blind"
  }

  get holdsCalls(): boolean {
    return this.messages.values().some(({ held }) => held.length > 0)
  }

  /** Sends the calls that are held back, since something that needs them cannot wait. */
  release(): News[] {
    return [...this.messages.values()].flatMap((message) => this.releaseOf(message))
  }

  /** Closes what is open, so that nothing late can follow an answer. Background subagents may be spared. */
  seal(end: "failed" | "cancelled", runsOn: (subagent: string) => boolean): News[] {
    const spared = (session: string): boolean => this.calls.lineOf(session).some(runsOn)
    const released = this.release()
    for (const [id, { session, at }] of this.messages) {
      if (spared(session)) continue
      this.sealed.add(id)
      this.messages.delete(id)
      if (session === this.root) this.sealedUntil = Math.max(this.sealedUntil, at ?? 0)
    }
    const session = this.compacting?.session
    const cut =
      session && !spared(session) ? this.apply({ type: "compaction", session, compaction: { status: end } }) : []
    return [...released, ...cut, ...this.calls.close(end, spared)]
  }

  private news(event: Event): News[] {
    const child = event.session === this.root ? undefined : event.session
    switch (event.type) {
      case "retry": {
        const text = `Retrying in ${Math.max(1, Math.round(event.waitMs / 1000))} s: ${event.reason}`
        return this.once(event.id) ? [{ type: "notice", severity: "warning", text }] : []
      }
      case "warning":
        return this.once(event.id) ? [{ type: "notice", severity: "warning", text: event.text }] : []
      case "compaction":
        return this.compaction(event, child)
      default:
        return "message" in event ? this.inMessage(event, child) : []
    }
  }

  private inMessage(event: MessageEvent, child: string | undefined): News[] {
    let message = this.messages.get(event.message)
    if (!message) {
      message = { session: event.session, parts: new Map(), held: [] }
      this.messages.set(event.message, message)
    }
    switch (event.type) {
      case "message":
        message.at = event.at
        return []
      case "text.opened": {
        const part = message.parts.get(event.part)
        const opened: Part = { voice: event.voice, sent: "", state: event.stored ? "blind" : "streaming" }
        if (part && (event.sofar === undefined || part.state === "closed")) {
          part.overtaken ||= event.stored
          return []
        }
        message.parts.set(event.part, Object.assign(opened, { overtaken: event.sofar !== undefined }))
        return this.text(event, opened, event.sofar ?? "", child)
      }
      case "text.delta": {
        const part = message.parts.get(event.part)
        return part?.state === "streaming" ? this.text(event, part, event.text, child) : []
      }
      case "text.closed": {
        const part = message.parts.get(event.part) ?? { voice: event.voice, sent: "", state: "blind" }
        if (part.state === "closed") return []
        message.parts.set(event.part, Object.assign(part, { state: "closed" }))
        const rest = this.text(event, part, event.text.slice(part.sent.length), child)
        part.sent = ""
        return isBehind(message) ? rest : [...rest, ...this.releaseOf(message)]
      }
      case "call":
        message.held.push(event.call)
        return isBehind(message) && !event.call.child ? [] : this.releaseOf(message)
      case "step":
        if (message.stepped) return []
        message.stepped = true
        return [...this.releaseOf(message), { type: "step", step: event.step, child }]
    }
  }

  private releaseOf({ held, session }: Message): News[] {
    return held.splice(0).flatMap((call) => this.calls.apply(session, call))
  }

  private text({ message }: MessageEvent, part: Part, text: string, child: string | undefined): News[] {
    part.sent += text
    if (message !== this.compacting?.id) return text ? [{ type: "text", message, voice: part.voice, text, child }] : []
    // A summary may stream like a reply, but it is none.
    if (part.voice === "reply") this.compacting.summary = (this.compacting.summary ?? "") + text
    return []
  }

  private compaction(event: Event & { type: "compaction" }, child: string | undefined): News[] {
    const id = event.id ?? this.compacting?.id
    const { status, summary = this.compacting?.summary } = event.compaction
    if (id === undefined || this.sealed.has(`compacted ${id}`)) return []
    if (status === "in_progress") {
      if (this.compacting?.id === id) return []
      this.compacting = { id, session: event.session }
      return [{ type: "compaction", id, compaction: { status }, child }]
    }
    this.sealed.add(`compacted ${id}`)
    this.compacting = undefined
    const compaction = { ...event.compaction, summary: status === "completed" ? summary : undefined }
    const ended: News = { type: "compaction", id, compaction, child }
    return event.step ? [ended, { type: "step", step: event.step, child }] : [ended]
  }
}
