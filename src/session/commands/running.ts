// Runs one of our own commands as a turn of its own, which the agent has no part in.
import * as Effect from "effect/Effect"
import { announceActivity } from "../activity.ts"
import { retitle } from "../following.ts"
import { Failure } from "../model/failure.ts"
import type { Task } from "../ports/backend.ts"
import type { Answer } from "../ports/editor.ts"
import { modelOf, refreshCatalog } from "../settings.ts"
import { abort, send, start, type Io, type Job, type State } from "../state.ts"
import { endingNote } from "../turn/notes.ts"
import { respondTo, unsent, type Waiting } from "../turn/queue.ts"
import { giveUpSteers } from "../turn/steering.ts"
import type { Context, OwnCommand, Result, Said } from "./command.ts"
import type { OwnIntent } from "./index.ts"

export interface RunningCommand {
  readonly waiting: Waiting
  readonly id: string
  /** It is past the point where a cancel could end it. */
  changes: boolean
  asking: boolean
}

export function beginCommand(state: State, waiting: Waiting, { command, text }: OwnIntent): void {
  const { request, selection } = waiting
  const { settings, places, describe, cost, stopped = { turn: false, background: [] } } = state
  const id = state.backend?.inputId() ?? ""
  state.queue.shift()
  if (request.type === "prompt" || request.type === "rewind")
    state.editor = state.views.get(request.name) ?? state.editor
  state.command = { waiting, id, changes: false, asking: false }
  giveUpSteers(state, waiting)
  respondTo(state, waiting, { accepted: id })
  const context = {
    text,
    places,
    describe,
    selection,
    cost,
    stopped,
    before: request.type === "rewind" ? request.before : undefined,
    approval: settings.approval,
    context: { used: state.contextUsed, size: modelOf(settings, selection)?.context },
    working: state.turn !== undefined,
    background: [...state.background.values()].map(({ kind, title }) => ({ kind, title })),
  }
  announceActivity(state)
  start(state, "command", run, { command, context })
}

const run: Job<{ command: OwnCommand; context: Omit<Context, keyof Io | "confirm"> }, Result | { asking: boolean }> = {
  run(io, { command, context }, tell) {
    const asking = (open: boolean): Effect.Effect<void> => Effect.sync(() => tell({ asking: open }))
    const confirm: Context["confirm"] = (question) =>
      Effect.ensuring(Effect.andThen(asking(true), io.editor.confirm(question)), asking(false))
    return command.run({ ...io, ...context, confirm })
  },
  done(state, result) {
    const { command } = state
    if (!command) return
    if ("asking" in result) command.asking = result.asking
    else if ("text" in result) say(state, result)
    else {
      command.changes = true
      start(state, "command", change, result.change)
    }
  },
  failed: end,
}

const change: Job<Task<Said>, Said> = { run: (_, task) => task, done: say, failed: end }

function say(state: State, { text, title, call, newModels }: Said): void {
  const id = state.command?.id
  retitle(state, title)
  if (newModels) refreshCatalog(state)
  for (const status of ["running", "completed"] as const)
    if (call) send(state, { type: "call", call: { ...call, id: `${id}:call`, status } })
  send(state, { type: "text", message: `${id}:answer`, voice: "reply", text })
  end(state, "end_turn", undefined, text)
}

export function cancelCommand(state: State, cause?: Failure): void {
  if (cause || !state.command?.changes) end(state, cause ?? "cancelled")
}

function end(state: State, ending: Answer["ending"], _?: unknown, text = ""): void {
  const { command } = state
  if (!command) return
  abort(state, "command")
  const { waiting, id } = command
  const answer = {
    ...unsent(ending instanceof Failure ? ending.with({ accepted: true }) : ending, waiting.selection.model),
    text,
  }
  const note = endingNote(id, answer)
  if (note) send(state, note)
  state.command = undefined
  announceActivity(state, state.turn ? undefined : answer)
  respondTo(state, waiting, answer)
}
