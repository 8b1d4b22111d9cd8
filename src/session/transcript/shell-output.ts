// Command output is not on the feed, so it is paged by cursor, and only as fast as the editor reads.
import * as Effect from "effect/Effect"
import { exited } from "../background.ts"
import { show } from "../following.ts"
import type { Call } from "../model/content.ts"
import type { Event } from "../model/events.ts"
import type { OutputPage } from "../ports/work.ts"
import { abort, ensure, start, timer, type Job, type State } from "../state.ts"
import { skipped } from "./printed.ts"

export interface Output {
  readonly call: string
  readonly session: string
  readonly cwd: string
  readonly shell: string
  cursor: number
  /** Some was skipped already, so only its end is still of use. */
  placeLost?: boolean
  /** Set while it is read to its present end, which something waits for. */
  flushing?: { end: number }
  /** Whether that worked. */
  flushed?: boolean
  /** Its call has returned, and the command goes on. */
  background?: boolean
  /** Such a command has ended. */
  exit?: { readonly code?: number }
}

const POLL_MS = 100
const SLOW_POLL_MS = 1000
/** No editor keeps more. Past it, and for an editor without terminals, only the latest output is sent. */
const WHOLE_BYTES = 16 * 1024 * 1024
const TAIL_BYTES = 32 * 1024
/** How long the live output may stand still, for the sake of getting it whole. */
const OUTRUN_MS = 10_000

const keyOf = (call: string): string => `output ${call}`

const skipAhead = timer((state) => {
  for (const update of state.transcript.calls.skipAhead()) show(state, update)
})

export function followOutput(state: State, { session, call }: Event & { type: "call" }): void {
  const { calls } = state.transcript
  if (calls.isOutrun) ensure(state, "skip output", skipAhead, OUTRUN_MS)
  const runsOn = call.background && state.editor?.can.background && state.background.has(call.shell ?? "")
  if (!call.shell || state.outputs.has(call.id) || !(calls.isOpen(call.id) || runsOn)) return
  const output = { call: call.id, session, cwd: calls.cwdOf(session), shell: call.shell, cursor: 0, background: runsOn }
  state.outputs.set(call.id, output)
  readOn(state, output, POLL_MS)
}

export function afterCall(state: State, { id, background }: Call): void {
  const output = state.outputs.get(id)
  if (output && background && state.editor?.can.background) output.background = true
  else if (output) drop(state, output)
}

/** Where a command's result holds only the end of its output, the rest is paged first. Undefined until then. */
export function withOutput(state: State, event: Event): Event | undefined {
  if (event.type !== "call" || !event.call.end || !event.call.output?.partial) return event
  const { id, output: snapshot } = event.call
  const sent = state.transcript.calls.printedBy(id)
  if (!state.outputs.has(id) && snapshot.file && sent && state.backend?.local && state.reading?.source !== "replayed")
    state.outputs.set(id, {
      call: id,
      session: event.session,
      cwd: state.ref.cwd,
      shell: snapshot.file,
      cursor: sent.bytes,
      placeLost: !sent.exact,
    })
  const output = state.outputs.get(id)
  if (!output || output.flushed === false) return event
  if (output.flushed && output.exit) return { ...event, call: { ...event.call, output: undefined } }
  if (!output.exit) flush(state, Object.assign(output, { exit: {}, flushed: undefined }))
  return undefined
}

/** A background shell has ended. */
export function endOutput(state: State, call: string, { shell, exit }: { shell: string; exit?: number }): void {
  const output = state.outputs.get(call)
  if (output && state.backend && state.reading?.source !== "replayed" && !state.background.get(shell)?.stopping)
    return output.exit ? undefined : flush(state, Object.assign(output, { exit: { code: exit } }))
  if (output) drop(state, output)
  exited(state, shell, exit)
}

/** opencode deletes a command's output when it is interrupted. */
export function flushOutputs(state: State): void {
  for (const output of state.outputs.values()) if (!output.flushing && !output.exit) flush(state, output)
}

export const isFlushing = ({ outputs }: State): boolean => outputs.values().some(({ flushing }) => flushing)

export function dropOutputs(state: State): void {
  for (const output of state.outputs.values()) drop(state, output)
}

function drop(state: State, { call }: Output): void {
  state.outputs.delete(call)
  abort(state, keyOf(call))
}

function flush(state: State, output: Output): void {
  output.flushing = { end: Infinity }
  readOn(state, output, 0)
}

function readOn(state: State, output: Output, delay: number): void {
  if (!state.backend || !state.editor) return finish(state, output, false)
  start(state, keyOf(output.call), page, { output, cursor: output.cursor, delay, final: output.exit !== undefined })
}

const page: Job<{ output: Output; cursor: number; delay: number; final: boolean }, OutputPage> = {
  run: Effect.fnUntraced(function* ({ backend, editor }, { output, cursor, delay, final }) {
    const { cwd, shell, placeLost } = output
    if (delay > 0) yield* Effect.sleep(delay)
    yield* editor.room
    const next = yield* backend.output(cwd, shell, cursor, final)
    const { terminals } = editor.can
    if (!placeLost && ((terminals && next.size <= WHOLE_BYTES) || next.size - next.cursor <= TAIL_BYTES)) return next
    const file = terminals ? yield* backend.outputFile(cwd, shell) : undefined
    const tail = yield* backend.output(cwd, shell, Math.max(0, next.size - TAIL_BYTES), final)
    return {
      ...tail,
      text: (cursor === 0 && !placeLost ? next.text : "") + skipped(file) + tail.text.replace(/^\ufffd+/, ""),
    }
  }),
  done(state, { text, cursor, size }, { output }) {
    const { call, session, background, flushing } = output
    const child = session === state.ref.id ? undefined : session
    const updates = background
      ? [{ type: "output", call, text, child } as const]
      : state.transcript.calls.print(call, text)
    if (text) for (const update of updates) show(state, update)
    output.cursor = cursor
    if (flushing) flushing.end = Math.min(flushing.end, size)
    if (flushing && (!text || cursor >= flushing.end)) finish(state, output, true)
    else if (flushing || (text && cursor < size)) readOn(state, output, 0)
    else readOn(state, output, background || size > WHOLE_BYTES ? SLOW_POLL_MS : POLL_MS)
  },
  failed: (state, _, { output }) => finish(state, output, false),
}

function finish(state: State, output: Output, flushed: boolean): void {
  output.flushing = undefined
  output.flushed = flushed
  if (!output.exit) return flushed ? readOn(state, output, POLL_MS) : undefined
  if (!output.background) return
  drop(state, output)
  exited(state, output.shell, output.exit.code)
}
