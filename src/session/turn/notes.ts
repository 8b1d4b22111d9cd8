// What stays in the thread besides the conversation: how a turn failed or was stopped, and what woke the agent.
import type { Outcome, Report } from "../model/events.ts"
import { Failure } from "../model/failure.ts"
import type { Answer, Update } from "../ports/editor.ts"
import type { State } from "../state.ts"
import { EMPTY, explained, meaningOf } from "./answer.ts"
import type { Underway } from "./attribution.ts"

export type Ended = Outcome | { readonly type: "lost" }

const STOPS = {
  cancelled: "Cancelled.",
  refusal: "The provider refused this prompt. It has been taken out of the conversation.",
  max_tokens: "The reply was cut off at the model's output limit. Ask it to go on.",
}
const BUDGETS = { timeout: "time", maxSteps: "steps", maxCost: "cost" }

const NEXT: Partial<Record<Failure["errorName"], string>> = {
  "session.outcome-lost": "Check its work, then ask it to go on.",
  "session.empty-response": "Try again, or pick another model.",
  "session.interrupted": "Ask it to go on.",
  "server.exited": "The next prompt starts another server.",
  "server.restarted": "Ask it to go on.",
  "server.unreachable": "Try again when the server is back.",
  "provider.rate-limit": "Wait a little, then ask it to go on.",
  "provider.quota": "Add credit at the provider, or pick another model.",
  "output-limit": "Ask it to go on, in smaller pieces.",
  opencode: "Try again, or pick another model.",
  internal: "This is a bug in acp-opencode. Its log has the cause.",
}

export function endingNote(
  id: string | undefined,
  { ending, budget }: Pick<Answer, "ending" | "budget">,
): Update | undefined {
  const note = (status: "failed" | "cancelled", text: string): Update => ({
    type: "note",
    id: id && `ended ${id}`,
    status,
    text,
  })
  if (budget) return note("cancelled", `Stopped, as the turn has used up its budget of ${BUDGETS[budget]}.`)
  if (!(ending instanceof Failure)) {
    if (ending === "end_turn" || ending === "max_turn_requests") return undefined
    return note(ending === "cancelled" ? ending : "failed", STOPS[ending])
  }
  if (ending.errorName === "session.detached") return undefined
  const next = NEXT[ending.errorName] ?? (ending.accepted === false ? "The agent did not get this prompt." : "")
  return note("failed", `${ending.message}\n${next}`.trim())
}

/** For an execution that no turn of ours has followed. */
export function noteOf(state: State, { first, step, spoke, prompted }: Underway, outcome: Ended): Update | undefined {
  const meaning = meaningOf(outcome, { step })
  // After a blank answer we follow up, and only a second one fails.
  const blank = meaning === "end_turn" && !spoke && !prompted && state.backend?.isOurs(first)
  return endingNote(first, { ending: explained(state, blank ? EMPTY : meaning) })
}

export function wakeNote(id: string, { kind, about = "", status }: Report): Update {
  const what = kind === "shell" ? "command" : "subagent"
  const text = `A background ${what} has ${status === "completed" ? "finished" : "failed"}${about && `: ${about}`}`
  return { type: "note", id: `woken ${id}`, status: "completed", text }
}
