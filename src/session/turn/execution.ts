// How a turn ends: from one submission to one verdict, with no clock and no I/O.
//
// A terminal event ends it. Idle never does, since idle nearly always comes first: it starts a drain, and only if
// the drain brings nothing does the stored record decide. Once the feed has had a gap, only the record decides.
import type { Mark, Outcome } from "../model/events.ts"
import { failure, type Accepted, type Failure } from "../model/failure.ts"
import { trailOf, type Trail } from "./outcome.ts"

/** Deltas trail the durable events by up to about 100 ms. */
export const TRAILING_MS = 150

export interface Execution {
  /** The input to follow. A command has none until it is acknowledged. */
  readonly target?: string
  readonly admitted: boolean
  readonly delivered: boolean
  readonly phase: "sending" | "running" | "draining" | "trailing" | "record due" | "reading" | "over"
  readonly heard: readonly Mark[]
  readonly stored: readonly Mark[]
  readonly gap: boolean
  readonly drainMs: number
}

export type Input =
  | { readonly type: "acknowledged"; readonly id?: string }
  | { readonly type: "unacknowledged" }
  | { readonly type: "refused"; readonly failure: Failure }
  | { readonly type: "heard"; readonly mark: Mark }
  /** Any other event of this session. */
  | { readonly type: "activity" }
  | { readonly type: "gap" | "idle" | "caught up" | "timer" }
  /** A read of the record is about to begin. */
  | { readonly type: "reading" }
  | { readonly type: "read"; readonly marks: readonly Mark[]; readonly busy: boolean }
  /** The server or the session is gone, or out of reach. */
  | { readonly type: "failed"; readonly failure: Failure }

export interface Verdict {
  readonly outcome: Outcome | { readonly type: "lost" }
  readonly accepted: Accepted
  /** What the server may still hold: an input that would run later, or work under way. */
  readonly left?: "input" | "work"
}

export type Command =
  /** `wait`, `sync` and `timer` each replace the last of their kind. */
  | { readonly type: "wait" | "sync" | "read" }
  | { readonly type: "timer"; readonly ms: number }
  | { readonly type: "finish"; readonly verdict: Verdict }

type Next = readonly [Execution, readonly Command[]]

export const begin = (start: Pick<Execution, "target" | "heard" | "gap" | "drainMs">): Execution => ({
  ...start,
  admitted: false,
  delivered: false,
  phase: "sending",
  stored: [],
})

export function advance(state: Execution, input: Input): Next {
  if (state.phase === "over") return [state, []]
  switch (input.type) {
    case "acknowledged":
      // Some commands do their work on the spot and start nothing.
      if (input.id === undefined) return finish(state, { outcome: { type: "succeeded" }, accepted: true })
      return review({ ...state, target: input.id }, true)
    case "unacknowledged":
      // Never sent again: the feed or the record will show whether it arrived.
      return state.phase === "sending" ? watch(state) : [state, []]
    case "refused":
      if (state.delivered) return [state, []]
      // A write that failed halfway may have left part of the input.
      return finish(state, {
        outcome: failed(input.failure),
        accepted: false,
        left: input.failure.status === 500 ? "input" : undefined,
      })

    case "heard": {
      const [next, commands] = review({ ...state, heard: [...state.heard, input.mark] })
      if (next.phase === "over") return [next, commands]
      const mayBeOurEnd = next.gap && (input.mark.type === "ended" || input.mark.type === "withdrawn")
      return [next, [...commands, ...(mayBeOurEnd ? [{ type: "read" } as const] : quiet(next))]]
    }
    case "activity":
      return [state, quiet(state)]
    case "gap":
      return [{ ...state, gap: true }, []]

    case "idle": {
      if (state.phase !== "running") return [state, []]
      const next = { ...state, phase: "draining" } as const
      return [next, [...quiet(next), { type: state.gap ? "read" : "sync" }]]
    }
    case "caught up": {
      // An input that no execution has picked up yet gets the whole drain.
      if (state.phase !== "draining" || !state.delivered) return [state, []]
      const next = { ...state, phase: "trailing" } as const
      return [next, quiet(next)]
    }
    case "timer":
      if (state.phase !== "draining" && state.phase !== "trailing") return [state, []]
      return [{ ...state, phase: "record due" }, [{ type: "read" }]]

    case "reading":
      // Only a read that began after the drain can prove that there is no outcome.
      return [{ ...state, phase: state.phase === "record due" ? "reading" : state.phase }, []]
    case "read": {
      const [next, commands] = review({ ...state, stored: input.marks })
      if (next.phase !== "reading") return [next, commands]
      return input.busy ? watch(next) : finish(next, withoutOutcome(next))
    }

    case "failed":
      return finish(state, { outcome: failed(input.failure), accepted: state.delivered || "unknown", left: "work" })
  }
}

/** Looks at the marks again for our outcome, or else for the first proof of admission. */
function review(before: Execution, acknowledged = false): Next {
  const heard = trailOf(before.target, before.heard)
  const stored = trailOf(before.target, before.stored)
  const state = {
    ...before,
    delivered: before.delivered || heard.stage === "delivered" || stored.stage === "delivered",
    // An input that a failed execution left waiting can be taken up by the next, which the record then tells of.
    gap: before.gap || (heard.outcome !== undefined && heard.stage !== "delivered" && stored.stage === "delivered"),
  }
  const { stage, outcome }: Trail = heard.outcome && !state.gap ? heard : stored
  if (outcome)
    return finish(
      state,
      stage === "delivered" ? { outcome, accepted: true } : { outcome, accepted: false, left: "input" },
    )
  const seen = acknowledged || heard.stage !== "unseen" || stored.stage !== "unseen"
  // An idle from before admission means nothing, so the wait starts over.
  return seen && !state.admitted ? watch({ ...state, admitted: true }) : [state, []]
}

const watch = (state: Execution): Next => [{ ...state, phase: "running" }, [{ type: "wait" }]]

/** The drain lasts until this session has been quiet for a while. */
function quiet({ phase, drainMs }: Execution): Command[] {
  if (phase === "draining") return [{ type: "timer", ms: drainMs }]
  return phase === "trailing" ? [{ type: "timer", ms: Math.min(drainMs, TRAILING_MS) }] : []
}

/** The session is idle, the feed is drained, and the record has no outcome of ours. */
function withoutOutcome(state: Execution): Verdict {
  if (state.delivered) return { outcome: { type: "lost" }, accepted: true }
  if (state.admitted) {
    const undelivered = failure("prompt.undelivered", "opencode took the prompt but went idle without running it.")
    return { outcome: failed(undelivered), accepted: false, left: "input" }
  }
  const text = "The connection broke while the prompt was being sent, and opencode has no trace of it."
  return { outcome: failed(failure("prompt.unconfirmed", text)), accepted: "unknown", left: "input" }
}

const failed = (cause: Failure): Outcome => ({ type: "failed", failure: cause })

function finish(state: Execution, verdict: Verdict): Next {
  return [{ ...state, phase: "over" }, [{ type: "finish", verdict }]]
}
