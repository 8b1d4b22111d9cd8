// One list of secrets for the whole process, so that every way out (errors, notices, logs, the trace) can be cleaned.
const SECRET_NAME = /key|token|secret|password|credential|authorization|cookie/i
const SECRET_SHAPE = /\b(?:sk-[\w*-]{16,}|(?:Bearer|Basic) [\w.~+/=-]{16,})|(?<=:\/\/)[^\s/@:]+:[^\s/@]+(?=@)/g
/** Shorter values are more likely words than secrets, and removing them would garble the text. */
const MIN_LENGTH = 8

const secrets = new Set<string>()

export function keepSecret(value: unknown): void {
  if (typeof value === "string" && value.length >= MIN_LENGTH) secrets.add(value)
}

/** Keeps those values of an environment, a set of headers or a provider's settings whose names look secret. */
export function keepSecretsOf(named: object | undefined): void {
  for (const [name, value] of Object.entries(named ?? {})) if (SECRET_NAME.test(name)) keepSecret(value)
}

export function redact(text: string): string {
  for (const secret of secrets) text = text.replaceAll(secret, "[redacted]")
  return text.replace(SECRET_SHAPE, "[redacted]")
}

/** Any of them may be a secret, and most are paths, which other texts need. */
const mcpSettings = new Set<string>()

export const keepMcpSetting = (value: string): void => void (value.length >= MIN_LENGTH && mcpSettings.add(value))

/** For what an MCP server has said of its failure. */
export const redactMcp = (text: string): string =>
  redact([...mcpSettings].reduce((rest, setting) => rest.replaceAll(setting, "[redacted]"), text))

/** Takes traffic as it is, and removes the secrets. `body`, `event` and `frame` are JSON text. */
export type Trace = (
  side: `${"from" | "to"} ${"editor" | "opencode"}`,
  entry: {
    url?: string
    method?: string
    path?: string
    status?: number
    error?: string
    body?: unknown
    event?: string
    frame?: string
  },
) => void
