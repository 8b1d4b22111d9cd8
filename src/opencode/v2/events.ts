// opencode 2's events in our words.
import type { PermissionRequest, SessionStructuredError, ToolContent, V2Event } from "@opencode/client"
import type { Block, Fields } from "../../session/model/content.ts"
import type { Ask, CallFacts, Fact, Report, Step, Voice } from "../../session/model/events.ts"
import type { Failure } from "../../session/model/failure.ts"
import { list, object, shallow, text } from "../connection/shape.ts"
import { readable, turnFailure } from "../mapping/errors.ts"
import { callId } from "../mapping/ids.ts"
import { blockOf, unframe } from "../mapping/prompt.ts"
import { formOf } from "./forms.ts"

export const partId = (voice: Voice, ordinal: number): string => `${voice} ${Number(ordinal)}`

export function failureOf(error: SessionStructuredError): Failure {
  const { type, message, status, response } = object(error)
  return turnFailure(text(type), text(message), status, response?.body)
}

export function reportOf({
  metadata = {},
  description,
}: {
  metadata?: Fields
  description?: string
}): Report | undefined {
  const { source: kind, childID, shellID, state, exit } = metadata
  const source = kind === "subagent" ? childID : shellID
  // A subagent can also send word while it is running.
  if ((kind !== "subagent" && kind !== "shell") || typeof source !== "string" || state === "running") return undefined
  const status = state === "completed" || state === "cancelled" ? state : "failed"
  return { kind, source, status, about: description, exit: typeof exit === "number" ? exit : undefined }
}

export function linksOf(metadata: Fields | undefined): Pick<CallFacts, "metadata" | "child" | "shell"> {
  const { sessionID, shellID } = metadata ?? {}
  const named = (id: unknown): string | undefined => (typeof id === "string" ? id : undefined)
  return { metadata: shallow(metadata), child: named(sessionID), shell: named(shellID) }
}

export function endOf(end: {
  content?: readonly ToolContent[]
  metadata?: Fields
  error?: SessionStructuredError
}): Omit<CallFacts, "id"> {
  const { content = [], metadata, error } = end
  const result = list(content).map((part): Block =>
    part.type === "text"
      ? { type: "text", text: text(part.text) }
      : blockOf(part.uri, part.mime, part.name ?? undefined),
  )
  const links = { ...linksOf(metadata), result }
  if (error)
    return {
      ...links,
      end: error.type === "aborted" ? "cancelled" : "failed",
      error: text(error.message),
      rejected: error.type === "permission.rejected",
    }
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
): Fact & { type: "said" } {
  const attached = list(object(prompt).files ?? []).map(({ data, mime, name, source }) =>
    blockOf(object(source).uri ?? `data:,${data}`, mime, name),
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
    resources: list(resources).map(text),
    metadata,
    always,
  }
}

/** The session whose listeners should get the event. A birth is its parent's news. */
export function sessionOf(event: V2Event): string | undefined {
  if (event.type === "session.created") return object(event.data).parentID
  if (event.type === "form.created") return object(object(event.data).form).sessionID
  return (event.data as { sessionID?: string } | undefined)?.sessionID
}

export function factsOf(event: V2Event): Fact[] {
  switch (event.type) {
    case "session.inbox.enqueued": {
      const { inboxID } = event.data
      const item = object(event.data.item)
      const report = item.type === "synthetic" ? reportOf(object(item.payload)) : undefined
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
          reason: readable(failureOf(error).message),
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
    case "session.moved":
      return [{ type: "moved", cwd: text(object(event.data.location).directory) }]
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
      return call(event.data.id, { input: shallow({ ...event.data.input }) })
    case "session.tool.progress":
      return call(event.data.id, linksOf(event.data.metadata))
    case "session.tool.success":
    case "session.tool.failed":
      return call(event.data.id, { ...endOf(event.data), endedAt: event.created })
    default:
      return []
  }
}
