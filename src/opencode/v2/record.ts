// opencode 2's stored messages and inbox, told as the events that made them.
import type {
  SessionInboxInfo,
  SessionMessageAssistant,
  SessionMessageIdle,
  SessionMessageInfo,
} from "@opencode/client"
import type { Fields } from "../../session/model/content.ts"
import type { Fact, Outcome } from "../../session/model/events.ts"
import { callId } from "../mapping/ids.ts"
import { list, object, shallow, text } from "../connection/shape.ts"
import { readable } from "../mapping/errors.ts"
import { compactionFailure, endOf, failureOf, linksOf, partId, reportOf, saidOf, summarising } from "./events.ts"

/** `startedAt` is when the latest execution began. The starts of earlier ones are not stored. */
export function recordOf(
  messages: readonly SessionMessageInfo[],
  inbox: readonly SessionInboxInfo[],
  startedAt?: number,
): Fact[] {
  const timed = inbox.flatMap((item): { at: number; fact: Fact }[] => {
    const report = item.type === "synthetic" ? reportOf(object(item.payload)) : undefined
    const facts: Fact[] = [
      { type: "admitted", id: item.id, report },
      ...(item.type === "user" ? [{ ...saidOf(item.id, item.payload), inInbox: true }] : []),
    ]
    return facts.map((fact) => ({ at: object(item.time).created, fact }))
  })
  const resumed = messages.findLast((message) => message.type === "user" || isRestart(message))?.type === "synthetic"
  if (startedAt !== undefined && !resumed) timed.push({ at: startedAt, fact: { type: "started" } })
  timed.sort((a, b) => a.at - b.at)

  const origin = messages.find((message) => message.type === "location-switched")?.previous?.location.directory
  const facts: Fact[] = origin === undefined ? [] : [{ type: "moved", cwd: origin }]
  let [cutOff, restarted] = [false, false]
  for (const message of messages) {
    // An execution that did nothing, as a move starts one or the service does, is not the end of the one before.
    const stray =
      message.type === "idle" &&
      (restarted ? message.outcome === "interrupted" : cutOff && message.outcome === "succeeded")
    if (
      isRestart(message) ||
      message.type === "idle" ||
      message.type === "user" ||
      (message.type === "assistant" && message.finish && !message.error)
    )
      restarted = isRestart(message)
    if (stray || isRestart(message)) continue
    // An execution may end in the very millisecond in which the next begins.
    const reached =
      message.type === "idle" && isUnderWay(facts) ? object(message.time).created - 1 : message.time.created
    while (timed[0] && timed[0].at <= reached) facts.push(...timed.splice(0, 1).map(({ fact }) => fact))
    // Only a new execution can follow a step that never finished.
    if (cutOff && message.type === "user") facts.push({ type: "started" })
    if (message.type === "assistant" || message.type === "user" || message.type === "idle")
      cutOff = message.type === "assistant" && message.time.completed === undefined
    facts.push(...factsOf(message))
  }
  return facts.concat(timed.map(({ fact }) => fact))
}

const isRestart = ({ type, metadata }: SessionMessageInfo): boolean =>
  type === "synthetic" && metadata?.notice === "restart"

const isUnderWay = (facts: readonly Fact[]): boolean => facts.length > 0 && facts.at(-1)?.type !== "ended"

function factsOf(message: SessionMessageInfo): Fact[] {
  const id = text(message.id)
  switch (message.type) {
    case "user":
      return [saidOf(id, message), { type: "delivered", id }]
    case "synthetic":
      return [{ type: "delivered", id, report: reportOf(message) }]
    case "assistant":
      return stepOf(message)
    case "location-switched":
      return [{ type: "moved", cwd: text(object(message.location).directory) }]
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
  for (const part of list(content)) {
    if (part.type === "tool") {
      const { state, name } = part
      const input = object(state).status === "streaming" ? undefined : shallow(object(state.input) as Fields)
      const rest =
        state.status === "streaming" ? {} : state.status === "running" ? linksOf(state.metadata) : endOf(state)
      facts.push({
        type: "call",
        message,
        call: { ...rest, id: callId(message, part.id), name, input, endedAt: part.time?.completed },
      })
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
      reason: readable(failureOf(retry.error).message),
      waitMs: retry.at - Date.now(),
    })
  return facts
}
