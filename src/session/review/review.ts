// Answers the plugin's requests about files. While review is on, the editor is the only one to write them.
import * as Effect from "effect/Effect"
import { quoted } from "../model/content.ts"
import { respell, within } from "../model/paths.ts"
import type { Backend } from "../ports/backend.ts"
import type { Editor } from "../ports/editor.ts"
import type { FileAnswer, FileRequest } from "../ports/review.ts"
import { announceChoices } from "../settings.ts"
import { abort, refOf, start, warn, type Job, type State } from "../state.ts"
import { hunksBetween } from "../transcript/hunks.ts"
import type { Turn } from "../turn/turn.ts"
import { fileAt, type File } from "./file.ts"
import { editsBetween, rejectionIn, standsIn, type Edit } from "./rejections.ts"
import { afterWrite, save, view, type Access, type Known, type Outcome } from "./steps.ts"

export interface Reviewing {
  /** These two go by the editor's path. */
  readonly known: Map<string, Known>
  readonly edits: Map<string, readonly Edit[]>
  /** Those that have not been answered, by id. `writing` ones have gone to the editor, and cannot be taken back. */
  readonly open: Map<string, { readonly request: FileRequest; readonly turn?: Turn; writing?: boolean }>
  /** A request is repeated until the plugin has its answer. */
  readonly answered: Map<string, FileAnswer>
}

export const blankReviewing = (): Reviewing => ({
  known: new Map(),
  edits: new Map(),
  open: new Map(),
  answered: new Map(),
})

const READ_MS = 5000
const WRITE_MS = 30_000
const ANSWERS_KEPT = 50

/** Why review cannot work here. */
export function obstacleTo(backend: Backend | undefined, editor: Editor): string | undefined {
  if (!editor.buffers) return "it needs Zed"
  if (backend?.kind !== "private") return "it needs a private server, without --server or --shared"
  return backend.review ? undefined : "it needs opencode 2"
}

export function turnOff(state: State, why: string): void {
  if (state.settings.review !== "on") return
  state.settings.review = "off"
  warn(state, `Review is now off, as ${why}. opencode writes its edits straight to disk.`)
  announceChoices(state)
}

export function receiveFileRequest(state: State, request: FileRequest): void {
  const { open, answered, known } = state.reviewing
  const given = answered.get(request.id)
  if (given || open.has(request.id)) return given && reply(state, request, given)
  const path = respell(request.path, state.places.spellings, "editor")
  if (request.step === "missed") turnOff(state, "this opencode writes files in a way that it cannot follow")
  // The editor may yet apply a write that it has not answered, on top of any other.
  if (state.jobs.has(`write ${path}`) && request.step !== "read")
    return reply(state, request, {
      refusal: `The editor is still busy with the last edit of ${path}. Try again later.`,
    })
  // The record can tell of a call's end before the feed's last requests have been taken.
  const idle = !state.busy && !state.position.underway.has(request.session)
  const over = idle || state.transcript.calls.hasEnded(request.call)
  if (state.turn?.stop || state.muted || over) return reply(state, request, { refusal: "The turn has been stopped." })
  const on = state.settings.review === "on" || request.step === "save"
  if (!on || !state.editor?.buffers || state.jobs.has(`write ${path}`)) {
    known.delete(path)
    return reply(state, request, {})
  }
  open.set(request.id, { request, turn: state.turn })
  start(state, `file ${request.id}`, looking, { request, path, known: known.get(path) ?? {}, root: state.places.root })
}

interface About {
  readonly request: FileRequest
  readonly path: string
}

function accessTo(path: string, editor: Editor, root: string, silent: () => void): Access {
  const read = (): Effect.Effect<string | undefined> =>
    Effect.timeoutOrElse(editor.buffers?.read(path) ?? Effect.undefined, {
      duration: READ_MS,
      orElse: () => Effect.sync(() => void silent()),
    })
  const name = within(root, path) ?? path
  const confirm: Access["confirm"] = (disk, buffer) =>
    Effect.map(
      editor.confirm({
        title: `Save your unsaved text in ${name} with the agent's edit?`,
        text: `The editor's ${quoted(name)} differs from the file on disk as shown. The edit would save it.`,
        changes: [{ path, operation: "modify", hunks: hunksBetween(disk, buffer) }],
        options: [
          { id: "once", name: "Save and edit", agrees: true },
          { id: "reject", name: "Leave the file alone", agrees: false },
        ],
      }),
      (chosen) => chosen === "once",
    )
  return { path, disk: () => fileAt(path), buffers: { read }, confirm }
}

const looking: Job<About & { known: Known; root: string }, Outcome | "silent"> = {
  run: ({ editor }, { request, path, known, root }, tell) =>
    (request.step === "save" ? save : view)(
      accessTo(path, editor, root, () => tell("silent")),
      known,
      request,
    ),
  done(state, outcome, { request, path }) {
    if (outcome === "silent") return turnOff(state, "the editor did not answer a read")
    const { known, edits, open } = state.reviewing
    const { answer, write } = outcome
    known.set(path, outcome.known)
    if (write) {
      Object.assign(open.get(request.id) ?? {}, { writing: true })
      return start(state, `write ${path}`, writing, { request, path, ...write })
    }
    const rejection = outcome.known.view && rejectionIn(path, outcome.known.view.text, edits.get(path) ?? [])
    if (rejection) edits.delete(path)
    reply(state, request, rejection ? { ...answer, note: rejection } : answer)
  },
}

const writing: Job<About & { from: string; to: string }, { disk?: File; saved: boolean } | "late"> = {
  run: ({ editor }, { path, to }, tell) =>
    Effect.raceFirst(
      Effect.map(editor.buffers?.write(path, to) ?? Effect.succeed(false), (saved) => ({ saved, disk: fileAt(path) })),
      Effect.andThen(
        Effect.delay(
          Effect.sync(() => tell("late")),
          WRITE_MS,
        ),
        Effect.never,
      ),
    ),
  done(state, result, { request, path, from, to }) {
    const { known, edits, open } = state.reviewing
    const saved = result !== "late" && (result.saved || result.disk?.text === to)
    if (saved) {
      const outcome = afterWrite(path, result.disk, request)
      known.set(path, outcome.known)
      edits.set(path, [...standsIn(to, edits.get(path) ?? []), ...editsBetween(from, to)])
      return open.has(request.id) ? reply(state, request, outcome.answer) : undefined
    }
    // The buffer may hold the edit all the same, so it is never written a second time.
    const what = result === "late" ? "did not answer a write" : "could not save a file"
    turnOff(state, `the editor ${what}`)
    const refusal = `The editor ${what}, so ${path} may or may not have this edit. Read it again before you retry.`
    if (open.has(request.id)) reply(state, request, { refusal })
  },
}

function reply(state: State, request: FileRequest, answer: FileAnswer): void {
  const { open, answered } = state.reviewing
  open.delete(request.id)
  answered.set(request.id, answer)
  for (const id of answered.keys()) if (answered.size > ANSWERS_KEPT) answered.delete(id)
  start(state, `file ${request.id}`, replying, { id: request.id, answer, cwd: refOf(state, request.session).cwd })
}

const replying: Job<{ cwd: string; id: string; answer: FileAnswer }> = {
  run: ({ backend }, { cwd, id, answer }) => backend?.review?.answer(cwd, id, answer) ?? Effect.void,
  done() {},
}

/** Once the work has been stopped or has ended, nothing more goes to the editor. */
export function advanceReview(state: State): void {
  for (const { request, turn, writing: sent } of state.reviewing.open.values()) {
    if (!state.closed && (!turn || (turn === state.turn && !turn.stop))) continue
    abort(state, `file ${request.id}`)
    const fate = sent ? "The editor may have made the edit." : "The file was not changed."
    reply(state, request, { refusal: `The turn has been stopped. ${fate}` })
  }
}

/** What the model should know before its next turn. Each rejection is told once. */
export const rejectionsOf = (edits: Reviewing["edits"]): [path: string, note: string][] =>
  [...edits].flatMap(([path, made]): [string, string][] => {
    const note = rejectionIn(path, fileAt(path)?.text ?? "", made)
    return note ? [[path, note]] : []
  })
