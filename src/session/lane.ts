import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

export interface Place {
  /** Waits until all who came earlier have left. */
  readonly reached: Effect.Effect<void>
  readonly first: boolean
  leave(this: void): void
}

/** A strict first come, first served queue, in which taking a place and waiting for it are separate steps. */
export class Lane {
  private last: Promise<void> = Promise.resolve()
  private taken = 0

  take(): Place {
    const ahead = this.last
    const first = this.taken++ === 0
    let release: (() => void) | undefined
    const left = new Promise<void>((resolve) => (release = resolve))
    this.last = ahead.then(() => left)
    const leave = (): void => {
      if (release) this.taken--
      release?.()
      release = undefined
    }
    return { first, leave, reached: first ? Effect.void : Effect.promise(() => ahead) }
  }

  /** A place that is left when the scope closes. */
  readonly reserve: Effect.Effect<Place, never, Scope.Scope> = Effect.acquireRelease(
    Effect.sync(() => this.take()),
    (place) => Effect.sync(place.leave),
  )

  /** Waits its turn, and holds the lane until the scope closes. */
  readonly enter: Effect.Effect<void, never, Scope.Scope> = Effect.flatMap(this.reserve, (place) => place.reached)

  run<A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.scoped(Effect.andThen(this.enter, effect))
  }
}
