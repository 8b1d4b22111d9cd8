// A session's history as its prompts, each with the file changes that its turn's calls made.
import * as Effect from "effect/Effect"
import { textOf, type Change } from "../model/content.ts"
import { respell, type Places } from "../model/paths.ts"
import type { Backend, Describe, Task } from "../ports/backend.ts"
import type { Ref, Snapshot, Undone } from "../ports/store.ts"
import { readHistory } from "../transcript/history.ts"
import { Transcript } from "../transcript/transcript.ts"

export interface Edit extends Change {
  /** When it was made, on the server's clock. */
  readonly at: number
}

export interface PastTurn {
  readonly id: string
  readonly words: string
  readonly edits: Edit[]
  /** It made calls that can change files. */
  acted: boolean
}

export interface Past {
  readonly turns: readonly PastTurn[]
  /** How many of them have not been set aside. */
  readonly kept: number
  readonly undone?: Undone
}

interface Session {
  readonly backend: Backend
  readonly ref: Ref
  readonly places: Places
  readonly describe: Describe
}

export const readPast = ({ backend, ref, places, describe }: Session): Task<Past> =>
  Effect.map(readHistory(backend, ref, "all", [], true), ({ events, info: { undone } }) => {
    const transcript = new Transcript(ref.id, describe, places)
    const turns: PastTurn[] = []
    for (const event of events) {
      if (event.type === "said" && event.session === ref.id && !event.inInbox)
        turns.push({ id: event.id, words: textOf(event.blocks), edits: [], acted: false })
      const turn = turns.at(-1)
      for (const news of transcript.apply(event)) {
        if (!turn || news.type !== "call") continue
        const { kind, status, changes = [], endedAt: at = 0 } = news.call
        turn.acted ||= kind !== "read" && kind !== "search" && kind !== "fetch"
        if (status === "completed") turn.edits.push(...changes.map((change) => ({ ...change, at })))
      }
    }
    const first = turns.findIndex(({ id }) => id === undone?.from)
    return { turns, kept: first < 0 ? turns.length : first, undone }
  })

export type Snapshots = ReadonlyMap<string, Snapshot["sides"]>

/** Each turn's, by the editor's paths. A turn of which opencode has none gets an empty one. */
export const snapshotsOf = (
  { backend, ref, places }: Session,
  turns: readonly PastTurn[],
): Effect.Effect<Snapshots[]> =>
  Effect.forEach(
    turns,
    ({ id, acted }) =>
      Effect.map(
        acted ? Effect.orElseSucceed(backend.snapshots(ref, id, "all"), () => []) : Effect.succeed([]),
        (files) => new Map(files.map(({ path, sides }) => [respell(path, places.spellings, "editor"), sides])),
      ),
    { concurrency: 4 },
  )
