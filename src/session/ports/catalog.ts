// What a folder's sessions can choose from.
import type { Selection } from "../model/events.ts"
import type { Task } from "./backend.ts"

export interface Model {
  readonly id: string
  readonly name: string
  readonly variants: readonly string[]
  readonly context: number
  readonly images: boolean
}

export interface Agent extends Selection {
  readonly agent: string
  readonly name: string
  readonly description?: string
}

export interface Command {
  readonly name: string
  readonly description: string
  readonly hint?: string
  /** Set where a skill is attached to a prompt and not run as a command. */
  readonly skill?: string
}

export interface Catalog {
  readonly models: readonly Model[]
  /** The default one first. */
  readonly agents: readonly Agent[]
  readonly commands: readonly Command[]
  readonly defaults: Selection
  /** The MCP servers of the user's configuration. */
  readonly servers: readonly string[]
  /** What is wrong with the user's configuration, though a session can work. */
  readonly warnings: readonly string[]
}

export interface Catalogs {
  /** Without a folder, that of the server's own. `fresh` looks whether the files have changed.
   * Fails where opencode has dropped the user's rules. */
  catalog(cwd?: string, fresh?: boolean): Task<Catalog>
  /** Makes an idle server read its providers anew, as is needed after a login. */
  reload(cwd?: string): Task
}

export const providersOf = ({ models }: Pick<Catalog, "models">): string[] => [
  ...new Set(models.map(({ id }) => id.slice(0, id.indexOf("/")))),
]
