// opencode 2's stored messages and inbox, told as the events that made them.
import type {
  SessionInboxInfo,
  SessionMessageAssistant,
  SessionMessageIdle,
  SessionMessageInfo,
} from "@opencode/client"
import type { Fact, Outcome } from "../../session/model/events.ts"
import { callId } from "../mapping/ids.ts"
import { text } from "../connection/connection.ts"
import { compactionFailure, endOf, failureOf, linksOf, partId, reportOf, saidOf, summarising } from "./events.ts"

/** `startedAt` is when the latest execution began. The starts of earlier ones are not stored. */
export function recordOf(
  messages: readonly SessionMessageInfo[],
  inbox: readonly SessionInboxInfo[],
  startedAt?: number,
): Fact[] {
  const timed = inbox.map((item): { at: number; fact: Fact } => {
    const report = item.type === "synthetic" ? reportOf(item.payload.metadata) : undefined
    return { at: item.time.created, fact: { type: "admitted", id: item.id, report } }
  })
  if (startedAt !== undefined) timed.push({ at: startedAt, fact: { type: "started" } })
  timed.sort((a, b) => a.at - b.at)

  const facts: Fact[] = []
  let cutOff = false
  for (const message of messages) {
    // An execution may end in the very millisecond in which the next begins.
    const reached = message.type === "idle" && isUnderWay(facts) ? message.time.created - 1 : message.time.created
    while (timed[0] && timed[0].at <= reached) facts.push(...timed.splice(0, 1).map(({ fact }) => fact))
    // Only a new execution can follow a step that never finished.
    if (cutOff && message.type === "user") facts.push({ type: "started" })
    if (message.type === "assistant" || message.type === "user" || message.type === "idle")
      cutOff = message.type === "assistant" && message.time.completed === undefined
    facts.push(...factsOf(message))
  }
  return facts.concat(timed.map(({ fact }) => fact))
}

const isUnderWay = (facts: readonly Fact[]): boolean => facts.length > 0 && facts.at(-1)?.type !== "ended"

function factsOf(message: SessionMessageInfo): Fact[] {
  const id = text(message.id)
  switch (message.type) {
    case "user":
      return [{ type: "delivered", id }, saidOf(id, message)]
    case "synthetic":
      return [{ type: "delivered", id, report: reportOf(message.metadata) }]
    case "assistant":
      return stepOf(message)
    case "idle":
      return [{ type: "ended", outcome: outcomeOf(message) }]
    case "compaction": {
      const delivered: Fact = { type: "delivered", id }
      if (message.status === "running")
        return [delivered, { type: "compaction", id, compaction: { status: "in_progress" } }]
      const compaction =
        message.status === "failed"
          ? compactionFailure(message.error)
          : { status: message.status, summary: message.summary }
      const step = message.status === "completed" ? summarising(message) : undefined
      return [delivered, { type: "compaction", id, compaction, step }]
    }
    default:
      return []
  }
}

function outcomeOf({
  outcome,
  error = { type: "unknown", message: "opencode gave no reason." },
}: SessionMessageIdle): Outcome {
  if (outcome === "succeeded") return { type: "succeeded" }
  if (outcome === "interrupted") return { type: "interrupted", reason: "user" }
  return { type: "failed", failure: failureOf(error) }
}

function stepOf({ id: message, time, content, finish, tokens, cost, error, retry }: SessionMessageAssistant): Fact[] {
  const facts: Fact[] = [{ type: "message", message, at: time.created }]
  const ordinals = { reply: 0, thought: 0 }
  for (const part of content) {
    if (part.type === "tool") {
      const { state, name } = part
      const input = state.status === "streaming" ? undefined : state.input
      const rest =
        state.status === "streaming" ? {} : state.status === "running" ? linksOf(state.metadata) : endOf(state)
      facts.push({ type: "call", message, call: { ...rest, id: callId(message, part.id), name, input } })
    } else if (part.type === "text" || part.type === "reasoning") {
      const voice = part.type === "text" ? "reply" : "thought"
      const id = partId(voice, ordinals[voice]++)
      // A part is stored empty until it ends.
      if (part.text) facts.push({ type: "text.closed", message, part: id, voice, text: text(part.text) })
      else if (!time.streamed && !time.completed)
        facts.push({ type: "text.opened", message, part: id, voice, stored: true })
    }
  }
  if (time.completed !== undefined)
    facts.push({ type: "step", message, step: { finish, tokens, cost, failure: error && failureOf(error) } })
  else if (retry)
    facts.push({
      type: "retry",
      id: `retry ${message} ${retry.attempt}`,
      reason: failureOf(retry.error).message,
      waitMs: retry.at - Date.now(),
    })
  return facts
}
