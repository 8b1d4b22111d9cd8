// Messages that join the running turn. One counts as injected only once the agent has taken it up.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Receipt, Submission, Task } from "../ports/backend.ts"
import type { SessionContext } from "../context.ts"
import { failure, type Failure } from "../model/failure.ts"
import type { Chore } from "./cleanup.ts"

interface Steer {
  readonly sent: Fiber.Fiber<Receipt, Failure>
  readonly taken: Deferred.Deferred<boolean, Failure>
}

export class Steers {
  private readonly context: SessionContext
  private readonly open = new Map<string, Steer>()

  constructor(context: SessionContext) {
    this.context = context
  }

  send(submission: Submission, onReceipt: (receipt: Receipt) => void): Task<boolean> {
    const { backend, ref, spawn } = this.context
    const steer = { sent: spawn(backend.submit(ref, submission)), taken: Deferred.makeUnsafe<boolean, Failure>() }
    this.open.set(submission.id, steer)
    // If it may have arrived, the feed or its withdrawal will tell.
    const acknowledged = Effect.catch(Effect.map(Fiber.join(steer.sent), onReceipt), (cause) =>
      cause.accepted === "unknown" ? Effect.void : cause,
    )
    return Effect.andThen(acknowledged, Deferred.await(steer.taken))
  }

  settle(id: string, taken: boolean): void {
    const steer = this.open.get(id)
    this.open.delete(id)
    if (steer) Deferred.doneUnsafe(steer.taken, Effect.succeed(taken))
  }

  /** For those that the turn has not been seen to take up. */
  withdrawals(): Chore[] {
    return [...this.open].map(([id, { sent }]) => (backend) => {
      const withdrawn = Effect.andThen(Fiber.await(sent), backend.withdraw(this.context.ref, id))
      return Effect.map(withdrawn, (gone) => this.settle(id, !gone))
    })
  }

  giveUp(): void {
    const text = "opencode did not say whether it took up the message."
    for (const { taken } of this.open.values())
      Deferred.doneUnsafe(taken, failure("prompt.unconfirmed", text, "unknown"))
  }
}
