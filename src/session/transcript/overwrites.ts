// A tool that writes a file whole does not say what it replaced. The turn's earlier writes or a snapshot can.
import * as Effect from "effect/Effect"
import { show } from "../following.ts"
import type { Change } from "../model/content.ts"
import { isSame, respell } from "../model/paths.ts"
import type { Update } from "../ports/editor.ts"
import type { Ref } from "../ports/store.ts"
import { refOf, start, type Job, type State } from "../state.ts"
import { hunksBetween } from "./hunks.ts"

type CallUpdate = Extract<Update, { type: "call" }>

interface Overwrite {
  readonly update: CallUpdate
  readonly change: Change & { readonly written: string }
  readonly session: Ref
  readonly prompt: string
  /** The file as the server names it. */
  readonly path: string
  /** Another call of the turn has changed the file. */
  readonly touched: boolean
  /** It has been sent without its diff already. */
  readonly late?: boolean
}

export interface Overwrites {
  /** For each session, its last prompt and the files changed since, with their text where a call wrote all of it. */
  readonly turns: Map<string, { readonly prompt: string; readonly files: Map<string, string | undefined> }>
  /** Nothing else is sent while the old text of one of these is looked up. */
  readonly due: Overwrite[]
  readonly unknown: Overwrite[]
}

export const blankOverwrites = (): Overwrites => ({ turns: new Map(), due: [], unknown: [] })

export function prompted({ overwrites: { turns } }: State, session: string, prompt: string): void {
  if (turns.get(session)?.prompt !== prompt) turns.set(session, { prompt, files: new Map() })
}

/** True for a finished overwrite, which is then sent from here, with its diff if that can be found. */
export function awaitsDiff(state: State, update: CallUpdate): boolean {
  if (update.call.status !== "completed" || !update.call.changes || state.reading?.opening?.hidden) return false
  const session = update.child ?? state.ref.id
  const { prompt, files } = state.overwrites.turns.get(session) ?? {}
  for (const change of update.call.changes) {
    const { path, hunks, written } = change
    const [touched = false, previous] = [files?.has(path), files?.get(path)]
    files?.set(path, written)
    if (hunks || written === undefined || prompt === undefined) continue
    const whole = { ...change, written }
    const served = respell(path, state.places.spellings, "server")
    if (previous !== undefined) show(state, withDiff(update, whole, previous, false))
    else lookUp(state, { update, change: whole, session: refOf(state, session), prompt, path: served, touched })
    return true
  }
  return false
}

/** Some servers have a snapshot's diff only once the step is over. */
export function retryOverwrites(state: State): void {
  for (const overwrite of state.overwrites.unknown.splice(0)) lookUp(state, { ...overwrite, late: true })
}

function lookUp(state: State, overwrite: Overwrite): void {
  if (state.overwrites.due.push(overwrite) === 1) start(state, "overwrite", oldText, overwrite)
}

const oldText: Job<Overwrite, string | undefined> = {
  run: ({ backend }, { session, prompt, path, late }) =>
    Effect.match(backend ? backend.snapshots(session, prompt, late ? "any" : undefined) : Effect.succeed([]), {
      onSuccess: (files) => files.find((file) => isSame(file.path, path))?.sides?.before ?? undefined,
      onFailure: () => undefined,
    }),
  done(state, text, overwrite) {
    const { due, unknown } = state.overwrites
    const { update, change, touched, late } = overwrite
    due.shift()
    if (text !== undefined) show(state, withDiff(update, change, text, touched))
    else if (!late) show(state, update)
    if (text === undefined && !late && state.turn) unknown.push(overwrite)
    if (due[0]) start(state, "overwrite", oldText, due[0])
  },
}

function withDiff(
  update: CallUpdate,
  change: Overwrite["change"],
  before: string,
  sinceTurnStart: boolean,
): CallUpdate {
  const changes = [{ ...change, hunks: hunksBetween(before, change.written), sinceTurnStart }]
  return { ...update, call: { ...update.call, changes } }
}
