// Puts opencode's asks to the user, one dialog at a time, and keeps both sides' lists the same.
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Reply, Task } from "./ports/backend.ts"
import type { Call } from "./model/content.ts"
import type { SessionContext } from "./context.ts"
import type { Ask } from "./model/events.ts"
import { Lane } from "./lane.ts"

interface Pending {
  readonly ask: Ask
  readonly call: Call
  dialog?: Fiber.Fiber<void>
  answered?: boolean
}

export class Asks {
  private readonly context: SessionContext
  private readonly preapproved: (ask: Ask) => boolean
  private readonly pending = new Map<string, Pending>()
  private readonly seen = new Set<string>()
  private readonly dialogs = new Lane()
  private suspended = false

  constructor(context: SessionContext, preapproved: (ask: Ask) => boolean) {
    this.context = context
    this.preapproved = preapproved
  }

  isNew(id: string): boolean {
    return !this.seen.has(id)
  }

  raise(ask: Ask, call: Call): void {
    const pending = { ask, call }
    this.seen.add(ask.id)
    this.pending.set(ask.id, pending)
    this.put(pending)
  }

  /** It has been answered, here or elsewhere. */
  settle(id: string): void {
    const pending = this.pending.get(id)
    this.seen.add(id)
    this.pending.delete(id)
    if (!pending?.answered) pending?.dialog?.interruptUnsafe()
  }

  /** Drops what the server no longer lists, and returns its list. */
  reconcile(): Task<readonly Ask[]> {
    return Effect.suspend(() => {
      const before = [...this.pending.keys()]
      return Effect.map(this.context.backend.asks(this.context.ref.cwd), (listed) => {
        // Last first, so that no dialog opens only to be withdrawn.
        for (const id of before.toReversed()) if (!listed.some((ask) => ask.id === id)) this.settle(id)
        return listed
      })
    })
  }

  /** Withdraws the dialogs, and opens no more, while the server is being interrupted. */
  suspend(): void {
    this.suspended = true
    for (const { dialog, answered } of [...this.pending.values()].toReversed()) if (!answered) dialog?.interruptUnsafe()
  }

  /** Some editors ignore an ask outside a turn, so a new turn puts them all again. */
  resume(): void {
    this.suspend()
    this.suspended = false
    for (const pending of this.pending.values()) if (!pending.answered) this.put(pending)
  }

  /** Answers those that a change of the approval option now covers. */
  approveWaiting(): void {
    for (const pending of [...this.pending.values()].toReversed()) {
      if (pending.answered || !this.preapproved(pending.ask)) continue
      pending.dialog?.interruptUnsafe()
      this.put(pending)
    }
  }

  /** Withdraws those that are over for the editor, and returns them, since the server may still list them. */
  withdraw(isOver: (ask: Ask) => boolean): Ask[] {
    const over = [...this.pending.values()].filter(({ ask, answered }) => !answered && isOver(ask))
    for (const { ask } of over.toReversed()) this.settle(ask.id)
    return over.map(({ ask }) => ask)
  }

  private put(pending: Pending): void {
    if (this.suspended) return
    const { ask, call } = pending
    const { context } = this
    const child = ask.session === context.ref.id ? undefined : ask.session
    const once = Effect.succeed<Reply>({ type: "once" })
    const answer = Effect.gen({ self: this }, function* () {
      const reply = yield* this.preapproved(ask) ? once : context.editor.ask(ask, call, child)
      pending.answered = true
      yield* context.backend.reply(context.ref.cwd, ask, reply).pipe(
        // Left unanswered, it would hold the turn for good.
        Effect.catch(({ message }) => context.backend.reply(context.ref.cwd, ask, { type: "reject", message })),
      )
      this.pending.delete(ask.id)
      // A reject or an "always" settles other asks too.
      if (this.pending.size > 0 && reply.type !== "once") yield* this.reconcile()
    })
    const attempt = Effect.catch(answer, () => Effect.sync(() => void (pending.answered = false)))
    pending.dialog = context.spawn(this.preapproved(ask) ? attempt : this.dialogs.run(attempt))
  }
}
