// Keeps count of what a turn has shown, and says what each verdict means for its answer.
import { addTokens, NO_TOKENS, type Tokens } from "../model/content.ts"
import type { News } from "../ports/editor.ts"
import type { Event, Signal, Step } from "../model/events.ts"
import type { Verdict } from "./execution.ts"
import { Failure, failure, LOGIN_HINT } from "../model/failure.ts"

export type StopReason = "end_turn" | "cancelled" | "refusal" | "max_tokens"

export class Tally {
  /** Over all steps, subagents included. */
  usage: Tokens = NO_TOKENS
  /** The agent has said or done something since the last submission. */
  spoke = false
  /** The agent's last message. */
  reply = { message: "", text: "" }
  compactionError?: string
  private readonly keepReply: boolean
  private lastStep?: Step
  private trouble?: string
  private rejected = false
  private restarted = false

  constructor(keepReply: boolean) {
    this.keepReply = keepReply
  }

  submitted(): void {
    this.spoke = false
    this.lastStep = undefined
    this.reply = { message: "", text: "" }
  }

  news(news: News): void {
    if (news.type === "step") this.usage = addTokens(this.usage, news.step.tokens ?? NO_TOKENS)
    if (news.child) return
    if (news.type === "step") this.lastStep = news.step
    if (news.type === "call") this.spoke = true
    if (news.type === "compaction" && news.compaction.status === "failed")
      this.compactionError = news.compaction.error ?? "opencode gave no reason."
    if (news.type !== "text" || news.voice !== "reply") return
    this.spoke ||= news.text.trim() !== ""
    if (!this.keepReply) return
    const before = this.reply.message === news.message ? this.reply.text : ""
    this.reply = { message: news.message, text: before + news.text }
  }

  event(event: Event | Signal): void {
    if (event.type === "trouble") this.trouble ??= event.text
    if (event.type === "answered") this.rejected = event.rejected
    if (event.type === "restored") this.restarted ||= event.restarted
  }

  judge({ outcome, accepted }: Verdict, model = ""): StopReason | Failure {
    const judged = this.meaning(outcome)
    if (!(judged instanceof Failure)) return judged
    if (judged.errorName === "provider.content-filter") return "refusal"
    if (judged.errorName !== "provider.auth") return judged.with({ accepted })
    const message = `The provider "${model.split("/")[0]}" refused the login: ${judged.message} ${LOGIN_HINT}`
    return judged.with({ accepted, message })
  }

  private meaning(outcome: Verdict["outcome"]): StopReason | Failure {
    const reported = this.trouble ? ` opencode reported: ${this.trouble}` : ""
    switch (outcome.type) {
      case "cancelled":
        return "cancelled"
      case "succeeded":
        if (this.lastStep?.finish === "content-filter") return "refusal"
        return this.lastStep?.finish === "length" ? "max_tokens" : "end_turn"
      case "failed": {
        const { errorName, message } = outcome.failure
        return errorName === "prompt.undelivered"
          ? outcome.failure.with({ message: message + reported })
          : outcome.failure
      }
      case "interrupted":
        // A reject with no message, in another client, ends the execution as a shutdown would.
        if (outcome.reason === "user" || (outcome.reason === "shutdown" && this.rejected)) return "cancelled"
        return failure("session.interrupted", `opencode interrupted the turn (${outcome.reason}).`)
      case "lost":
        if (this.restarted) return failure("server.restarted", "The opencode server restarted during the turn.")
        return (
          this.lastStep?.failure ??
          failure(
            "session.outcome-lost",
            `opencode went idle without recording how the turn ended, so its work may be unfinished. A full disk can cause this.${reported}`,
          )
        )
    }
  }
}
