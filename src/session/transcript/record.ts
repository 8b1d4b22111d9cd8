// One look at all that the server holds of a session: its history, its open asks and its running shells.
import * as Effect from "effect/Effect"
import type { Ask } from "../model/events.ts"
import type { Failure } from "../model/failure.ts"
import type { Range } from "../ports/store.ts"
import type { Io } from "../state.ts"
import { readHistory, type History } from "./history.ts"

export interface Query {
  readonly range: Range
  /** Older subagents that may have done something since. */
  readonly followed: readonly string[]
  /** Whether we know of any, which the history may not mention. */
  readonly asks: boolean
  readonly shells: boolean
}

export interface Record {
  readonly history: History
  readonly asks: readonly Ask[]
  readonly shells?: readonly string[]
  /** Another adapter works in the session, perhaps on another server. */
  readonly lockedElsewhere: boolean
}

export const readRecord = Effect.fnUntraced(function* (
  { backend, ref, locks }: Io,
  query: Query,
): Effect.fn.Return<Record, Failure> {
  // Another adapter may let go of the lock just before the read, or take it just after.
  const lockedBefore = yield* locks.isHeldElsewhere(ref.id)
  const history = yield* readHistory(backend, ref, query.range, query.followed)
  const { events, active, info } = history
  const unfinished = events.findLast(({ session }) => session === ref.id)?.type !== "ended"
  const lockedElsewhere = lockedBefore || (unfinished && (yield* locks.isHeldElsewhere(ref.id)))
  const asks = active.size > 0 || query.asks ? yield* backend.asks(info.cwd) : []
  const hasShells =
    query.shells || events.some((event) => event.type === "call" && event.call.background && event.call.shell)
  const shells = hasShells && backend.background ? yield* backend.background.shells(info.cwd) : undefined
  return { history, asks, shells, lockedElsewhere }
})
