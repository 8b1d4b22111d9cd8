// Logging in and out, and telling the editor when that changes what it can use.
import { randomUUID } from "node:crypto"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { logIn } from "../session/login.ts"
import { failure, invalid, LOGIN_HINT, NO_PROVIDER, type Failure } from "../session/model/failure.ts"
import { log } from "../session/model/log.ts"
import type { Backend, Task } from "../session/ports/backend.ts"
import type { Visit } from "../session/ports/editor.ts"
import type { Sessions } from "../session/registry.ts"
import { request, type Peer } from "./channel.ts"

export const LOGIN = {
  id: "opencode-login",
  name: "Log in to a provider",
  description: "Run `opencode auth login` in a terminal",
}
export const BROWSER_LOGIN = {
  id: "opencode-browser",
  name: "Log in with a browser",
  description: "For providers that have an OAuth login",
}

/** A session, or the request that is being served. */
type ElicitationScope = { sessionId: string } | { requestId: unknown }

export const elicit = (peer: Peer, params: object): Effect.Effect<Record<string, unknown> | undefined> =>
  Effect.map(request<{ action: string; content: object }>(peer, "elicitation/create", params), (answer) =>
    answer?.action === "accept" ? { ...answer.content } : undefined,
  )

export const visitIn =
  (peer: Peer, scope: ElicitationScope): Visit =>
  (message, url) =>
    Effect.gen(function* () {
      const elicitationId = randomUUID()
      const asked = elicit(peer, { ...scope, mode: "url", elicitationId, message, url })
      if (!(yield* Effect.raceFirst(asked, Effect.as(peer.transport.nobodyAnswers, undefined)))) return false
      const complete = { method: "elicitation/complete", params: { elicitationId } }
      yield* Effect.addFinalizer(() => Effect.sync(() => peer.transport.outbox.send(complete)))
      return true
    })

const statusOf = (providers: readonly string[]): V1.AuthStatusResponse => ({
  state: providers.length > 0 ? "authenticated" : "unauthenticated",
  accounts: providers.map((label) => ({ label })),
})

export function announceProviders(peer: Peer, providers: readonly string[], changed = false): void {
  const [before, now] = [peer.providers, providers.join()]
  peer.providers = now
  if (before === undefined ? changed : before !== now)
    peer.transport.outbox.send({ method: "auth/status_update", params: statusOf(providers) })
}

const pick = (peer: Peer, requestId: unknown, message: string, property: object): Effect.Effect<unknown> => {
  const requestedSchema = { type: "object", properties: { choice: property }, required: ["choice"] }
  const asked = elicit(peer, { requestId, mode: "form", message, requestedSchema })
  return Effect.raceFirst(
    Effect.map(asked, (content) => content?.choice),
    peer.transport.nobodyAnswers,
  )
}

const inBrowser = Effect.fnUntraced(function* (
  sessions: Sessions,
  peer: Peer,
  backend: Backend,
  requestId: unknown,
): Effect.fn.Return<void, Failure> {
  const methods = peer.dialect.can.urls ? (yield* backend.loginMethods()).filter(({ forMcp }) => !forMcp) : []
  const oneOf = methods.map(({ target, method, name }) => ({ const: `${target}/${method}`, title: name }))
  const { model = "" } = (yield* backend.catalog()).defaults
  let method = methods.length === 1 ? methods[0] : methods.find(({ target }) => model.startsWith(`${target}/`))
  if (methods.length > 1 && peer.dialect.can.forms) {
    const choice = yield* pick(peer, requestId, "Where do you want to log in?", {
      type: "string",
      title: "Provider",
      oneOf,
    })
    method = methods[oneOf.findIndex((each) => each.const === choice)]
  }
  if (!method) return yield* failure("provider.auth", `No login was made. ${LOGIN_HINT}`, false)
  for (const { id } of yield* logIn(backend, method, visitIn(peer, { requestId }))) sessions.loggedIn.add(id)
})

/** The terminal login has happened by now, and is only checked. */
export const login = Effect.fnUntraced(function* (
  sessions: Sessions,
  peer: Peer,
  methodId: string,
  requestId: unknown,
): Effect.fn.Return<object, Failure> {
  if (methodId !== LOGIN.id && (methodId !== BROWSER_LOGIN.id || !peer.dialect.can.urls))
    return yield* invalid(`There is no auth method "${methodId}". Use "${LOGIN.id}".`)
  let providers = methodId === LOGIN.id ? yield* sessions.providers(true) : []
  if (providers.length === 0 && peer.dialect.can.urls) {
    yield* sessions.withBackend((backend) => inBrowser(sessions, peer, backend, requestId))
    providers = yield* sessions.providers(false)
  }
  if (providers.length === 0) return yield* NO_PROVIDER
  announceProviders(peer, providers, true)
  return {}
})

/** opencode's other clients use the same credentials, so only those go that the user picks or has made here. */
export const logout = (sessions: Sessions, peer: Peer, requestId: unknown): Task<object> =>
  sessions.withBackend(
    Effect.fnUntraced(function* (backend) {
      const stored = yield* backend.credentials()
      let chosen: unknown = stored.map(({ id }) => id).filter((id) => sessions.loggedIn.has(id))
      if (peer.dialect.can.forms && stored.some(({ id }) => !sessions.loggedIn.has(id))) {
        const items = { anyOf: stored.map(({ id, name }) => ({ const: id, title: name })) }
        const property = { type: "array", title: "Logins", items, default: chosen }
        chosen = yield* pick(peer, requestId, "Which logins should opencode forget?", property)
      }
      const leaving = stored.filter(({ id }) => [chosen].flat().includes(id))
      for (const { id } of leaving) yield* backend.logout(id)
      if (leaving.length < stored.length) log("Some logins stay. Remove them with `opencode auth logout`.")
      if (leaving.length > 0) announceProviders(peer, yield* sessions.providers(true), true)
      return {}
    }),
  )

export const status = (sessions: Sessions, peer: Peer): Task<V1.AuthStatusResponse> =>
  Effect.map(sessions.providers(false), (providers) => ((peer.providers = providers.join()), statusOf(providers)))
