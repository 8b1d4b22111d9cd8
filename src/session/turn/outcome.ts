// Whose outcome is it? One fold answers that for the feed and for the stored record.
import type { Mark, Outcome } from "../model/events.ts"

export interface Trail {
  /** `awaited` means that an execution has started since admission, and has yet to deliver. */
  readonly stage: "unseen" | "admitted" | "awaited" | "delivered"
  readonly outcome?: Outcome | { readonly type: "lost" }
}

/** Follows an input, named by its id or by the subagent whose report it is. */
export function trailOf(target: string | undefined, marks: readonly Mark[]): Trail {
  let id = target
  let stage: Trail["stage"] = "unseen"
  /** An execution has failed before it got to the input. This stands unless a later one takes the input up. */
  let failed: Trail | undefined
  for (const mark of marks) {
    if (stage === "unseen" && "report" in mark && mark.report && mark.report.source === target) id = mark.id
    switch (mark.type) {
      case "admitted":
        if (mark.id === id && stage === "unseen") stage = "admitted"
        break
      case "delivered":
        if (mark.id === id) [stage, failed] = ["delivered", undefined]
        break
      case "withdrawn":
        if (mark.id === id && stage !== "delivered")
          return failed ?? { stage, outcome: { type: "interrupted", reason: "user" } }
        break
      case "started":
        if (stage === "delivered") return { stage, outcome: { type: "lost" } }
        if (stage === "admitted") stage = "awaited"
        break
      case "ended":
        if (stage === "delivered") return { stage, outcome: mark.outcome }
        if (stage !== "awaited") break
        // A success that never saw our input says nothing about it.
        if (mark.outcome.type !== "succeeded") failed ??= { stage, outcome: mark.outcome }
        stage = "admitted"
    }
  }
  return failed ?? { stage }
}
