// A turn's limits of time, steps and cost. Subagents count, and reaching one stops the turn as cancel does.
import type { Step } from "../model/events.ts"
import type { Budget } from "../ports/requests.ts"
import { start, timer, type State } from "../state.ts"
import { stopTurn } from "./cancel.ts"
import type { Turn } from "./turn.ts"

/** A prompt can lower the limits of its session and of the process, and never raise them. */
export function tightest(...budgets: (Budget | undefined)[]): Budget {
  const least = (key: keyof Budget): number | undefined => {
    const values = budgets.flatMap((budget) => budget?.[key] ?? [])
    return values.length > 0 ? Math.min(...values) : undefined
  }
  return { timeout: least("timeout"), maxSteps: least("maxSteps"), maxCost: least("maxCost") }
}

export const hasLimits = (budget: Budget): boolean => Object.values(budget).some((limit) => limit !== undefined)

export function startClock(state: State, { budget }: Turn): void {
  if (budget.timeout !== undefined) start(state, "timeout", timeUp, budget.timeout)
}

const timeUp = timer((state) => {
  if (state.turn && state.turn.phase !== "closing") stopTurn(state, state.turn, { type: "timeout" })
})

/** After a step, or without one before a follow-up. A turn that ends with its last allowed step is left to end. */
export function checkBudget(state: State, turn: Turn, after?: { step: Step; child?: string }): void {
  const { maxSteps = Infinity, maxCost = Infinity } = turn.budget
  const { steps, cost } = turn.facts
  const last = after && !after.child && (after.step.finish === "stop" || after.step.failure)
  if (last && turn.awaited.size + turn.steers.length === 0) return
  if (steps >= maxSteps) stopTurn(state, turn, { type: "maxSteps" })
  else if (cost >= maxCost) stopTurn(state, turn, { type: "maxCost" })
}
