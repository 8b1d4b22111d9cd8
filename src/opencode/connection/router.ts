import type { Event, Fact, Signal } from "../../session/model/events.ts"
import { asFailure } from "../../session/model/log.ts"
import { Malformed } from "./shape.ts"

type Listener = (event: Event | Signal) => void

const REMEMBERED = 4096

/** Hands each event to the session that it belongs to, and a subagent's to that of its ancestor. */
export class Router {
  /** Hears every event that is delivered. */
  tap?: (event: Event) => void
  private readonly listeners = new Set<Listener>()
  private readonly routes = new Map<string, Set<Listener>>()
  private recent = new Set<string>()
  private older = new Set<string>()

  /** Translates an event of the feed, if it is new and somebody follows its session. */
  receive(id: string, session: string, translate: () => readonly Fact[]): void {
    if (!this.routes.has(session) || this.isRepeat(id)) return
    try {
      for (const fact of translate()) this.deliver({ ...fact, session })
    } catch (thrown) {
      if (thrown instanceof Malformed) throw thrown
      const failure = asFailure(thrown)
      for (const listener of this.routes.get(session) ?? []) listener({ type: "defect", failure })
    }
  }

  subscribe(session: string, listener: Listener): () => void {
    this.listeners.add(listener)
    this.routes.getOrInsert(session, new Set()).add(listener)
    return () => {
      this.listeners.delete(listener)
      for (const [id, listeners] of this.routes)
        if (listeners.delete(listener) && listeners.size === 0) this.routes.delete(id)
    }
  }

  follows(session: string): boolean {
    return this.routes.has(session)
  }

  /** Whoever follows the parent follows the child from now on. */
  follow(parent: string, child: string): void {
    const listeners = this.routes.get(parent)
    if (listeners) this.routes.set(child, (this.routes.get(child) ?? new Set<Listener>()).union(listeners))
  }

  deliver(event: Event): void {
    if (event.type === "child") this.follow(event.session, event.child)
    this.tap?.(event)
    for (const listener of this.routes.get(event.session) ?? []) listener(event)
  }

  broadcast(signal: Signal): void {
    for (const listener of this.listeners) listener(signal)
  }

  /** Has the record read for what the feed has failed to say. */
  missed(): void {
    this.broadcast({ type: "gap" })
    this.broadcast({ type: "restored", restarted: false })
  }

  /** Remembers the id. A delta says nothing of its place, so only its event's id shows that it came twice. */
  private isRepeat(id: string): boolean {
    if (this.recent.has(id) || this.older.has(id)) return true
    if (this.recent.add(id).size >= REMEMBERED) [this.older, this.recent] = [this.recent, new Set()]
    return false
  }
}
