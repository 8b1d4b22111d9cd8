// A tool that writes a file whole does not say what it replaced. The turn's earlier writes or a snapshot can.
import * as Effect from "effect/Effect"
import type { Change } from "../model/content.ts"
import type { SessionContext } from "../context.ts"
import type { News, Update } from "../ports/editor.ts"
import { hunksBetween } from "./hunks.ts"

type CallUpdate = Extract<Update, { type: "call" }>

interface Overwrite {
  readonly update: CallUpdate
  readonly change: Change & { readonly written: string }
  readonly session: string
  readonly prompt?: string
  readonly touched: boolean
  readonly previous?: string
}

export class Overwrites {
  private readonly context: SessionContext
  /** For each session, its last prompt and the files changed since, with their text where a call wrote all of it. */
  private readonly turns = new Map<string, { prompt: string; files: Map<string, string | undefined> }>()
  private unknown: Overwrite[] = []

  constructor(context: SessionContext) {
    this.context = context
  }

  prompted(session: string, prompt: string): void {
    if (this.turns.get(session)?.prompt !== prompt) this.turns.set(session, { prompt, files: new Map() })
  }

  /** For a finished overwrite, the same update with its diff, if that can be found. */
  complete(update: News): Effect.Effect<Update> | undefined {
    if (update.type !== "call" || update.call.status !== "completed" || !update.call.changes) return undefined
    const session = update.child ?? this.context.ref.id
    const { prompt, files } = this.turns.get(session) ?? {}
    let overwrite: Overwrite | undefined
    for (const change of update.call.changes) {
      const { path, hunks, written } = change
      const [touched = false, previous] = [files?.has(path), files?.get(path)]
      if (!hunks && written !== undefined)
        overwrite = { update, change: { ...change, written }, session, prompt, touched, previous }
      files?.set(path, written)
    }
    return overwrite && Effect.map(this.resolve(overwrite, false), (resolved) => resolved ?? update)
  }

  /** Some servers have a snapshot's diff only once the step is over. */
  retry(): Effect.Effect<Update[]> {
    const again = this.unknown
    this.unknown = []
    const all = Effect.forEach(again, (overwrite) => this.resolve(overwrite, true))
    return Effect.map(all, (updates) => updates.filter((update) => update !== undefined))
  }

  private resolve(overwrite: Overwrite, last: boolean): Effect.Effect<Update | undefined> {
    const { update, change, session, prompt, touched, previous } = overwrite
    const { backend, ref } = this.context
    const before =
      previous === undefined && prompt !== undefined
        ? Effect.orElseSucceed(backend.textBefore({ ...ref, id: session }, prompt, change.path, last), () => undefined)
        : Effect.succeed(previous)
    return Effect.map(before, (text) => {
      if (text === undefined) return void (last || this.unknown.push(overwrite))
      const sinceTurnStart = touched && previous === undefined
      const changes = [{ ...change, hunks: hunksBetween(text, change.written), sinceTurnStart }]
      return { ...update, call: { ...update.call, changes } }
    })
  }
}
