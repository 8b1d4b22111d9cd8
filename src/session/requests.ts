// The editor's requests take effect in the order that they were sent. Only stopping does not wait.
import * as Effect from "effect/Effect"
import { activityOf } from "./activity.ts"
import { stopOne } from "./background.ts"
import { advanceClose, beforeClose } from "./closing.ts"
import { isStop } from "./commands/index.ts"
import { retitle } from "./following.ts"
import type { Failure } from "./model/failure.ts"
import { abandonOpening, open, show } from "./opening.ts"
import type { Request, RequestOf } from "./ports/requests.ts"
import { choicesOf, choose } from "./settings.ts"
import { refuse, respond, served, start, type Job, type State } from "./state.ts"
import { stopEverything } from "./turn/cancel.ts"
import { enqueue } from "./turn/queue.ts"
import { steer } from "./turn/steering.ts"

export function receive(state: State, request: Request): void {
  if (request.type === "close") beforeClose(state, request)
  if (request.type === "prompt" && isStop(request.prompt.blocks, state.settings.catalog.commands)) stopEverything(state)
  state.requests.push(request)
}

export const needsServer = (request?: Request): boolean =>
  request?.type === "open" || request?.type === "show" || request?.type === "rename"

export function advanceRequests(state: State): void {
  for (let request = state.requests[0]; request; request = state.requests[0]) {
    if (request.type === "close") advanceClose(state, request)
    else if (state.closed && request.type !== "open" && request.type !== "show") failFirst(state, state.closed)
    else if (!state.serving && (state.holdsServer || !needsServer(request))) serve(state, request)
    if (request === state.requests[0]) return
  }
}

function serve(state: State, request: Exclude<Request, { type: "close" }>): void {
  switch (request.type) {
    case "open":
      return open(state, request)
    case "show":
      return show(state, request)
    case "choose":
      return choose(state, request)
    case "rename":
      state.serving = true
      return start(state, "request", rename, request)
    case "steer":
      steer(state, request)
      break
    case "stop one":
      stopOne(state, request)
      break
    case "status":
      respond(state, request, {
        activity: activityOf(state),
        choices: choicesOf(state.settings),
        cwd: state.places.root,
      })
      break
    default:
      enqueue(state, request)
  }
  served(state)
}

export function failFirst(state: State, cause: Failure): void {
  const [request] = state.requests
  if (!request) return
  if (request.type === "open") abandonOpening(state, cause)
  refuse(state, request, cause.with({ accepted: false }))
  served(state)
}

/** There is no server to be had. */
export function failHead(state: State, cause: Failure): void {
  if (needsServer(state.requests[0]) && !state.serving) failFirst(state, cause)
}

const rename: Job<RequestOf<"rename">> = {
  run: ({ backend, ref }, { title }) => Effect.asVoid(backend.rename(ref, title)),
  done(state, _, request) {
    retitle(state, request.title)
    respond(state, request, undefined)
    served(state)
  },
  failed: failFirst,
}
