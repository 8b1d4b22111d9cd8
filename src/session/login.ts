import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { failure, LOGIN_HINT, type Failure } from "./model/failure.ts"
import type { Backend } from "./ports/backend.ts"
import type { Visit } from "./ports/editor.ts"
import type { Credential, LoginMethod } from "./ports/logins.ts"

/** Gives the credentials that it has stored. */
export const logIn = Effect.fnUntraced(function* (
  backend: Backend,
  method: LoginMethod,
  visit: Visit,
  cwd?: string,
): Effect.fn.Return<Credential[], Failure, Scope.Scope> {
  const before = yield* backend.credentials()
  const { url, instructions, done } = yield* backend.login(method, cwd)
  if (!done)
    return yield* failure("provider.auth", `This login ends with a code, which needs a terminal. ${LOGIN_HINT}`, false)
  if (!(yield* visit(`Log in to ${method.name}. ${instructions}`.trim(), url)))
    return yield* failure("provider.auth", "The login was declined.", false)
  yield* done
  if (!method.forMcp) yield* backend.reload(cwd)
  const known = (id: string): boolean => id !== method.target && before.some((old) => old.id === id)
  return (yield* backend.credentials()).filter(({ id, target }) => target === method.target && !known(id))
}, Effect.scoped)
