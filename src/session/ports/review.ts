// Edits that go through the editor, so that the user can review them and unsaved text counts.
import type * as Effect from "effect/Effect"
import type { Task } from "./backend.ts"

/** A tool is about to use a file, or wants to `save` it. `missed` says that opencode has written it without asking. */
export interface FileRequest {
  readonly id: string
  readonly session: string
  readonly call: string
  readonly step: "read" | "edit" | "write" | "save" | "missed"
  readonly path: string
  /** What is to be saved, and whether the tool worked from the text that we gave it. */
  readonly text?: string
  readonly viewed?: boolean
  /** When the agent's commands ran. */
  readonly commands: readonly { readonly from: number; readonly to?: number }[]
}

/** An empty one leaves the file to opencode. */
export interface FileAnswer {
  /** Its save has to come to us, or we have made it. */
  readonly reviewed?: boolean
  /** What the tool reads in place of the disk. */
  readonly text?: string
  /** These two are for the model. */
  readonly note?: string
  readonly refusal?: string
}

export interface Review {
  enable(cwd: string): Task
  answer(cwd: string, id: string, answer: FileAnswer): Task
}

/** The editor's buffers. Their text has LF and no byte-order mark. */
export interface Buffers {
  /** Undefined where the editor will not say. */
  read(path: string): Effect.Effect<string | undefined>
  /** Changes the buffer by what differs from the last read, and saves it. False for an error. */
  write(path: string, text: string): Effect.Effect<boolean>
}
