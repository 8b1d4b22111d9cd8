// From the names that the editor uses to the one machine that each opencode session has in this process.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { initialState, type Input } from "./machine.ts"
import { invalid, notOpen, type Failure } from "./model/failure.ts"
import { asFailure } from "./model/log.ts"
import { Opencode, type Task } from "./ports/backend.ts"
import { Locks } from "./ports/locks.ts"
import type { Held, Options, Request, RequestOf, Responses } from "./ports/requests.ts"
import type { Ref } from "./ports/store.ts"
import { makeRunner, type Caller, type Runner } from "./runner.ts"
import { unsent } from "./turn/queue.ts"

/** What a name turns out to stand for. */
export interface Found {
  readonly root: Ref
  readonly request: RequestOf<"open" | "show">
}

type Pending = (Caller & { find?: undefined }) | (Omit<Caller, "request"> & { request?: undefined; find: Task<Found> })

interface Route {
  /** Missing until the name has been found, and after it has been closed. */
  target?: { readonly root: Ref; readonly subagent?: string }
  /** Requests wait here, in order, behind one that has to find the session first. */
  readonly pending: Pending[]
}

export interface Routes {
  /** Without a name, the session goes by its id. */
  open(name: string | undefined, find: Task<Found>): Held<Responses["open"]>
  request<R extends Request>(name: string, request: R, signal?: AbortSignal): Held<Responses[R["type"]]>
  cancel(name: string): void
  /** Open, or about to be. */
  has(name: string): boolean
  names(): string[]
  /** The name under which this session is open. */
  nameOf(id: string): string | undefined
}

export const makeRoutes = Effect.fnUntraced(function* (
  options: Options,
  loggedIn: Set<string>,
): Effect.fn.Return<Routes, never, Opencode | Locks | Scope.Scope> {
  const { connect, describe } = yield* Opencode
  const locks = yield* Locks
  const fork = yield* FiberSet.makeRuntime()
  const runners = new Map<string, Runner>()
  const routes = new Map<string, Route>()

  function runnerOf(root: Ref): Runner | undefined {
    const start = (mailbox: Queue.Queue<Input>): Effect.Effect<void> => {
      const runner = makeRunner(initialState(root, options, describe), mailbox, { connect, locks, loggedIn })
      runners.set(root.id, runner)
      return runner.run(() => runners.delete(root.id))
    }
    // A fiber runs at once, up to its first wait.
    if (!runners.has(root.id)) fork(Effect.flatMap(Queue.unbounded<Input>(), start))
    return runners.get(root.id)
  }

  const fail = ({ response }: Pending, cause: Failure): unknown => Deferred.doneUnsafe(response, Effect.fail(cause))

  function deliver(name: string, route: Route, caller: Caller, missing: Failure): void {
    const { request } = caller
    const { target } = route
    if (!target) return void fail(caller, missing)
    if (request.type === "close") {
      route.target = undefined
      if (target.subagent) return void Deferred.doneUnsafe(caller.response, Effect.void)
      for (const other of routes.values()) if (other.target?.root.id === target.root.id) other.target = undefined
    }
    const passes = request.type === "settle" || request.type === "stop one" || request.type === "status"
    if (!target.subagent || passes) return runnerOf(target.root)?.request(caller)
    fail(
      caller,
      invalid(`"${name}" is a subagent's session, which can only be read. Use its parent, "${target.root.id}".`),
    )
  }

  function drain(name: string | undefined, route: Route, missing = notOpen(name ?? "")): void {
    for (let next = route.pending[0]; next; next = route.pending[0]) {
      if (next.find) return void fork(resolve(name, route, next, next.find))
      route.pending.shift()
      deliver(name ?? "", route, next, missing)
    }
    if (name !== undefined && !route.target) routes.delete(name)
  }

  const resolve = (name: string | undefined, route: Route, next: Pending, find: Task<Found>): Effect.Effect<void> =>
    Effect.match(
      Effect.catchDefect(find, (defect) => Effect.fail(asFailure(defect))),
      {
        onFailure(cause) {
          route.pending.shift()
          fail(next, cause)
          drain(name, route, cause.with({ accepted: false }))
        },
        onSuccess({ root, request }) {
          const before = route.target
          route.pending.shift()
          route.target = { root, subagent: request.type === "show" ? request.info.id : undefined }
          routes.set(request.name, route)
          runnerOf(root)?.request({ request, response: next.response, released: next.released })
          const { target } = route
          // The name stands for nothing if the session cannot be opened after all.
          const undo = Effect.sync(() => {
            if (route.target !== target) return
            route.target = before
            if (!before && route.pending.length === 0) routes.delete(request.name)
          })
          fork(Effect.catch(Deferred.await(next.response), () => undo))
          drain(request.name, route)
        },
      },
    )

  /** Takes its place in the order at once. */
  function held<A>(name: string | undefined, about: { request: Request } | { find: Task<Found> }): Held<A> {
    const pending: Pending = { ...about, response: Deferred.makeUnsafe(), released: Deferred.makeUnsafe() }
    const route = routes.get(name ?? "") ?? { pending: [] }
    if (name !== undefined) routes.set(name, route)
    if (route.pending.push(pending) === 1) drain(name, route)
    const release = Effect.addFinalizer(() => Deferred.succeed(pending.released, undefined))
    return Effect.andThen(release, Deferred.await(pending.response)) as Held<A>
  }

  function cancel(name: string, only?: Request): void {
    const route = routes.get(name)
    for (const pending of [...(route?.pending ?? [])]) {
      if (pending.request?.type !== "prompt" || (only && pending.request !== only)) continue
      route?.pending.splice(route.pending.indexOf(pending), 1)
      Deferred.doneUnsafe(pending.response, Effect.succeed(unsent("cancelled")))
    }
    const { root, subagent } = route?.target ?? {}
    if (subagent) fork(Effect.ignore(Effect.scoped(held(name, { request: { type: "stop one", id: subagent } }))))
    else if (root) runners.get(root.id)?.cancel(only)
  }

  return {
    cancel,
    open: (name, find) => Effect.suspend(() => held(name, { find })),
    request(name, request, signal) {
      return Effect.suspend(() => {
        const response = held<Responses[typeof request.type]>(name, { request })
        if (signal?.aborted) cancel(name, request)
        else signal?.addEventListener("abort", () => cancel(name, request))
        return response
      }) as Held<never>
    },
    has(name) {
      const { target, pending = [] } = routes.get(name) ?? {}
      const last = pending.findLast(({ find, request }) => find || request.type === "close")
      return last ? last.find !== undefined : target !== undefined
    },
    names: () => [...routes.keys()],
    nameOf: (id) => [...routes].findLast(([, { target }]) => (target?.subagent ?? target?.root.id) === id)?.[0],
  }
})
