import { createHash, randomBytes } from "node:crypto"

const OURS = "acp"
let counter = 0

/** opencode sorts ids by their first 48 bits: milliseconds and a counter. */
function stamp(descending: boolean): string {
  const time = BigInt(Date.now()) * 4096n + BigInt(counter++ % 4096)
  return BigInt.asUintN(48, descending ? ~time : time)
    .toString(16)
    .padStart(12, "0")
}

const entropy = (): string => randomBytes(6).toString("hex").slice(1) + OURS

export const sessionId = (): string => `ses_${stamp(true)}${entropy()}`

export const digest = (text: string): string => createHash("sha256").update(text).digest("hex")

export const inputId = (key?: string): string =>
  `msg_${key === undefined ? stamp(false) + entropy() : digest(key).slice(0, 23) + OURS}`

export const isOurs = (id: string): boolean => /^msg_[\da-f]{23}acp$/.test(id)

/** Providers reuse call ids from one message to the next. */
export const callId = (message: string, call: string): string => `${message}:${call}`

/** The key under which our notes stand in opencode's metadata. */
export const METADATA_KEY = "acp-opencode"
