// Sends a turn's inputs, each once: the prompt, and a hidden follow-up where the answer is blank or has the wrong form.
import * as Effect from "effect/Effect"
import { show } from "../following.ts"
import { failure } from "../model/failure.ts"
import type { Input, Receipt, Submission } from "../ports/work.ts"
import { start, warn, type Job, type State } from "../state.ts"
import { EMPTY, NO_REPLY } from "./answer.ts"
import { checkBudget } from "./budget.ts"
import { promptOf } from "./queue.ts"
import type { OutputFormat, Reading } from "./structured-output.ts"
import { accept, follow, tellExecution, type Turn } from "./turn.ts"

const BLANK = "Your last reply was empty. Answer the user's last message now."
const KEYS_KEPT = 50

export function submit(state: State, turn: Turn, input: Input, id: string): void {
  turn.inputs.add(id)
  state.ours.add(id)
  turn.unnamed = input.type === "command" || input.type === "compact" ? id : undefined
  Object.assign(turn.facts, { spoke: false, step: undefined, reply: NO_REPLY })
  follow(state, turn, state.ref.id, id)
  const submission = { ...input, id, selection: turn.selection, spellings: state.places.spellings }
  start(state, "submit", sending, { turn, submission })
}

const sending: Job<{ turn: Turn; submission: Submission }, Receipt> = {
  run: ({ backend, ref }, { turn: { prompt }, submission }) =>
    Effect.tap(backend.submit(ref, submission), ({ id = submission.id }) => {
      if (submission.type !== "command" || promptOf(prompt)?.key === undefined) return Effect.void
      // A command's message has an id of the server's, by which a retry would not find it.
      const noted = Effect.flatMap(backend.notes(ref), ({ commands = {} }) => {
        const latest = [...Object.entries(commands), [submission.id, id]].slice(-KEYS_KEPT)
        return backend.note(ref, { commands: Object.fromEntries(latest) })
      })
      return Effect.ignore(noted)
    }),
  done(state, { id, child, text, unread }, { turn, submission }) {
    for (const input of id ? [id] : []) [turn.inputs, state.ours].forEach((inputs) => inputs.add(input))
    if (child) state.origins.set(child, submission.id)
    if (state.turn !== turn) return
    if (!id || state.inputs.has(id)) turn.unnamed = undefined
    if (child) turn.awaited.set(child, state.ref.id)
    if (!id) accept(state, turn, submission.id)
    if (text) show(state, { type: "text", message: `${submission.id}:answer`, voice: "reply", text })
    if (text) turn.facts.reply = { message: "", text }
    nameUnread(state, unread)
    if (turn.execution?.state.target === submission.id) tellExecution(state, { type: "acknowledged", id })
  },
  failed(state, cause, { turn, submission }) {
    if (state.turn !== turn || turn.execution?.state.target !== submission.id) return
    if (cause.errorName === "internal") return tellExecution(state, { type: "failed", failure: cause })
    tellExecution(
      state,
      cause.accepted === "unknown" ? { type: "unacknowledged" } : { type: "refused", failure: cause },
    )
  },
}

export function nameUnread(state: State, unread: readonly string[] = []): void {
  for (const name of unread) warn(state, `The model got only the name of ${name}.`)
}

/** Looks at the answer of a turn that has succeeded so far. False if there is nothing more to do. */
export function followUp(state: State, turn: Turn): boolean {
  const { intent, prepared } = turn.prompt ?? {}
  const { spoke, reply, compactionError } = turn.facts
  const format = prepared?.format
  // A failed compaction's execution still succeeds.
  if (intent?.type === "compact" && compactionError !== undefined)
    turn.ending = failure("compaction.failed", `The conversation was not compacted: ${compactionError}`, true)
  else if (turn.joined && format)
    turn.ending = failure(
      "output.invalid",
      "Another client's message joined the turn, so its answer is not this prompt's alone.",
      true,
    )
  else if (intent?.type === "prompt" && !spoke && !turn.joined) {
    if (turn.followUps.has("blank")) turn.ending = EMPTY
    else ask(state, turn, "blank", BLANK)
  } else if (format && !turn.output) start(state, "check", checkFormat, { format, text: reply.text })
  else return false
  return true
}

function ask(state: State, turn: Turn, about: "blank" | "format", text: string): void {
  turn.followUps.add(about)
  checkBudget(state, turn)
  if (!state.backend) turn.ending = failure("server.unreachable", "The opencode server was lost.", true)
  else if (!turn.stop) submit(state, turn, { type: "follow-up", text }, state.backend.inputId())
}

const checkFormat: Job<{ format: OutputFormat; text: string }, Reading> = {
  run: (_, { format, text }) => Effect.sync(() => format.read(text)),
  done(state, read, { format }) {
    const { turn } = state
    if (!turn || turn.stop) return
    if ("output" in read) turn.output = { value: read.output }
    else if (!read.final && !turn.followUps.has("format"))
      ask(state, turn, "format", `${read.problem}\n${format.framing}`)
    else turn.ending = failure("output.invalid", `The answer does not match the output schema. ${read.problem}`, true)
  },
}
