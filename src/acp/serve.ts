import { agentProtocolRouter } from "@agentclientprotocol/sdk/experimental/v2/unstable"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { atMost, spawnIn } from "../session/context.ts"
import type { Sessions } from "../session/registry.ts"
import { Methods } from "./methods.ts"
import type { Transport } from "./transport.ts"
import { agentV1 } from "./v1.ts"
import { agentV2 } from "./v2.ts"

/** Long enough for a cancel, and a bound on a session that is still waiting for its server. */
const CLOSE_MS = 5000
/** An editor that has told us to stop may have stopped reading too. */
const LAST_WORDS_MS = 1000

/** Serves until the input has ended and all of it is answered, or else until told to stop or the output closes. */
export const serve = Effect.fnUntraced(function* (
  sessions: Sessions,
  transport: Transport,
  stopped: Effect.Effect<void>,
): Effect.fn.Return<void, never, Scope.Scope> {
  const methods = new Methods(sessions, transport, spawnIn(yield* Effect.scope))
  agentProtocolRouter().withV1(agentV1(methods)).withV2(agentV2(methods)).connect(transport.stream)

  const flushed = Effect.promise(() => transport.outbox.end())
  const done = Effect.all([
    transport.inputEnded,
    transport.allAnswered,
    Effect.suspend(() => sessions.settled()),
    flushed,
  ])
  yield* Effect.raceAllFirst([done, stopped, transport.outputClosed])
  yield* atMost(CLOSE_MS, sessions.closeAll())
  yield* atMost(LAST_WORDS_MS, flushed)
})
