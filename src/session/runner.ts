// One fiber for each session: it reads the mailbox, steps the machine and carries out its commands. It decides nothing.
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberMap from "effect/FiberMap"
import * as Queue from "effect/Queue"
import * as Result from "effect/Result"
import { isSpent, step, type Input } from "./machine.ts"
import type { Failure } from "./model/failure.ts"
import { asFailure, log } from "./model/log.ts"
import type { Request } from "./ports/requests.ts"
import type { Command, Io, Started, State } from "./state.ts"

/** Somebody who waits for a response. */
export interface Caller {
  readonly request: Request
  readonly response: Deferred.Deferred<unknown, Failure>
  /** Done once the response has been passed on. */
  readonly released: Deferred.Deferred<void>
}

export interface Runner {
  request(caller: Caller): void
  cancel(request?: Request): void
  /** Ends when the session is closed and nothing is left to do, right after calling `spent`. */
  run(spent: () => void): Effect.Effect<void>
}

export function makeRunner(
  state: State,
  mailbox: Queue.Queue<Input>,
  services: Pick<Io, "connect" | "locks" | "loggedIn">,
): Runner {
  const callers = new Map<Request, Caller>()
  const post = (input: Input): void => void Queue.offerUnsafe(mailbox, input)

  function perform(started: Started): Effect.Effect<void> {
    const { job, args, ref, backend, editor } = started
    const tell = (value: unknown): void => post({ type: "result", started, result: Result.succeed(value), last: false })
    const running = Effect.suspend(() => job.run({ ref, backend, editor, ...services } as Io, args, tell))
    return Effect.map(Effect.exit(running), (exit) => {
      const result = Exit.isSuccess(exit)
        ? Result.succeed(exit.value)
        : Result.fail(asFailure(Cause.squash(exit.cause)))
      post({ type: "result", started, result, last: true })
    })
  }

  function stepped(input: Input): Command[] {
    try {
      return step(state, input)
    } catch (thrown) {
      const cause = asFailure(thrown)
      if (input.type !== "defect") post({ type: "defect", cause })
      // The machine cannot even end its work, so all who wait are told from here.
      else
        for (const request of callers.keys())
          state.commands.push({ type: "respond", request, result: Result.fail(cause) })
      return state.commands.splice(0)
    }
  }

  const run = Effect.fnUntraced(function* (spent: () => void) {
    const jobs = yield* FiberMap.make<string>()
    do {
      for (const input of yield* Queue.takeAll(mailbox))
        for (const command of stepped(input)) {
          if (command.type === "send") show(command)
          else if (command.type === "start") yield* FiberMap.run(jobs, command.started.key, perform(command.started))
          else if (command.type === "abort") yield* FiberMap.remove(jobs, command.key)
          else if (command.type === "log") log(command.text)
          else {
            const caller = callers.get(command.request)
            if (!caller) continue
            callers.delete(command.request)
            yield* Deferred.completeWith(caller.response, Effect.fromResult(command.result))
            yield* Deferred.await(caller.released)
          }
        }
    } while (callers.size > 0 || !isSpent(state))
    spent()
  }, Effect.scoped)

  function show({ editor, update }: Command & { type: "send" }): void {
    try {
      editor.send(update)
    } catch (thrown) {
      const cause = asFailure(thrown)
      if (update.type !== "note" && update.type !== "activity") post({ type: "defect", cause })
    }
  }

  return {
    run,
    request(caller) {
      callers.set(caller.request, caller)
      post({ type: "request", request: caller.request })
    },
    cancel: (request) => post({ type: "cancel", request }),
  }
}
