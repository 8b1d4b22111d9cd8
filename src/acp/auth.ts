// Logging in and out.
import * as Effect from "effect/Effect"
import { invalid, NO_PROVIDER } from "../session/model/failure.ts"
import type { Methods } from "./methods.ts"

export const LOGIN = {
  id: "opencode-login",
  name: "Log in to a provider",
  description: "Run `opencode auth login` in a terminal",
}

export function authHandlers(methods: Methods) {
  const { sessions } = methods
  return {
    /** The login itself happens in a terminal; this checks that it has worked. */
    login: methods.serve(({ methodId }: { methodId: string }) => {
      if (methodId !== LOGIN.id) return invalid(`There is no auth method "${methodId}". Use "${LOGIN.id}".`)
      return Effect.flatMap(sessions.providers(true), (providers) =>
        providers.length > 0 ? Effect.succeed({}) : NO_PROVIDER,
      )
    }),
    status: methods.serve(() =>
      Effect.map(sessions.providers(false), (providers) => ({
        state: providers.length > 0 ? "authenticated" : "unauthenticated",
        accounts: providers.map((label) => ({ label })),
      })),
    ),
  }
}
