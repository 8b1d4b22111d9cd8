// Whether the session works, asks or rests, and what runs in its background. It is derived, and sent when it changes.
import type { Activity, Answer } from "./ports/editor.ts"
import { send, type State } from "./state.ts"

export function activityOf({ turn, command, asks, background, transcript, position, ref, outage }: State): Activity {
  // While the agent itself goes on, a background subagent's ask does not hold the session up.
  const holdsUp = (session: string): boolean =>
    !position.underway.has(ref.id) || !transcript.calls.lineOf(session).some((above) => background.has(above))
  const asking = command?.asking || asks.values().some(({ stage, ask }) => stage === "put" && holdsUp(ask.session))
  const working = turn?.accepted || command !== undefined
  // What a subagent has started goes by that subagent.
  const items = [...background.values()].map(({ kind, id, call, parent }): Activity["background"][number] => {
    const above = transcript.calls.lineOf(parent.id).at(-1)
    return above === undefined ? { kind, id: kind === "shell" ? call : id } : { kind: "subagent", id: above }
  })
  return {
    state: !working ? "idle" : outage ? "unknown" : asking ? "asking" : "running",
    background: [...new Map(items.map((item) => [item.id, item])).values()],
  }
}

export function announceActivity(state: State, answer?: Answer): void {
  // A view that is still being filled gets the state at the end.
  if (state.reading?.opening && !answer) return
  const [before, activity] = [state.activity, activityOf(state)]
  const same =
    before.state === activity.state &&
    before.background.length === activity.background.length &&
    before.background.every(({ id }, index) => id === activity.background[index]?.id)
  state.activity = activity
  if (answer || !same) send(state, { type: "activity", activity, answer })
}

export function subagentEnded(state: State, id: string): void {
  const editor = state.subagentViews.get(id)
  state.subagentViews.delete(id)
  if (editor)
    state.commands.push({
      type: "send",
      editor,
      update: { type: "activity", activity: { state: "idle", background: [] } },
    })
}
