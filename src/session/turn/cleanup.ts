import * as Effect from "effect/Effect"
import type { Backend, Task } from "../ports/backend.ts"
import { Lane } from "../lane.ts"

export type Chore = (backend: Backend) => Task<unknown>

/** What a turn left on the server. It outlives the turn and the server, and no prompt is sent until it is cleared. */
export class Leftovers {
  private readonly chores: Chore[] = []
  private readonly lane = new Lane()

  get any(): boolean {
    return this.chores.length > 0
  }

  add(chore: Chore): void {
    this.chores.push(chore)
  }

  /** A chore that fails stays, with those behind it, for the next try. */
  clear(backend: Backend): Task {
    const { chores, lane } = this
    const each = Effect.gen(function* () {
      for (let chore = chores[0]; chore; chore = chores[0]) {
        yield* Effect.catchIf(
          chore(backend),
          (cause) => cause.errorName === "session.not-found",
          () => Effect.void,
        )
        chores.shift()
      }
    })
    return Effect.suspend(() => (this.any ? lane.run(each) : Effect.void))
  }
}
