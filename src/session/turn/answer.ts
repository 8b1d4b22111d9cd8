// The facts that a turn collects about its own work, and what they mean for its answer.
import { addTokens, NO_TOKENS, type Tokens } from "../model/content.ts"
import type { Step } from "../model/events.ts"
import { Failure, failure, LOGIN_HINT } from "../model/failure.ts"
import type { StopReason } from "../ports/editor.ts"
import type { State } from "../state.ts"
import type { News } from "../transcript/transcript.ts"
import type { Ended } from "./notes.ts"

export interface Facts {
  /** These four include subagents. */
  usage: Tokens
  cost: number
  steps: number
  readonly files: Set<string>
  /** The agent has said or done something since the last submission. */
  spoke: boolean
  /** The agent's last message, and its last step. */
  reply: { readonly message: string; readonly text: string }
  step?: Step
  compactionError?: string
  /** An error that opencode mentioned on the way. */
  trouble?: string
  /** The last ask was rejected. */
  rejected?: boolean
  restarted?: boolean
  subagentStopped?: boolean
}

export const NO_REPLY = { message: "", text: "" }

export const noFacts = (): Facts => ({
  usage: NO_TOKENS,
  cost: 0,
  steps: 0,
  files: new Set(),
  spoke: false,
  reply: NO_REPLY,
})

export const EMPTY = failure("session.empty-response", "The model gave an empty answer, also when asked again.", true)

export function count(facts: Facts, news: News): void {
  if (news.type === "step") {
    facts.usage = addTokens(facts.usage, news.step.tokens ?? NO_TOKENS)
    facts.cost += news.step.cost ?? 0
    if (!news.step.summary) facts.steps++
  }
  if (news.type === "call" && news.call.status === "completed")
    for (const { path, oldPath = path } of news.call.changes ?? []) facts.files.add(oldPath).add(path)
  if (news.type === "subagent" && news.status === "cancelled") facts.subagentStopped = true
  if (news.child) return
  if (news.type === "step") facts.step = news.step
  if (news.type === "call") facts.spoke = true
  if (news.type === "compaction" && news.compaction.status === "failed")
    facts.compactionError = news.compaction.error ?? "opencode gave no reason."
  if (news.type !== "text" || news.voice !== "reply") return
  facts.spoke ||= news.text.trim() !== ""
  const before = facts.reply.message === news.message ? facts.reply.text : ""
  facts.reply = { message: news.message, text: before + news.text }
}

export function meaningOf(
  outcome: Ended,
  { step, trouble, rejected, restarted }: Partial<Facts>,
): StopReason | Failure {
  const reported = trouble ? ` opencode reported: ${trouble}` : ""
  switch (outcome.type) {
    case "succeeded":
      if (step?.finish === "content-filter") return "refusal"
      return step?.finish === "length" ? "max_tokens" : "end_turn"
    case "failed": {
      const { errorName, message } = outcome.failure
      if (errorName === "provider.content-filter") return "refusal"
      return errorName === "prompt.undelivered"
        ? outcome.failure.with({ message: message + reported })
        : outcome.failure
    }
    case "interrupted":
      // A reject with no message, in another client, ends the execution as a shutdown would.
      if (outcome.reason === "user" || (outcome.reason === "shutdown" && rejected)) return "cancelled"
      return failure("session.interrupted", `opencode interrupted the turn (${outcome.reason}).`)
    case "lost": {
      if (restarted) return failure("server.restarted", "The opencode server restarted during the turn.")
      const text = "opencode went idle without recording how the turn ended, so its work may be unfinished."
      return (
        step?.failure ?? failure("session.outcome-lost", `${text} A full disk or a crash can cause this.${reported}`)
      )
    }
  }
}

const sentence = (text: string): string => (/[.!?]$/.test(text) ? text : `${text}.`)

/** Adds the way out to a provider's error. */
export function explained({ turn, settings, hasMedia }: State, ending: StopReason | Failure): StopReason | Failure {
  if (!(ending instanceof Failure) || ending.type === undefined) return ending
  const { errorName, message, status = 400 } = ending
  const provider = (turn?.selection ?? settings.shown).model?.split("/")[0]
  if (errorName === "provider.auth")
    return ending.with({ message: `The provider "${provider}" refused the login: ${sentence(message)} ${LOGIN_HINT}` })
  if (errorName !== "opencode" || !hasMedia || status < 400 || status >= 500) return ending
  const way =
    "If the provider refuses an image or a file in this conversation, every later prompt fails too: take its prompt back with /undo or /rewind."
  return ending.with({ message: `${sentence(message)} ${way}` })
}
