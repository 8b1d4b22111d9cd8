// opencode 2's forms as asks. An MCP server's form belongs to no session, so it is put to the one whose call waits.
import type { FormInfo, FormInfo1 } from "@opencode/client"
import type { Ask, CallFacts, Event, Link, Question } from "../../session/model/events.ts"
import { list, object, text } from "../connection/shape.ts"
import { callId } from "../mapping/ids.ts"
import { safe, withoutTags } from "../mapping/mcp-names.ts"

export type Form = FormInfo | FormInfo1

export const NO_SESSION = "global"

const KEYWORDS = [
  "default",
  "format",
  "pattern",
  "minLength",
  "maxLength",
  "minimum",
  "maximum",
  "minItems",
  "maxItems",
]

export function formOf(form: Form): Ask {
  const { id, sessionID, title, metadata, fields } = object(form)
  const tool = metadata?.tool as { messageID: string; id: string } | undefined
  const links = list(fields).flatMap((field): Link[] =>
    field.type === "external" ? [{ key: field.key, url: field.url, text: field.description ?? field.title ?? "" }] : [],
  )
  const questions = fields.flatMap((field): Question[] => {
    if (field.type === "external" || field.hidden) return []
    const options = ("options" in field && field.options) || []
    const custom = options.length === 0 || ("custom" in field && field.custom === true)
    const limits = Object.entries(field).filter(
      ([key, value]) => KEYWORDS.includes(key) && !/^(-?Infinity|NaN)$/.test(String(value)),
    )
    const { key, type, required, when } = field
    const labels = { title: field.title ?? title, text: field.description ?? field.title ?? title }
    return [{ key, type, ...labels, options, custom, required, when, constraints: Object.fromEntries(limits) }]
  })
  const server = serverOf(form)
  const message =
    server === undefined
      ? undefined
      : `The MCP server "${withoutTags(server)}" asks: ${String(metadata?.message ?? title)}`
  return {
    type: "questions",
    id: text(id),
    session: sessionID,
    call: tool && callId(tool.messageID, tool.id),
    questions,
    links,
    message,
  }
}

const serverOf = ({ metadata }: Form): string | undefined =>
  typeof metadata?.server === "string" ? metadata.server : undefined

/** The open calls of the sessions that we follow, and the forms that have been given to them. */
export class Callers {
  private readonly calls = new Map<string, CallFacts & { session: string }>()
  private readonly forms = new Map<string, { readonly session: string; readonly call: string }>()

  note(event: Event): void {
    if (event.type === "answered") this.forms.delete(event.id)
    if (event.type === "ended")
      for (const [id, { session }] of this.calls) if (session === event.session) this.calls.delete(id)
    if (event.type !== "call") return
    const { id, end, name, input, metadata } = event.call
    const known = this.calls.get(id)
    if (end) this.calls.delete(id)
    else
      this.calls.set(id, {
        id,
        session: event.session,
        name: name ?? known?.name,
        input: input ?? known?.input,
        metadata: metadata ?? known?.metadata,
      })
  }

  sessionOf(form: string): string | undefined {
    return this.forms.get(form)?.session
  }

  /** The form as an ask, or else the sessions that it may be from. */
  place(form: Form): Ask | string[] {
    const server = safe(serverOf(form) ?? "")
    const taken = [...this.forms.values()].map(({ call }) => call)
    const using = [...this.calls.values()].filter((call) => uses(call, server))
    const free = using.filter(({ id }) => !taken.includes(id))
    const candidates = free.length > 0 ? free : using
    const sessions = [...new Set(candidates.map(({ session }) => session))]
    const [only] = candidates
    const owner =
      this.forms.get(form.id) ?? (only && sessions.length === 1 ? { session: only.session, call: only.id } : undefined)
    if (!owner) return sessions
    this.forms.set(form.id, owner)
    return { ...formOf(form), ...owner }
  }
}

/** Directly, or from a script. A stored script does not say which of its tools is running. */
function uses({ name = "", input, metadata }: CallFacts, server: string): boolean {
  if (name !== "execute") return name.startsWith(`${server}_`)
  if (!Array.isArray(metadata?.toolCalls)) return String(input?.code).includes(server)
  return (metadata.toolCalls as { tool?: string; status?: string }[]).some(
    ({ tool = "", status }) => status === "running" && safe(tool).startsWith(`${server}_`),
  )
}
