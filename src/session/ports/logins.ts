// Logging in through a browser. A key or a code never passes through us.
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Failure } from "../model/failure.ts"
import type { Task } from "./backend.ts"

export interface LoginMethod {
  /** A provider's id, or an MCP server's `login`. */
  readonly target: string
  readonly method: string
  readonly name: string
  readonly forMcp?: boolean
  /** The default answers to what the method asks first. */
  readonly inputs: Readonly<Record<string, string>>
}

export interface Attempt {
  readonly url: string
  readonly instructions: string
  /** Missing where the user would have to bring a code back. */
  readonly done?: Task
}

export interface Credential {
  readonly id: string
  readonly target: string
  readonly name: string
}

export interface Logins {
  loginMethods(cwd?: string): Task<readonly LoginMethod[]>
  /** The attempt is given up with the scope. */
  login(method: LoginMethod, cwd?: string): Effect.Effect<Attempt, Failure, Scope.Scope>
  /** Those that opencode has stored. */
  credentials(): Task<readonly Credential[]>
  logout(credential: string): Task
}
