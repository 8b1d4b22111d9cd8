import { fchmodSync, fstatSync, openSync, writeSync } from "node:fs"
import { redact, type Trace } from "../session/model/secrets.ts"

/** These hold providers' keys and whole configurations, under names that we cannot know. */
const PRIVATE_ROUTE = /^\/(api\/)?(experimental\/)?(model|agent|config|provider|mcp)\b/
const PRIVATE_FIELD =
  /^(mcpServers|response|responseBody|responseHeaders|headers|env|environment)$|password|secret|api_?key|authorization/i

function parsed(json: unknown): unknown {
  try {
    return JSON.parse(json as string)
  } catch {
    return json
  }
}

/** A prompt's attachments and a terminal's output travel as base64, where a secret would not be recognised. */
const BASE64 = /(?<=;base64,)[\w+/=-]+/g
const ENCODED_FIELD = /^(data|blob)$/
const leftOut = (encoded: string): string => `[${encoded.length} characters of base64]`

function cleanText(key: string, text: string): string {
  return ENCODED_FIELD.test(key) && isBase64(text) ? leftOut(text) : redact(text.replace(BASE64, leftOut))
}

const isBase64 = (text: string): boolean => text.length >= 8 && !/[^\w+/=\r\n-]/.test(text)

const clean = (key: string, value: unknown): unknown =>
  PRIVATE_FIELD.test(key) ? "[redacted]" : typeof value === "string" ? cleanText(key, value) : value

export function openTrace(path: string): Trace {
  const file = openSync(path, "a", 0o600)
  if (fstatSync(file).isFile()) fchmodSync(file, 0o600)
  return (side, { body, event, frame, ...entry }) => {
    const shown = body && PRIVATE_ROUTE.test(entry.path ?? "") ? "[redacted]" : parsed(body) || undefined
    const line = {
      time: new Date().toISOString(),
      side,
      ...entry,
      body: shown,
      event: parsed(event),
      frame: parsed(frame),
    }
    try {
      writeSync(file, `${JSON.stringify(line, clean)}\n`)
    } catch {
      // A full disk must not take the session down with the trace.
    }
  }
}
