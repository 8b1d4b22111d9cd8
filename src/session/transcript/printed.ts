// What a snapshot of a command's output adds to that already sent. A long one holds only the end, and no offset.
import type { CallFacts } from "../model/events.ts"

export interface Printed {
  readonly characters: number
  readonly bytes: number
  readonly tail: string
  /** Nothing has been skipped, so the counts are places in the whole output. */
  readonly exact: boolean
}

export type Snapshot = NonNullable<CallFacts["output"]>

const TAIL = 1024

export const NOTHING_PRINTED: Printed = { characters: 0, bytes: 0, tail: "", exact: true }

export const skipped = (file?: string): string => `\n[… output skipped${file ? `; all of it is in ${file}` : ""} …]\n`

export const printed = (before: Printed, text: string): Printed => ({
  characters: before.characters + text.length,
  bytes: before.bytes + Buffer.byteLength(text),
  tail: (before.tail + text.slice(-TAIL)).slice(-TAIL),
  exact: before.exact,
})

/** The new text, and whether the counts are still exact after it. Undefined where the place cannot be told. */
export function unseen(
  { characters, tail, exact }: Printed,
  { text, partial }: Snapshot,
): [string, boolean] | undefined {
  if (!partial && exact) return [text.slice(characters), true]
  const first = tail.length === TAIL ? text.indexOf(tail) : -1
  // Repeated lines fit in many places.
  return first >= 0 && first === text.lastIndexOf(tail) ? [text.slice(first + TAIL), exact] : undefined
}
