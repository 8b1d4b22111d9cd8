// The editor does not say when the user rejects an edit. The file shows it.
import { hunksBetween, sideOf } from "../transcript/hunks.ts"

export interface Edit {
  readonly before: string
  readonly after: string
}

/** A save may strip spaces, and a Reject does not bring them back. */
const bare = (text: string): string => text.replace(/(?<![ \t])[ \t]+$/gm, "")

export const editsBetween = (from: string, to: string): Edit[] =>
  hunksBetween(bare(from), bare(to)).map((hunk) => ({ before: sideOf(hunk, "old"), after: sideOf(hunk, "new") }))

export const standsIn = (text: string, edits: readonly Edit[]): Edit[] =>
  ((plain) => edits.filter(({ after }) => plain.includes(after)))(bare(text))

/** What to tell the model, if any of these edits has been taken back. */
export function rejectionIn(path: string, text: string, edits: readonly Edit[]): string | undefined {
  const plain = bare(text)
  const gone = edits.filter(
    ({ before, after }) => plain.includes(before) && (!plain.includes(after) || before.includes(after)),
  )
  if (gone.length === 0) return undefined
  const which = gone.length === edits.length ? "your edits" : "some of your edits"
  return `The user has rejected ${which} to ${path}. Do not make them again unless asked, and read the file before you edit it.`
}
