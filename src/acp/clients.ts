// What particular editors are known to do, which they do not advertise.
export interface Habits {
  /** The most that a frame may take, wherever it can be split or shortened. */
  readonly frameBytes: number
  readonly dropsEarlyCommands: boolean
  /** It cancels the turn after any option of a reject kind. */
  readonly cancelsOnReject: boolean
  /** It shows each option's kind, and not its name. */
  readonly hidesOptionNames: boolean
  /** It reads its buffer, and applies a write as a change to that. Others would destroy unsaved text. */
  readonly mergesWrites: boolean
}

/** Below the 64 KiB at which Python's streams give up on a line. */
export const SMALL_FRAME = 64_000
/** Far below the 32 MiB at which the TypeScript SDK does. */
const LARGE_FRAME = 20 * 1024 * 1024
const READS_LONG_LINES = /^(zed|acpx|agent-shell|codecompanion|jetbrains|intellij)/i

export const habitsOf = (name = "", frameBytes?: number): Habits => ({
  frameBytes: frameBytes ?? (READS_LONG_LINES.test(name) ? LARGE_FRAME : SMALL_FRAME),
  // Zed does, and others may.
  dropsEarlyCommands: name !== "acpx",
  cancelsOnReject: name === "agent-shell",
  hidesOptionNames: /^codecompanion/i.test(name),
  mergesWrites: name === "zed",
})
