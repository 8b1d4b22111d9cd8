// Work that no prompt of ours began is followed as a turn all the same, so that it asks, stops and ends as ours does.
import { announceActivity } from "../activity.ts"
import { isUpToDate } from "../following.ts"
import type { State } from "../state.ts"
import type { Record } from "../transcript/record.ts"
import { beginTurn, follow, tellExecution, type Origin } from "./turn.ts"

/** `opening` means that it was under way before we looked. */
export function adopt(state: State, opening = false): void {
  const { position, background, inputs, ref, backend } = state
  if (state.turn || state.closed || !backend || position.underway.size + background.size === 0) return
  if (state.requests[0]?.type === "close") return
  if ((!opening && !isUpToDate(state)) || state.chores.some(({ type }) => type === "stop" || type === "catch up"))
    return
  const open = [...position.underway].filter(([session, { input, report }]) => {
    return inputs.get(input) === false && (session === ref.id || report !== undefined)
  })
  const [session, underway] = open.find(([id]) => id === ref.id) ?? open[0] ?? []
  const subagents = [...background.values()].filter(
    ({ kind, stopping, adopted }) => kind === "subagent" && !stopping && !adopted,
  )
  const id = underway?.input ?? (subagents[0] && (state.origins.get(subagents[0].id) ?? subagents[0].id))
  if (id === undefined) return

  const ours = opening && backend.isOurs(id)
  const origin: Origin =
    state.lockedElsewhere || !(ours || underway?.report)
      ? "other client"
      : state.ours.has(id)
        ? "wake-up"
        : "earlier run"
  const gap = state.feedDown || underway?.source !== "heard" || opening
  const turn = beginTurn(state, { origin, id, gap, selection: state.settings.shown, budget: {} })
  for (const input of underway?.inputs ?? []) if (underway?.first === id) turn.inputs.add(input)
  for (const { id: child, parent } of subagents) {
    turn.awaited.set(child, parent.id)
    turn.inputs.add(state.origins.get(child) ?? child)
  }
  for (const work of subagents) work.adopted = true
  if (!opening) announceActivity(state)
  if (session === undefined) return void (turn.phase = "checking")
  turn.heard.push({ type: "delivered", id, session })
  follow(state, turn, session, id)
  tellExecution(state, { type: "acknowledged", id })
}

/** Follows the last prompt from its start, whether its turn is over or not. */
export function adoptLast(state: State, { history, lockedElsewhere }: Record): void {
  const { id } =
    (history.events.findLast((event) => event.type === "said" && event.session === state.ref.id) as { id?: string }) ??
    {}
  if (id === undefined) return
  const origin = lockedElsewhere ? "other client" : "earlier run"
  const turn = beginTurn(state, { origin, id, gap: true, selection: state.settings.shown, budget: {} })
  follow(state, turn, state.ref.id, id)
  tellExecution(state, { type: "acknowledged", id })
}
