// Private servers share opencode's database and know nothing of each other, so adapters take turns by a lock.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

export interface Lock {
  /** Another adapter has held it since this one last did. */
  readonly changedHands: boolean
}

export class Locks extends Context.Service<
  Locks,
  {
    /** Undefined while another adapter holds it. It is released with the scope, or by our death. */
    take(session: string, onCancel: () => void): Effect.Effect<Lock | undefined, never, Scope.Scope>
    isHeldElsewhere(session: string): Effect.Effect<boolean>
    /** Asks the adapter that holds it to cancel its work. False if there is none. */
    cancel(session: string): Effect.Effect<boolean>
  }
>()("Locks") {}
