// The sessions that opencode keeps, and their history.
import type { Event, Selection } from "../model/events.ts"
import type { Task } from "./backend.ts"

export interface Ref {
  readonly id: string
  readonly cwd: string
}

export interface Info extends Ref {
  readonly title?: string
  /** The name that a script chose for it. */
  readonly alias?: string
  /** Set on a subagent's session. */
  readonly parent?: string
  /** Missing where opencode cannot tell the project by its repository or its folder. */
  readonly project?: string
  /** The folder that it began in, if it has moved since. */
  readonly home?: string
  /** The model has been told of additional directories. */
  readonly hasFolders?: boolean
  readonly selection: Selection
  readonly cost: number
  readonly created: number
  readonly updated: number
  /** Never prompted and never named. */
  readonly blank: boolean
  readonly archived: boolean
  readonly undone?: Undone
}

/** The end of the history that is set aside, until the next prompt removes it. */
export interface Undone {
  /** Its first prompt. */
  readonly from: string
  /** opencode took files back from its snapshots, and would overwrite them to bring it back. */
  readonly bySnapshot?: boolean
}

/** What we keep with a session, besides what a backend needs for itself. */
export interface Notes {
  readonly home?: string
  readonly hasFolders?: boolean
  /** The messages that the latest commands with an idempotency key have become, by the id that we gave each. */
  readonly commands?: Readonly<Record<string, string>>
  /** Digests of the files that `/undo` or `/redo` wrote last. */
  readonly restored?: Readonly<Record<string, string>>
}

export interface Stored {
  readonly events: readonly Event[]
  /** Read before the events, so an idle session's record is complete. */
  readonly busy: boolean
  /** The other sessions that are at work, which may be subagents of this one. */
  readonly othersBusy: readonly string[]
  /** When its first message was written. */
  readonly since: number
  readonly info: Info
}

/** All that has been delivered; the last prompt and what followed; or all from a time on the server's clock. */
export type Range = "all" | "last prompt" | number

export interface Page {
  readonly sessions: readonly Info[]
  readonly next?: string
}

/** A file's text before and after some turns, from opencode's snapshots. A side is null where there was no file. */
export interface Snapshot {
  readonly path: string
  /** Missing for a file that is no text. */
  readonly sides?: { readonly before: string | null; readonly after: string | null }
}

export interface Store {
  create(cwd: string, selection: Selection, alias?: string): Task<Info>
  get(session: Ref): Task<Info>
  /** `selection` is the session's own, which the server may not have heard of yet. */
  fork(session: Ref, selection: Selection, before?: string): Task<Info>
  /** Missing where a session is tied to its folder. */
  move?(session: Ref, cwd: string): Task
  rename(session: Ref, title: string): Task
  archive(session: Ref, archived: boolean): Task
  remove(session: Ref): Task
  /** Newest first, without subagents. The folder is compared as text. */
  list(cwd?: string, cursor?: string): Task<Page>
  /** The latest sessions of the folder's project, among which its other spellings and its earlier names are found. */
  neighbours(cwd: string): Task<readonly Info[]>
  children(session: Ref): Task<readonly Info[]>
  /** Returns what the server holds afterwards, which stays as it was where a selection travels with each prompt. */
  select(session: Ref, from: Selection, to: Selection): Task<Selection>
  instruct(session: Ref, key: string, text: string): Task
  notes(session: Ref): Task<Notes>
  note(session: Ref, notes: Notes): Task

  read(session: Ref, range: Range): Task<Stored>
  /** Sets a prompt and all after it aside, or brings everything back. Only `bySnapshot` lets it touch files. */
  undo(session: Ref, undone: Undone | undefined): Task
  /** Removes what has been set aside, for good. */
  commitUndo(session: Ref): Task
  /** The files that changed while a prompt's turn ran, whoever changed them. `awaited` is for a turn just over. */
  snapshots(session: Ref, prompt: string, awaited?: "any" | "all"): Task<readonly Snapshot[]>
}
