// Messages that join the running turn. One counts as injected only once the agent has taken it up.
import { failure } from "../model/failure.ts"
import type { RequestOf } from "../ports/requests.ts"
import type { Receipt, Submission } from "../ports/work.ts"
import { refuse, respond, start, type Job, type State } from "../state.ts"
import { nameUnread } from "./submission.ts"
import type { Turn } from "./turn.ts"

export interface Steer {
  readonly request: RequestOf<"steer">
  /** Set once it has been sent. */
  id?: string
}

export function steer(state: State, request: RequestOf<"steer">): void {
  const { turn, queue } = state
  // A prompt sent just before may still be on its way to becoming the running turn.
  const open = turn
    ? turn.origin === "prompt" && turn.phase !== "closing" && !turn.stop
    : queue[0]?.request.type === "prompt"
  if (open) (turn ?? queue[0])?.steers.push({ request })
  else respond(state, request, false)
}

export function advanceSteers(state: State, turn: Turn): void {
  if (!turn.accepted || turn.stop || !state.backend) return
  for (const each of turn.steers) {
    if (each.id !== undefined) continue
    const id = (each.id = state.backend.inputId())
    turn.inputs.add(id)
    state.ours.add(id)
    const { selection } = turn
    const { spellings } = state.places
    start(state, `steer ${id}`, sending, {
      type: "prompt",
      blocks: each.request.blocks,
      steer: true,
      id,
      selection,
      spellings,
    })
  }
}

const sending: Job<Submission, Receipt> = {
  run: ({ backend, ref }, submission) => backend.submit(ref, submission),
  done: (state, { unread }) => nameUnread(state, state.turn ? unread : []),
  failed(state, cause, { id }) {
    // If it may have arrived, the feed or its withdrawal will tell.
    const request = cause.accepted === "unknown" ? undefined : take(state.turn, id)
    if (request) refuse(state, request, cause)
  },
}

function take(turn: Turn | undefined, id: string): Steer["request"] | undefined {
  const index = turn?.steers.findIndex((each) => each.id === id) ?? -1
  return index < 0 ? undefined : turn?.steers.splice(index, 1)[0]?.request
}

export function steerDelivered(state: State, turn: Turn, id: string): void {
  const request = take(turn, id)
  if (request) respond(state, request, true)
}

export function steerWithdrawn(state: State, id: string, gone: boolean): void {
  const request = take(state.turn, id)
  if (request) respond(state, request, !gone)
}

/** For those that the turn has not been seen to take up. */
export function endSteers(state: State, { steers }: Turn): void {
  for (const { id } of steers) if (id !== undefined) state.chores.push({ type: "withdraw", id, steer: true })
}

export function giveUpSteers(state: State, { steers }: Pick<Turn, "steers">): void {
  const unknown = failure("prompt.unconfirmed", "opencode did not say whether it took up the message.", "unknown")
  for (const { request, id } of steers.splice(0))
    if (id === undefined) respond(state, request, false)
    else refuse(state, request, unknown)
}
