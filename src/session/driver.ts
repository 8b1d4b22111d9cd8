// Carries out what the execution orders.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Task } from "./ports/backend.ts"
import type { Spawn } from "./context.ts"
import { advance, type Execution, type Input, type Order, type Verdict } from "./turn/execution.ts"

export interface Hands {
  readonly spawn: Spawn
  readonly wait: Task
  readonly caughtUp: Task
  read(): void
  stop(): void
  /** Runs before any later event is handled. */
  finish(verdict: Verdict): void
}

/** A healthy turn's terminal event follows idle within this time, and so costs no further request. */
const SYNC_DELAY_MS = 25

export class Driver {
  state: Execution
  private readonly hands: Hands
  private readonly done = Deferred.makeUnsafe<Verdict>()
  private readonly fibers = new Map<Order["type"], Fiber.Fiber<void>>()
  private readonly inputs: Input[] = []

  constructor(state: Execution, hands: Hands) {
    this.state = state
    this.hands = hands
  }

  readonly verdict: Effect.Effect<Verdict> = Deferred.await(this.done)

  feed(input: Input): void {
    // An order may be answered at once, and that answer must wait for the orders behind it.
    if (this.inputs.push(input) > 1) return
    for (const next of this.inputs) {
      const [state, orders] = advance(this.state, next)
      this.state = state
      for (const order of orders) this.carryOut(order)
    }
    this.inputs.length = 0
  }

  private carryOut(order: Order): void {
    const { hands } = this
    switch (order.type) {
      case "wait":
        return this.replace(order, hands.wait, { type: "idle" })
      case "sync": {
        const sync = Effect.catch(hands.caughtUp, () => Effect.never)
        return this.replace(order, Effect.delay(sync, SYNC_DELAY_MS), { type: "caught up" })
      }
      case "timer":
        return this.replace(order, Effect.sleep(order.ms), { type: "timer" })
      case "read":
        return hands.read()
      case "stop":
        return hands.stop()
      case "finish":
        for (const fiber of this.fibers.values()) fiber.interruptUnsafe()
        hands.finish(order.verdict)
        Deferred.doneUnsafe(this.done, Effect.succeed(order.verdict))
    }
  }

  private replace({ type }: Order, task: Task, then: Input): void {
    this.fibers.get(type)?.interruptUnsafe()
    const fed = Effect.match(task, {
      onSuccess: () => this.feed(then),
      onFailure: (failure) => this.feed({ type: "failed", failure }),
    })
    this.fibers.set(type, this.hands.spawn(fed))
  }
}
