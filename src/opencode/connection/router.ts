import type { Subscription } from "../../session/ports/backend.ts"
import type { Event, Signal } from "../../session/model/events.ts"

type Listener = (news: Event | Signal) => void

const REMEMBERED = 4096

/** Hands each event to the session that it belongs to, and a subagent's to that of its ancestor. */
export class Router {
  private readonly listeners = new Set<Listener>()
  private readonly routes = new Map<string, Set<Listener>>()
  private recent = new Set<string>()
  private older = new Set<string>()

  follows(session: unknown): boolean {
    return this.routes.has(session as string)
  }

  /** Remembers the id. A delta says nothing of its place, so only its event's id shows that it came twice. */
  isRepeat(id: string): boolean {
    if (this.recent.has(id) || this.older.has(id)) return true
    if (this.recent.add(id).size >= REMEMBERED) [this.older, this.recent] = [this.recent, new Set()]
    return false
  }

  subscribe(session: string, listener: Listener): Subscription {
    this.listeners.add(listener)
    this.route(session, listener)
    return {
      add: (child) => this.route(child, listener),
      close: () => {
        this.listeners.delete(listener)
        for (const [id, listeners] of this.routes)
          if (listeners.delete(listener) && listeners.size === 0) this.routes.delete(id)
      },
    }
  }

  deliver(event: Event): void {
    for (const listener of this.routes.get(event.session) ?? []) {
      if (event.type === "child") this.route(event.child, listener)
      listener(event)
    }
  }

  broadcast(signal: Signal): void {
    for (const listener of this.listeners) listener(signal)
  }

  private route(session: string, listener: Listener): void {
    this.routes.set(session, (this.routes.get(session) ?? new Set()).add(listener))
  }
}
