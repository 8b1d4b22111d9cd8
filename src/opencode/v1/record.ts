// opencode 1's stored messages, told as the events that made them.
import type { AssistantMessage, Message, Part } from "@opencode-ai/sdk/v2/types"
import type { Fact } from "../../session/model/events.ts"
import { text } from "../connection/shape.ts"
import { deliveriesTo, headOf, outcomeOf, partFacts, saidFacts, tailOf } from "./events.ts"

export interface StoredMessage {
  readonly info: Message
  readonly parts: readonly Part[]
}

const wasRejected = (part: Part): boolean =>
  part.type === "tool" && part.state.status === "error" && /rejected|dismissed/.test(part.state.error)

export function recordOf(messages: readonly StoredMessage[], busy: boolean): Fact[] {
  const lastStep = messages.findLastIndex(({ info }) => info.role === "assistant")
  const waiting: string[] = []
  return messages.flatMap(({ info, parts }, index): Fact[] => {
    if (info.role === "user") {
      waiting.push(text(info.id))
      return [{ type: "admitted", id: info.id }, ...saidFacts(info.id, parts)]
    }
    const facts = [
      ...deliveriesTo(info, waiting),
      ...headOf(info),
      ...parts.flatMap((part) => partFacts(part, true)),
      ...tailOf(info),
    ]
    if (index === lastStep ? busy : goesOn(info, messages[index + 1])) return facts
    const outcome = outcomeOf(info, parts.some(wasRejected))
    if (outcome) return [...facts, { type: "ended", outcome }]
    // A step that left work to do is followed by a plain prompt only if its execution was lost.
    return index < lastStep && !joins(messages[index + 1]) ? [...facts, { type: "started" }] : facts
  })
}

/** The same execution goes on with another step, a prompt that came meanwhile, or a compaction of its own. */
function goesOn({ time: { completed }, error }: AssistantMessage, next: StoredMessage | undefined): boolean {
  if (!next || completed === undefined) return false
  if (next.info.role === "assistant" || (next.info.time.created < completed && !error)) return true
  return next.parts.some(
    (part) =>
      (part.type === "compaction" && part.auto) ||
      (part.type === "text" && part.metadata?.compaction_continue === true),
  )
}

/** A steer of ours, or opencode's own words after a subtask. */
const joins = (next: StoredMessage | undefined): boolean =>
  next?.info.role === "user" &&
  next.parts.length > 0 &&
  next.parts.every((part) => part.type !== "text" || part.synthetic || part.metadata?.steer === true)
