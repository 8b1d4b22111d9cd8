import type { AnyMessage } from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import type { Sessions } from "../session/registry.ts"
import { Methods, type EdgeOptions } from "./methods.ts"
import type { Transport } from "./transport.ts"
import { agentV1 } from "./v1.ts"

/** An editor that has told us to stop may have stopped reading too. */
const LAST_WORDS_MS = 1000

/** ACP 2's schemas take a quarter of the start, so an editor that opens with ACP 1 does without them. */
async function connect(methods: Methods, first: AnyMessage): Promise<void> {
  const isV1 =
    "id" in first && "method" in first && first.method === "initialize" && Object(first.params).protocolVersion === 1
  const agent = isV1 ? agentV1(methods) : (await import("./v2.ts")).withV2(agentV1(methods), methods)
  agent.connect(methods.transport.stream)
}

/** Serves until the input has ended and all of it is answered, or else until told to stop or the output closes. */
export const serve = Effect.fnUntraced(function* (
  sessions: Sessions,
  transport: Transport,
  options: EdgeOptions,
  stopped: Effect.Effect<void>,
): Effect.fn.Return<void, never, Scope.Scope> {
  const methods = new Methods(sessions, transport, options, yield* FiberSet.makeRuntime())
  yield* Effect.forkScoped(
    Effect.flatMap(transport.firstMessage, (first) => Effect.promise(() => connect(methods, first))),
  )

  const flushed = Effect.promise(() => transport.outbox.end())
  const done = Effect.all([transport.inputEnded, transport.allAnswered, sessions.settled(), flushed])
  const watching = transport.watchReader(() => methods.working.size > 0)
  yield* Effect.raceAllFirst([done, stopped, transport.outputClosed, watching])
  yield* sessions.closeAll()
  yield* Effect.timeoutOption(flushed, LAST_WORDS_MS)
})
