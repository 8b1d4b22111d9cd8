// Puts opencode's asks to the user, one dialog at a time. An ask ends only on an event: an answer that the server has
// confirmed, a cancel, or the end of its call, session or server.
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { changedSince, inspect, needsInspection, type Inspection } from "./files/inspection.ts"
import { pass } from "./following.ts"
import type { Call } from "./model/content.ts"
import type { Ask } from "./model/events.ts"
import { failure } from "./model/failure.ts"
import { BYSTANDERS } from "./model/rejects.ts"
import type { Spelling } from "./model/paths.ts"
import type { Reply } from "./ports/work.ts"
import { abort, ensure, refOf, start, type Job, type State } from "./state.ts"
import { failWork } from "./turn/cancel.ts"

export interface Asked {
  readonly ask: Ask
  /** `early`: its call has yet to be shown. `rejected`: the reject waits for the user to see the session's other asks. */
  stage: "early" | "inspecting" | "waiting" | "put" | "rejected" | "replying" | "over"
  call?: Call
  inspection?: Inspection
  reply?: Reply
  /** How often the record has been read for its call. */
  looks: number
}

/** After a gap an ask's call, or the end of the text before that, may be just behind it on the feed or in the record. */
const LOOKS_MS = [50, 450, 1500]
const RETRIES = Schedule.exponential(100).pipe(Schedule.upTo({ times: 3 }))

export function raise(state: State, ask: Ask): void {
  if (state.asks.has(ask.id) || state.settledAsks.has(ask.id) || state.closed) return
  if (state.transcript.calls.knows(ask.session)) state.asks.set(ask.id, { ask, stage: "early", looks: 0 })
}

/** It has been answered, here or elsewhere. */
export function settle(state: State, id: string): void {
  state.settledAsks.add(id)
  // A reply of ours has more to tell when it returns.
  if (state.asks.get(id)?.stage === "replying") return
  if (state.asks.delete(id)) abort(state, `ask ${id}`)
}

/** Takes the server's list, which is newer than all that the feed has told us so far. */
export function reconcile(state: State, listed: readonly Ask[]): void {
  for (const id of [...state.asks.keys()]) if (!listed.some((ask) => ask.id === id)) settle(state, id)
  for (const ask of listed) raise(state, ask)
}

export function withdrawDialogs(state: State): void {
  for (const asked of state.asks.values()) if (asked.stage === "put") leave(state, asked, "waiting")
}

/** A new view has to be shown their calls first. */
export function putAgain(state: State): void {
  for (const asked of state.asks.values())
    if (asked.stage === "put" || asked.stage === "waiting") leave(state, asked, "early")
}

/** Ends those that are over for the editor, and returns them, since the server may still list them. */
export function dismissAsks(state: State, all: boolean): Ask[] {
  const { calls } = state.transcript
  const over = [...state.asks.values()].filter(
    ({ ask, stage }) => stage !== "replying" && (all || !calls.isOpen(ask.call ?? "")),
  )
  for (const { ask } of over) settle(state, ask.id)
  return over.map(({ ask }) => ask)
}

function leave(state: State, asked: Asked, stage: Asked["stage"]): void {
  abort(state, `ask ${asked.ask.id}`)
  asked.stage = stage
}

export function advanceAsks(state: State): void {
  if (state.asks.size === 0) return
  if (!state.backend) return void dismissAsks(state, true)
  const { calls } = state.transcript
  const all = [...state.asks.values()]
  for (const asked of all) if (asked.stage !== "replying" && calls.hasEnded(asked.ask.call)) leave(state, asked, "over")
  if (state.turn?.stop || state.muted) return withdrawDialogs(state)
  if (state.reading) return
  for (const asked of all) {
    // Its reply failed, and its work has outlived the stop that followed.
    if (asked.stage === "over" && calls.isOpen(asked.ask.call ?? "") && state.chores.length === 0)
      asked.stage = "waiting"
    if (asked.stage === "early") introduce(state, asked)
    const given = (asked.stage === "waiting" || asked.stage === "put") && replyWithoutAsking(state, asked)
    if (given) answer(state, asked, given)
  }
  // A reject or an "always" settles other asks too, so no dialog opens until its effect is known.
  const blocked = all.some(({ stage, reply }) => stage === "put" || (stage === "replying" && reply?.type !== "once"))
  const next = blocked ? undefined : all.find(({ stage }) => stage === "waiting" || stage === "inspecting")
  if (next?.stage === "waiting" && next.call) {
    next.stage = "put"
    const child = next.ask.session === state.ref.id ? undefined : next.ask.session
    start(state, `ask ${next.ask.id}`, dialog, { asked: next, call: next.call, child })
  }
  for (const asked of all) if (asked.stage === "rejected") sendReject(state, asked, all)
}

function introduce(state: State, asked: Asked): void {
  const { ask, looks } = asked
  const { transcript, setup, places } = state
  const early = transcript.holdsCalls || (ask.call !== undefined && !transcript.calls.isOpen(ask.call))
  const wait = LOOKS_MS[looks]
  if (early && wait !== undefined) return ensure(state, `ask ${ask.id}`, lookForCall, { asked, wait })
  for (const news of transcript.release()) pass(state, news)
  const { call, updates } = transcript.calls.askedAbout(ask)
  for (const update of updates) pass(state, update)
  asked.call = call
  leave(state, asked, needsInspection(ask) && !asked.inspection ? "inspecting" : "waiting")
  const folders = [places.root, ...(setup?.directories ?? [])]
  if (asked.stage === "inspecting")
    start(state, `ask ${ask.id}`, inspectFiles, { asked, call, folders, spellings: places.spellings })
}

const lookForCall: Job<{ asked: Asked; wait: number }> = {
  run: (_, { wait }) => Effect.sleep(wait),
  done(state, _, { asked }) {
    if (++asked.looks < LOOKS_MS.length) state.recordDue = true
  },
}

const inspectFiles: Job<{ asked: Asked; call: Call; folders: string[]; spellings: readonly Spelling[] }, Inspection> = {
  run: (_, { asked, call, folders, spellings }) => Effect.sync(() => inspect(asked.ask, call, folders, spellings)),
  done({ reviewing }, inspection, { asked }) {
    // An edit through the editor is merged with what was saved meanwhile.
    const digests = inspection.digests.filter(([path]) => !reviewing.known.get(path)?.view)
    Object.assign(asked, { inspection: { ...inspection, digests }, stage: "waiting" })
  },
}

/** Approving by answering, and never by a rule, leaves the user's deny rules in force. */
function replyWithoutAsking({ settings: { approval } }: State, { ask, inspection }: Asked): Reply | undefined {
  if (ask.type !== "permission") return undefined
  if (inspection?.refusal) return { type: "reject", message: inspection.refusal }
  const covered = ask.action === "external_directory" || (approval === "edits" && !inspection?.sensitive)
  return approval === "auto" || (covered && inspection?.inWorkspace) ? { type: "once" } : undefined
}

const dialog: Job<{ asked: Asked; call: Call; child?: string }, Reply> = {
  run: ({ editor }, { asked, call, child }) =>
    Effect.map(editor.ask(asked.ask, call, child), (reply) => {
      const changed = reply.type !== "reject" && asked.inspection && changedSince(asked.inspection)
      return changed ? { type: "reject", message: changed } : reply
    }),
  done: (state, reply, { asked }) => answer(state, asked, reply),
}

function answer(state: State, asked: Asked, reply: Reply): void {
  asked.reply = reply
  if (reply.type === "reject" && asked.ask.type === "permission") return leave(state, asked, "rejected")
  sendReply(state, asked, reply)
}

/** opencode rejects all of a session's asks with one, and gives each the same message. So that goes last, and names them. */
function sendReject(state: State, asked: Asked, all: readonly Asked[]): void {
  const siblings = all.filter(
    ({ ask, stage }) => ask.session === asked.ask.session && ask.type === "permission" && stage !== "over",
  )
  if (siblings.some(({ stage }) => stage !== "rejected")) return
  const reasons = new Set(siblings.map(({ reply }) => (reply?.type === "reject" ? reply.message : "")))
  sendReply(state, asked, { type: "reject", message: [...reasons].join("\n") + BYSTANDERS })
}

function sendReply(state: State, asked: Asked, reply: Reply): void {
  const { ask } = asked
  asked.stage = "replying"
  const others = reply.type === "once" ? [] : [...state.asks.keys()].filter((id) => id !== ask.id)
  start(state, `ask ${ask.id}`, replying, { ask, reply, others, cwd: refOf(state, ask.session).cwd })
}

const replying: Job<{ ask: Ask; reply: Reply; others: readonly string[]; cwd: string }, readonly Ask[]> = {
  run: ({ backend }, { ask, reply, others, cwd }) =>
    Effect.suspend(() => backend.reply(cwd, ask, reply)).pipe(
      // The server does not take the answer, and the model should know why it has none.
      Effect.catchIf(
        ({ status }) => status === 400,
        ({ message }) => backend.reply(cwd, ask, { type: "reject", message }),
      ),
      Effect.retry({ schedule: RETRIES, while: ({ errorName }) => errorName === "server.error" }),
      Effect.andThen(others.length > 0 ? backend.asks(cwd) : Effect.succeed([])),
    ),
  done(state, listed, { ask, others }) {
    state.asks.delete(ask.id)
    for (const id of [ask.id, ...others]) if (id === ask.id || !listed.some((open) => open.id === id)) settle(state, id)
  },
  failed(state, cause, { ask }) {
    const asked = state.asks.get(ask.id)
    if (asked) asked.stage = "over"
    // Left unanswered, it would hold the turn for good.
    if (state.settledAsks.has(ask.id) || !state.backend) return
    const text = `The turn was stopped, because the answer to its ask did not reach opencode. ${cause.message}`
    failWork(state, failure(cause.errorName, text), true)
  },
}
