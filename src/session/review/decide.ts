// What a buffer and a file on disk mean together. The editor does not say whether a buffer has unsaved text, and a
// clean one follows the disk only after a while.

export interface OnDisk {
  /** As a buffer would hold it. */
  readonly text: string
  /** It differs after any write, also one that brings the old text back. */
  readonly stamp: string
  readonly changedAt: number
}

export interface Look {
  readonly disk: OnDisk
  readonly buffer: string
  /** The disk when the buffer was last known to have all of it. */
  readonly agreed?: Pick<OnDisk, "text" | "stamp">
  readonly now: number
  /** When the agent's commands ran. */
  readonly commands: readonly { readonly from: number; readonly to?: number }[]
}

export type Meaning = "clean" | "unsaved" | "perhaps stale" | "never reloads" | "conflict" | "unclear"

/** Twice the longest that Zed was seen to take. */
export const RELOAD_MS = 1500
/** A file's time can be this far behind the clock. */
const TICK_MS = 20

export function decide({ disk, buffer, agreed, now, commands }: Look): Meaning {
  if (buffer === disk.text) return "clean"
  if (agreed?.stamp === disk.stamp) return "unsaved"
  if (now - disk.changedAt < RELOAD_MS) return "perhaps stale"
  if (buffer === agreed?.text) return "never reloads"
  const during = commands.some(({ from, to = Infinity }) => from - TICK_MS <= disk.changedAt && disk.changedAt <= to)
  return during ? "conflict" : "unclear"
}
