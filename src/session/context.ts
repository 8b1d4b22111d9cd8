import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Backend, Ref } from "./ports/backend.ts"
import type { Editor } from "./ports/editor.ts"

export type Spawn = <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>

/** What the parts of one open session share. */
export interface SessionContext {
  readonly ref: Ref
  /** Replaced when its server is. */
  backend: Backend
  /** Replaced when the editor loads the session again. */
  editor: Editor
  /** Starts a fiber at once. It ends with the session. */
  readonly spawn: Spawn
}

export const spawnIn =
  (scope: Scope.Scope): Spawn =>
  (effect) =>
    Fiber.runIn(Effect.runFork(effect), scope)

/** Waits for something for a while, and goes on either way. */
export const atMost = <A, E>(ms: number, effect: Effect.Effect<A, E>): Effect.Effect<void> =>
  Effect.ignore(Effect.timeoutOption(effect, ms))
