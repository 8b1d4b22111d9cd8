// What only the disk can say about an ask: where its paths really lead, and whether its files can be edited safely.
import { isUtf8 } from "node:buffer"
import type { Call } from "../model/content.ts"
import type { Ask } from "../model/events.ts"
import { real, respell, within, type Spelling } from "../model/paths.ts"
import { bytesOf, digestOf, notUtf8 } from "./disk.ts"

export interface Inspection {
  /** All of its paths lie in the project or an additional directory, also when links are followed. */
  readonly inWorkspace: boolean
  /** It changes a file that can widen what the agent may do. */
  readonly sensitive: boolean
  /** Why the edit must not be made. */
  readonly refusal?: string
  /** The files that it edits, as they were when it was raised. */
  readonly digests: readonly (readonly [path: string, digest: string])[]
}

const SENSITIVE = /[\\/](\.git|\.opencode)([\\/]|$)|[\\/]opencode\.jsonc?$/i

export const needsInspection = (ask: Ask): boolean =>
  ask.type === "permission" && (ask.action === "edit" || ask.action === "external_directory")

export function inspect(ask: Ask, call: Call, folders: readonly string[], spellings: readonly Spelling[]): Inspection {
  const edits = ask.type === "permission" && ask.action === "edit"
  const reached =
    ask.type === "permission" && !edits ? ask.resources.map((path) => respell(path, spellings, "editor")) : []
  const files = new Set([
    ...(call.locations ?? []).map(({ path }) => path),
    ...(call.changes ?? []).flatMap(({ oldPath }) => oldPath ?? []),
  ])
  const [paths, roots] = [[...files, ...reached].map(real), folders.map(real)]
  const inside = paths.map((path) => roots.map((root) => within(root, path)).find((rest) => rest !== undefined))
  const read = edits ? [...files].map((path) => [path, bytesOf(path)] as const) : []
  const keepsText = (path: string): boolean =>
    !call.changes?.some(
      (change) => change.path === path && (change.written !== undefined || change.operation === "delete"),
    )
  const garbled = read.find(([path, bytes]) => bytes && keepsText(path) && !isUtf8(bytes))
  return {
    inWorkspace: paths.length > 0 && !inside.includes(undefined),
    sensitive: inside.some((rest) => SENSITIVE.test(`/${rest}`)),
    refusal: garbled && notUtf8(garbled[0]),
    digests: read.map(([path, bytes]) => [path, digestOf(bytes)]),
  }
}

/** opencode has worked the edit out before it asked, and would write that over what was saved meanwhile. */
export function changedSince({ digests }: Inspection): string | undefined {
  const changed = digests.find(([path, digest]) => digestOf(bytesOf(path)) !== digest)
  return (
    changed &&
    `${changed[0]} changed while this edit was waiting for approval, so it was not made. Read the file again, and make the edit anew.`
  )
}
