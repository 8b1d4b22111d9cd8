// The two steps of an edit through the editor: what the tool gets to see, and what is then saved.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Buffers, FileAnswer, FileRequest } from "../ports/review.ts"
import { decide, RELOAD_MS, type Look, type Meaning } from "./decide.ts"
import { dressed, undressed, type File } from "./file.ts"
import { merged } from "./merge.ts"

/** One file, and the ways to reach it. */
export interface Access {
  readonly path: string
  readonly disk: () => File | undefined
  readonly buffers: Pick<Buffers, "read">
  /** Asks the user whether the buffer should replace the disk. */
  confirm(disk: string, buffer: string): Effect.Effect<boolean>
}

/** What is remembered of a file from one step to the next. */
export interface Known {
  readonly agreed?: Look["agreed"]
  /** What a tool was last given, and what the disk held then. */
  readonly view?: { readonly text: string; readonly disk: string }
}

export interface Outcome {
  readonly known: Known
  readonly answer: FileAnswer
  /** The editor has to change its buffer like this, before the answer is given. */
  readonly write?: { readonly from: string; readonly to: string }
}

const POLL_MS = 25
/** A save strips a space at the end of a line, so it waits until the user has stopped typing. */
const STILL_MS = 700
const STILL_AFTER_SPACE_MS = 3000
const TYPING_MS = 20_000

const AGAIN = "Read the file again, and make the edit anew."
const conflictIn = (path: string): string =>
  `${path} has unsaved text in the editor, and has also been changed on disk.`

interface Seen {
  readonly meaning: Meaning
  readonly disk: File
  readonly buffer: string
  readonly agreed?: Look["agreed"]
}

/** Undefined for a file that is left to opencode. */
const look = Effect.fnUntraced(function* (
  { path, disk: onDisk, buffers }: Access,
  agreed: Known["agreed"],
  { commands }: FileRequest,
): Effect.fn.Return<Seen | undefined> {
  // A file's time may lie in the future, or it may be written all the time.
  const patience = (yield* Clock.currentTimeMillis) + 2 * RELOAD_MS
  for (; ; yield* Effect.sleep(POLL_MS)) {
    const before = onDisk()
    const buffer = before && (yield* buffers.read(path))
    const disk = onDisk()
    if (!disk || buffer === undefined) return undefined
    const now = yield* Clock.currentTimeMillis
    const meaning = decide({ disk, buffer, agreed, now, commands })
    if (meaning === "never reloads") return undefined
    if (meaning !== "perhaps stale" && disk.stamp === before?.stamp)
      return { meaning, disk, buffer, agreed: meaning === "clean" ? disk : agreed }
    if (now > patience) return { meaning: "conflict", disk, buffer, agreed }
  }
})

export const view = (access: Access, known: Known, request: FileRequest): Effect.Effect<Outcome> =>
  Effect.map(look(access, known.agreed, request), (seen): Outcome => {
    if (!seen) return { known: { agreed: known.agreed }, answer: {} }
    const { meaning, disk, buffer, agreed } = seen
    const { path } = access
    if (meaning === "conflict") {
      const refusal = `${conflictIn(path)} It was not edited. Ask the user to save or discard their changes.`
      const answer = request.step === "read" ? { note: `${conflictIn(path)} This is the text on disk.` } : { refusal }
      return { known: { agreed }, answer }
    }
    if (request.step === "write" && meaning !== "clean" && known.view?.text !== buffer)
      return { known, answer: { refusal: `${path} has unsaved text in the editor that you have not seen. ${AGAIN}` } }
    const text = meaning === "clean" ? undefined : dressed(buffer, disk)
    return { known: { agreed, view: { text: buffer, disk: disk.text } }, answer: { reviewed: true, text } }
  })

export const save = Effect.fnUntraced(function* (
  access: Access,
  { agreed, view: given }: Known,
  request: FileRequest,
): Effect.fn.Return<Outcome> {
  const { path } = access
  const wanted = undressed(request.text ?? "")
  const refuse = (why: string): Outcome => ({ known: { agreed }, answer: { refusal: `The edit was not made. ${why}` } })
  const began = yield* Clock.currentTimeMillis
  for (let still = { buffer: "", since: began }; ; yield* Effect.sleep(4 * POLL_MS)) {
    const seen = yield* look(access, agreed, request)
    agreed = seen?.agreed ?? agreed
    const now = yield* Clock.currentTimeMillis
    const keepsForm =
      wanted?.bom === seen?.disk.bom && (wanted?.crlf === seen?.disk.crlf || !wanted?.text.includes("\n"))
    if (!seen || !wanted || !given || !keepsForm) {
      if (given && access.disk()?.text !== given.disk) return refuse(`${path} has changed meanwhile. ${AGAIN}`)
      return { known: { agreed }, answer: {} }
    }
    const { meaning, disk, buffer } = seen
    if (meaning === "conflict") return refuse(`${conflictIn(path)} Ask the user to save or discard their changes.`)
    const to = merged(request.viewed ? given.text : given.disk, wanted.text, buffer)
    if (to === undefined) return refuse(`The same lines of ${path} were changed meanwhile. ${AGAIN}`)
    if (meaning === "unclear") {
      if (!(yield* access.confirm(disk.text, buffer)))
        return refuse(`The user does not want their unsaved text in ${path} saved.`)
      agreed = disk
      continue
    }
    if (buffer !== still.buffer) still = { buffer, since: now }
    const spaces = (text: string): number => text.match(/\S[ \t]+$/gm)?.length ?? 0
    const pause = meaning === "clean" ? 0 : spaces(buffer) > spaces(disk.text) ? STILL_AFTER_SPACE_MS : STILL_MS
    if (now - still.since >= pause)
      return { known: { agreed }, answer: { reviewed: true }, write: { from: buffer, to } }
    if (now - began > TYPING_MS && now === still.since) return refuse(`The user is typing in ${path}. Try again later.`)
  }
})

/** What the editor's write has left on disk. */
export function afterWrite(path: string, disk: File | undefined, { text = "" }: FileRequest): Outcome {
  const same = disk?.text === undressed(text)?.text
  const note = `${path} now differs from what you wrote: the editor has formatted it, or the user has changed it too. Read it again before you edit it further.`
  return { known: { agreed: disk }, answer: { reviewed: true, note: same ? undefined : note } }
}
