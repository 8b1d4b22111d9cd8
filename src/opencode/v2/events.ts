// opencode 2's events in our words.
import type {
  FormInfo,
  FormInfo1,
  PermissionRequest,
  SessionStructuredError,
  ToolContent,
  V2Event,
} from "@opencode/client"
import type { Block, Fields } from "../../session/model/content.ts"
import type { Ask, CallFacts, Fact, Question, Report, Step, Voice } from "../../session/model/events.ts"
import { Failure } from "../../session/model/failure.ts"
import { firstLine } from "../connection/http.ts"
import { callId } from "../mapping/ids.ts"
import { text } from "../connection/connection.ts"
import { blockOf, unframe } from "../mapping/prompt.ts"

export const partId = (voice: Voice, ordinal: number): string => `${voice} ${ordinal.toFixed()}`

/** The provider's raw body stays behind, also where the message quotes it. */
export function failureOf({ type, message, response }: SessionStructuredError): Failure {
  const clean = response?.body ? message.replace(response.body, "").replace(/[:\s]+$/, "") : message
  return new Failure({ errorName: text(type), message: firstLine(clean || type) })
}

export function reportOf(metadata: Fields | undefined): Report | undefined {
  if (metadata?.source !== "subagent" || typeof metadata.childID !== "string") return undefined
  return { child: metadata.childID, failed: metadata.state !== "completed" }
}

export function linksOf(metadata: Fields | undefined): Pick<CallFacts, "metadata" | "child" | "shell"> {
  const { sessionID, shellID } = metadata ?? {}
  const named = (id: unknown): string | undefined => (typeof id === "string" ? id : undefined)
  return { metadata, child: named(sessionID), shell: named(shellID) }
}

export function endOf(end: {
  content?: readonly ToolContent[]
  metadata?: Fields
  error?: SessionStructuredError
}): Omit<CallFacts, "id"> {
  const { content = [], metadata, error } = end
  const result = content.map((part): Block =>
    part.type === "text"
      ? { type: "text", text: text(part.text) }
      : blockOf(part.uri, part.mime, part.name ?? undefined),
  )
  const links = { ...linksOf(metadata), result }
  if (error) return { ...links, end: error.type === "aborted" ? "cancelled" : "failed", error: text(error.message) }
  const printed = result[0]?.type === "text" && result[0].text !== "(no output)" ? result[0].text : ""
  const output = { text: printed, partial: metadata?.truncated === true }
  return { ...links, end: "completed", output, background: metadata?.status === "running" || undefined }
}

export function saidOf(
  id: string,
  prompt: {
    text: string
    metadata?: Fields
    files?: readonly { data: string; mime: string; name?: string; source: { type: string; uri?: string } }[]
  },
): Fact {
  const attached = (prompt.files ?? []).map(({ data, mime, name, source }) =>
    blockOf(source.uri ?? `data:,${data}`, mime, name),
  )
  return { type: "said", id, blocks: unframe(text(prompt.text), attached, prompt.metadata) }
}

export function permissionOf({ id, sessionID, action, resources, save, metadata, source }: PermissionRequest): Ask {
  const always = save?.length ? { patterns: save, scope: "in this project" } : undefined
  const call = source && callId(source.messageID, source.id)
  return {
    type: "permission",
    id: text(id),
    session: sessionID,
    call,
    action: text(action),
    resources: resources.map(text),
    metadata,
    always,
  }
}

export function formOf({ id, sessionID, title, metadata, fields }: FormInfo | FormInfo1): Ask {
  const tool = metadata?.tool as { messageID: string; id: string } | undefined
  const questions = fields.flatMap((field): Question[] => {
    if (field.type === "external" || field.hidden) return []
    const options = ("options" in field && field.options) || []
    const custom = options.length === 0 || ("custom" in field && field.custom === true)
    return [
      {
        key: field.key,
        type: field.type,
        title: field.title ?? title,
        text: field.description ?? field.title ?? title,
        options,
        custom,
      },
    ]
  })
  return {
    type: "questions",
    id: text(id),
    session: sessionID,
    call: tool && callId(tool.messageID, tool.id),
    questions,
  }
}

/** The session whose listeners should get the event. A birth is its parent's news. */
export function sessionOf(event: V2Event): string | undefined {
  if (event.type === "session.created") return event.data.parentID
  if (event.type === "form.created") return event.data.form.sessionID
  return (event.data as { sessionID?: string } | undefined)?.sessionID
}

export function factsOf(event: V2Event): Fact[] {
  switch (event.type) {
    case "session.inbox.enqueued": {
      const { inboxID, item } = event.data
      const report = item.type === "synthetic" ? reportOf(item.payload.metadata) : undefined
      const admitted: Fact = { type: "admitted", id: text(inboxID), report }
      return item.type === "user" ? [admitted, saidOf(inboxID, item.payload)] : [admitted]
    }
    case "session.inbox.delivered":
      return [{ type: "delivered", id: text(event.data.inboxID) }]
    case "session.inbox.cancelled":
      return [{ type: "withdrawn", id: text(event.data.inboxID) }]
    case "session.execution.started":
      return [{ type: "started" }]
    case "session.execution.succeeded":
      return [{ type: "ended", outcome: { type: "succeeded" } }]
    case "session.execution.failed":
      return [{ type: "ended", outcome: { type: "failed", failure: failureOf(event.data.error) } }]
    case "session.execution.interrupted":
      return [{ type: "ended", outcome: { type: "interrupted", reason: text(event.data.reason) } }]

    case "session.retry.scheduled": {
      const { assistantMessageID, attempt, at, error } = event.data
      return [
        {
          type: "retry",
          id: `retry ${assistantMessageID} ${attempt}`,
          reason: failureOf(error).message,
          waitMs: at - event.created,
        },
      ]
    }
    case "session.compaction.started": {
      // The message that stores it is named after its input, or else after this event.
      const id = event.data.inputID ?? event.id.replace(/^evt_/, "msg_")
      return [{ type: "compaction", id, compaction: { status: "in_progress" } }]
    }
    case "session.compaction.ended":
      return [
        {
          type: "compaction",
          compaction: { status: "completed", summary: event.data.text },
          step: summarising(event.data),
        },
      ]
    case "session.compaction.failed":
      return [{ type: "compaction", id: event.data.inputID, compaction: compactionFailure(event.data.error) }]

    case "permission.asked":
      return [{ type: "asked", ask: permissionOf(event.data) }]
    case "form.created":
      return [{ type: "asked", ask: formOf(event.data.form) }]
    case "permission.replied":
      return [{ type: "answered", id: text(event.data.requestID), rejected: event.data.reply === "reject" }]
    case "form.replied":
    case "form.cancelled":
      return [{ type: "answered", id: text(event.data.id), rejected: event.type === "form.cancelled" }]

    case "session.created":
      return [{ type: "child", child: text(event.data.sessionID), title: event.data.title ?? "Subagent" }]
    case "session.renamed":
      return [{ type: "titled", title: text(event.data.title) }]
    case "session.model.selected":
    case "session.agent.selected":
      return [{ type: "selected" }]
    case "session.deleted":
      return [{ type: "deleted" }]
    default:
      return messageFactsOf(event)
  }
}

export const summarising = ({ tokens, cost }: Pick<Step, "tokens" | "cost">): Step => ({ tokens, cost, summary: true })

export const compactionFailure = (
  error: SessionStructuredError,
): { status: "cancelled" | "failed"; error: string } => ({
  status: error.type === "aborted" ? "cancelled" : "failed",
  error: failureOf(error).message,
})

function messageFactsOf(event: V2Event): Fact[] {
  const message = (): string => text((event.data as { assistantMessageID?: unknown }).assistantMessageID)
  const voice = event.type.startsWith("session.reasoning") ? "thought" : "reply"
  const call = (id: string, facts: Omit<CallFacts, "id">): Fact[] => [
    { type: "call", message: message(), call: { ...facts, id: callId(message(), text(id)) } },
  ]
  switch (event.type) {
    case "session.step.started":
      return [{ type: "message", message: message(), at: event.data.started }]
    case "session.step.ended":
    case "session.step.failed": {
      const { finish, tokens, cost } = event.data
      const failure = event.type === "session.step.failed" ? failureOf(event.data.error) : undefined
      return [{ type: "step", message: message(), step: { finish, tokens, cost, failure } }]
    }
    case "session.text.started":
    case "session.reasoning.started":
      return [{ type: "text.opened", message: message(), part: partId(voice, event.data.ordinal), voice }]
    case "session.text.delta":
    case "session.reasoning.delta":
      return [
        {
          type: "text.delta",
          message: message(),
          part: partId(voice, event.data.ordinal),
          text: text(event.data.delta),
        },
      ]
    case "session.text.ended":
    case "session.reasoning.ended":
      return [
        {
          type: "text.closed",
          message: message(),
          part: partId(voice, event.data.ordinal),
          voice,
          text: text(event.data.text),
        },
      ]
    case "session.tool.input.started":
      return call(event.data.id, { name: text(event.data.name) })
    case "session.tool.called":
      return call(event.data.id, { input: { ...event.data.input } })
    case "session.tool.progress":
      return call(event.data.id, linksOf(event.data.metadata))
    case "session.tool.success":
    case "session.tool.failed":
      return call(event.data.id, endOf(event.data))
    default:
      return []
  }
}
