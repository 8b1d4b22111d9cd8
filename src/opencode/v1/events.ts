// opencode 1's events in our words. It has no inbox and no terminal event, so both are inferred.
import type {
  AssistantMessage,
  Event as Raw,
  Part,
  PermissionRequest,
  QuestionRequest,
  SessionStatus,
  ToolPart,
} from "@opencode-ai/sdk/v2/types"
import type { Block } from "../../session/model/content.ts"
import type { Ask, CallFacts, Fact, Outcome } from "../../session/model/events.ts"
import type { Failure } from "../../session/model/failure.ts"
import { firstLine } from "../connection/refusal.ts"
import { readable, turnFailure } from "../mapping/errors.ts"
import { callId } from "../mapping/ids.ts"
import { list, object, shallow, text } from "../connection/shape.ts"
import { blockOf, unframe } from "../mapping/prompt.ts"
import { lastSelection, titleOf } from "./info.ts"

type RawError = NonNullable<AssistantMessage["error"]>

const ERROR_NAMES: Readonly<Record<string, string>> = {
  ProviderAuthError: "provider.auth",
  ContentFilterError: "provider.content-filter",
  MessageOutputLengthError: "output-limit",
  MessageAbortedError: "aborted",
  ContextOverflowError: "provider.context-overflow",
  APIError: "provider.error",
}
const STATUS_NAMES: Readonly<Record<number, string>> = {
  401: "provider.auth",
  402: "provider.quota",
  403: "provider.auth",
  429: "provider.rate-limit",
}

export function failureOf({ name, data }: RawError): Failure {
  const {
    message = name,
    statusCode,
    responseBody = "",
  } = object(data) as { message?: string; statusCode?: number; responseBody?: string }
  const usedUp = /insufficient_quota|exceeded your current quota|credit balance|UsageLimitError/i.test(
    message + responseBody,
  )
  const type = usedUp ? "provider.quota" : (STATUS_NAMES[statusCode ?? 0] ?? ERROR_NAMES[name] ?? "unknown")
  return turnFailure(type, message, statusCode, responseBody)
}

/** How the execution ended, if this is its last message. A step that called tools ends one only by a reject. */
export function outcomeOf({ time, error, finish }: AssistantMessage, rejected: boolean): Outcome | undefined {
  if (time.completed === undefined) return undefined
  // An abort during a retry's wait leaves neither an error nor a finish.
  if (error?.name === "MessageAbortedError" || (!error && !finish)) return { type: "interrupted", reason: "user" }
  if (error) return { type: "failed", failure: failureOf(error) }
  return finish !== "tool-calls" || rejected ? { type: "succeeded" } : undefined
}

/** A step answers its parent and the prompts that waited before that one, which are taken off the list. */
export function deliveriesTo({ parentID }: AssistantMessage, waiting: string[]): Fact[] {
  const taken = new Set([...waiting.splice(0, waiting.indexOf(parentID) + 1), text(parentID)])
  return [...taken].map((id) => ({ type: "delivered", id }))
}

export function headOf({ id, time, summary }: AssistantMessage): Fact[] {
  const head: Fact = { type: "message", message: text(id), at: object(time).created }
  return summary ? [head, { type: "compaction", id, compaction: { status: "in_progress" } }] : [head]
}

export function tailOf({ id, time, summary, finish, tokens, cost, error }: AssistantMessage): Fact[] {
  if (time.completed === undefined) return []
  const failure = error && failureOf(error)
  const step: Fact = { type: "step", message: id, step: { finish, tokens, cost, failure, summary } }
  const status =
    !error && finish ? "completed" : !error || error.name === "MessageAbortedError" ? "cancelled" : "failed"
  return summary ? [step, { type: "compaction", id, compaction: { status, error: failure?.message } }] : [step]
}

/** Only the status tells of a retry; no message stores it. */
export function retryFacts(session: string, status: SessionStatus): Fact[] {
  if (status.type !== "retry") return []
  const { message, next } = status
  return [{ type: "retry", id: `retry ${session} ${next}`, reason: readable(message), waitMs: next - Date.now() }]
}

/** While a command runs, only its last 30,000 characters are told. Its result has more, or names a file that has all. */
function outputOf(state: Exclude<ToolPart["state"], { status: "pending" }>): CallFacts["output"] {
  const { output, truncated, outputPath } = state.metadata ?? {}
  if (typeof output !== "string") return undefined
  if (!output.startsWith("...\n\n")) return { text: output === "(no output)" ? "" : output, partial: false }
  if (state.status === "completed" && truncated === false)
    return { text: state.output.replace(/\n\n<shell_metadata>[^<]*<\/shell_metadata>$/, ""), partial: false }
  return { text: output.slice(5), partial: true, file: typeof outputPath === "string" ? outputPath : undefined }
}

function callOf({ messageID, callID, tool, state: told }: ToolPart): CallFacts {
  const state = object(told)
  const base = { id: callId(messageID, text(callID)), name: text(tool) }
  if (state.status === "pending") return base
  const [input, metadata] = [shallow(state.input), shallow(state.metadata)]
  const output = outputOf(state)
  const running = {
    ...base,
    input,
    metadata,
    output,
    child: typeof metadata?.sessionId === "string" ? metadata.sessionId : undefined,
  }
  if (state.status === "running") return running
  if (state.status === "error")
    return {
      ...running,
      end: /aborted|cancelled/i.test(state.error) ? "cancelled" : "failed",
      error: text(state.error),
      rejected: /rejected/.test(state.error),
    }
  const files = (state.attachments ?? []).map(({ url, mime, filename }) => blockOf(url, mime, filename))
  return {
    ...running,
    end: "completed",
    endedAt: state.time?.end,
    result: [{ type: "text", text: text(state.output) }, ...files],
  }
}

/** A part of an assistant's message. */
export function partFacts(part: Part, stored = false): Fact[] {
  const message = text(part.messageID)
  if (part.type === "tool") return [{ type: "call", message, call: callOf(part) }]
  if ((part.type !== "text" && part.type !== "reasoning") || !part.time) return []
  const voice = part.type === "text" ? "reply" : "thought"
  if (part.time.end === undefined) return [{ type: "text.opened", message, part: text(part.id), voice, stored }]
  return [{ type: "text.closed", message, part: text(part.id), voice, text: text(part.text) }]
}

/** The parts of a user's message. Synthetic ones are opencode's words or ours. */
export function saidFacts(id: string, parts: readonly Part[]): Fact[] {
  const words = parts.filter((part) => part.type === "text").filter(({ synthetic }) => !synthetic)
  const attached = parts.flatMap((part): Block[] =>
    part.type === "file" ? [blockOf(part.url, part.mime, part.filename)] : [],
  )
  const blocks = unframe(words.map((part) => part.text).join("\n"), attached, words[0]?.metadata)
  return blocks.length > 0 ? [{ type: "said", id, blocks }] : []
}

export function permissionOf(
  { id, sessionID, permission, patterns, metadata, always, tool }: PermissionRequest,
  until = "opencode restarts",
): Ask {
  return {
    type: "permission",
    id: text(id),
    session: sessionID,
    call: tool && callId(tool.messageID, tool.callID),
    action: text(permission),
    resources: list(patterns).map(text),
    metadata,
    always: list(always).length > 0 ? { patterns: always, scope: `in this folder until ${until}` } : undefined,
  }
}

export function questionsOf({ id, sessionID, questions, tool }: QuestionRequest): Ask {
  return {
    type: "questions",
    id: text(id),
    session: sessionID,
    call: tool && callId(tool.messageID, tool.callID),
    questions: list(questions).map(({ header, question, options, multiple, custom = true }, index) => ({
      key: `q${index}`,
      title: header,
      text: question,
      type: multiple ? "multiselect" : "string",
      options: list(options).map(({ label, description }) => ({ value: label, label, description })),
      custom,
    })),
  }
}

/** The session whose listeners should get the event. A birth is its parent's news. */
export function sessionOf(event: Raw): string | undefined {
  if (event.type === "session.created") return object(object(event.properties).info).parentID
  return (event.properties as { sessionID?: string } | undefined)?.sessionID
}

/** Follows one session's events. */
export class Translator {
  private readonly until?: string
  busy = false
  private rejected = false
  private last?: AssistantMessage
  /** Prompts that no step has answered yet, oldest first. */
  private waiting: string[] = []

  /** `until` says how long an "always" lasts. */
  constructor(until?: string) {
    this.until = until
  }

  factsOf(event: Raw): Fact[] {
    switch (event.type) {
      case "message.updated": {
        const info = object(event.properties.info)
        if (info.role === "assistant") return this.assistant(info)
        // It comes again once it is being answered.
        if (info.summary || info.id === this.last?.parentID || this.waiting.includes(info.id)) return []
        this.waiting.push(text(info.id))
        return [{ type: "admitted", id: info.id }]
      }
      case "message.removed":
        this.waiting = this.waiting.filter((id) => id !== event.properties.messageID)
        return [{ type: "withdrawn", id: text(event.properties.messageID) }]
      case "message.part.updated": {
        const { part } = event.properties
        if (!this.waiting.includes(object(part).messageID)) return partFacts(part)
        if (part.type !== "text") return []
        const unread = part.synthetic && part.text.startsWith("Read tool failed")
        return unread
          ? [{ type: "warning", id: part.id, text: firstLine(part.text) }]
          : saidFacts(part.messageID, [part])
      }
      case "message.part.delta": {
        const { messageID, partID, delta } = event.properties
        return [{ type: "text.delta", message: text(messageID), part: text(partID), text: text(delta) }]
      }
      case "session.status": {
        const { sessionID, status } = event.properties
        if (object(status).type === "idle") return this.idle()
        const started: Fact[] = this.busy ? [] : [{ type: "started" }]
        this.busy = true
        return [...started, ...retryFacts(sessionID, status)]
      }
      case "session.error": {
        const { error } = event.properties
        return error && error.name !== "MessageAbortedError"
          ? [{ type: "trouble", text: failureOf(error).message }]
          : []
      }

      case "permission.asked":
        return [{ type: "asked", ask: permissionOf(event.properties, this.until) }]
      case "question.asked":
        return [{ type: "asked", ask: questionsOf(event.properties) }]
      case "permission.replied":
      case "question.replied":
      case "question.rejected": {
        const rejected =
          event.type === "permission.replied" ? event.properties.reply === "reject" : event.type === "question.rejected"
        this.rejected ||= rejected
        return [{ type: "answered", id: text(event.properties.requestID), rejected }]
      }

      case "session.created":
        return [{ type: "child", child: text(event.properties.info.id), title: event.properties.info.title }]
      case "session.updated": {
        const { info } = event.properties
        const title = titleOf(info)
        const selection = lastSelection(info)
        const selected: Fact[] = selection ? [{ type: "selected", selection }] : []
        return title === undefined ? selected : [{ type: "titled", title }, ...selected]
      }
      case "session.deleted":
        return [{ type: "deleted" }]
      default:
        return []
    }
  }

  private assistant(info: AssistantMessage): Fact[] {
    const known = info.id === this.last?.id
    // After a gap, the next busy status is no start.
    if (!known) [this.rejected, this.busy] = [false, true]
    this.last = info
    if (known) return tailOf(info)
    return [...deliveriesTo(info, this.waiting), ...headOf(info), ...tailOf(info)]
  }

  /** Idle also comes before an aborted or failed message is complete, and then once more. */
  private idle(): Fact[] {
    this.busy = false
    const outcome = this.last && outcomeOf(this.last, this.rejected)
    if (!outcome) return []
    this.last = undefined
    return [{ type: "ended", outcome }]
  }
}
