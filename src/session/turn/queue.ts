// Prompts wait here for their own turn. One never joins other work, and is sent only when all is ready for it.
import * as Effect from "effect/Effect"
import { putAgain } from "../asks.ts"
import { intentOf, REWIND, type Intent } from "../commands/index.ts"
import { beginCommand } from "../commands/running.ts"
import { isUpToDate } from "../following.ts"
import { configuredProblems, restoreServers, serversReady } from "../mcp.ts"
import { NO_TOKENS } from "../model/content.ts"
import type { Selection } from "../model/events.ts"
import { DELETED, Failure, failure, invalid, NO_PROVIDER } from "../model/failure.ts"
import type { Catalog } from "../ports/catalog.ts"
import type { Answer } from "../ports/editor.ts"
import type { McpStatus } from "../ports/mcp.ts"
import type { Prompt, RequestOf } from "../ports/requests.ts"
import type { Info } from "../ports/store.ts"
import type { Input } from "../ports/work.ts"
import { rejectionsOf, turnOff, type Reviewing } from "../review/review.ts"
import { announceChoices, chosen, isSameSelection, modelOf, useCatalog, warnOfConfiguration } from "../settings.ts"
import { abort, ensure, refuse, respond, send, warn, type Job, type State } from "../state.ts"
import { hasLimits, startClock, tightest } from "./budget.ts"
import { endingNote } from "./notes.ts"
import { giveUpSteers, type Steer } from "./steering.ts"
import { outputFormat, type OutputFormat } from "./structured-output.ts"
import { submit } from "./submission.ts"
import { beginTurn } from "./turn.ts"

export interface Waiting {
  readonly request: RequestOf<"prompt" | "rewind" | "fork" | "settle">
  readonly intent?: Intent
  /** What the editor showed when it was sent. */
  readonly selection: Selection
  readonly steers: Steer[]
  /** Retries with the same key, which get the same response. */
  readonly retries: RequestOf<"prompt">[]
  prepared?: { readonly id: string; readonly format?: OutputFormat; readonly rejections: readonly [string, string][] }
  responded?: boolean
}

export const unsent = (ending: Answer["ending"], model?: string): Answer => ({
  ending,
  usage: NO_TOKENS,
  cost: 0,
  model,
  text: "",
  files: [],
})

export const promptOf = (waiting?: Waiting): Prompt | undefined =>
  waiting?.request.type === "prompt" ? waiting.request.prompt : undefined

export function enqueue(state: State, request: Waiting["request"]): void {
  const { turn, command, queue, settings } = state
  if (request.type === "prompt" && request.prompt.key !== undefined) {
    const { key } = request.prompt
    // An earlier run of ours may have sent it.
    const id = state.backend?.inputId(`${state.ref.id} ${key}`) ?? ""
    const known = state.keys.get(key) ?? (turn?.accepted && turn.inputs.has(id) ? id : undefined)
    if (known !== undefined) return respond(state, request, { accepted: known })
    const first = [turn?.prompt, command?.waiting, ...queue].find((each) => promptOf(each)?.key === key)
    if (first) return void first.retries.push(request)
  }
  let intent: Intent | undefined = request.type === "rewind" ? { type: "own", command: REWIND, text: "" } : undefined
  if (request.type === "prompt") intent = intentOf(request.prompt.blocks, settings.catalog.commands, settings.shown)
  const switched = intent?.mode === undefined ? undefined : chosen(settings, { option: "mode", value: intent.mode })
  if (switched instanceof Failure) return refuse(state, request, switched)
  if (switched) state.settings = switched
  if (switched) announceChoices(state)
  queue.push({ request, intent, selection: state.settings.shown, steers: [], retries: [] })
  // Some editors ignore an ask outside a turn, so a new prompt puts them all again.
  if (request.type === "prompt" && turn?.origin !== "prompt" && queue.length === 1) putAgain(state)
}

const onlyLooks = ({ intent }: Waiting): boolean => intent?.type === "own" && !intent.command.needsIdle

export const needsLock = (waiting?: Waiting): boolean => waiting?.intent !== undefined && !onlyLooks(waiting)

export function advanceQueue(state: State): void {
  const { turn, queue, jobs } = state
  const [next] = queue
  if (!next || state.command || state.closed || turn?.origin === "prompt" || jobs.has("hand over")) return
  if (state.options.keepRunning && state.requests[0]?.type === "close" && next.intent?.type !== "own") return
  const { request, intent, selection } = next
  if (request.type === "settle") return (queue.shift(), respond(state, request, undefined))
  if (state.deleted) return answerUnsent(state, next, DELETED.with({ accepted: false }))
  if (!state.holdsServer || state.feedDown || !isUpToDate(state)) return
  if (state.chores.length > 0 || turn?.stop) return
  if (request.type === "fork") return ensure(state, "prepare", fork, { next, before: request.before })
  if (intent?.type === "own" && onlyLooks(next)) return beginCommand(state, next, intent)
  if (turn || !state.holdsLock || state.handled < state.backlog.length || jobs.has("select")) return
  // An execution that has delivered nothing, or whose end we have missed.
  if (state.busy) return ensure(state, "prepare", awaitIdle, undefined)
  if (intent?.type === "own") return beginCommand(state, next, intent)
  const { held, catalog, loginDoubtful } = state.settings
  const reload = loginDoubtful || catalog.models.length === 0
  if (!next.prepared)
    return ensure(state, "prepare", prepare, {
      next,
      held,
      to: selection,
      reload,
      mcp: state.mcp.length > 0,
      first: !state.settings.looked,
      edits: state.settings.review === "on" ? state.reviewing.edits : undefined,
    })
  if (intent && request.type === "prompt" && serversReady(state)) begin(state, next, request, intent, next.prepared)
}

const awaitIdle: Job = {
  run: ({ backend, ref }) => backend.wait(ref),
  done: (state) => void Object.assign(state, { busy: false, recordDue: true }),
  failed: (state, cause) => state.queue[0] && answerUnsent(state, state.queue[0], cause.with({ accepted: false })),
}

interface Prepared {
  readonly id: string
  readonly format?: OutputFormat
  readonly catalog: Catalog
  readonly held: Selection
  readonly servers: readonly McpStatus[]
  readonly warnings: readonly string[]
  /** Missing where review is on and our plugin does not answer. */
  readonly rejections?: readonly [path: string, note: string][]
  /** The message that a prompt with this key has become before. */
  readonly repeated?: string
}

const prepare: Job<
  {
    next: Waiting
    held: Selection
    to: Selection
    reload: boolean
    mcp: boolean
    first: boolean
    edits?: Reviewing["edits"]
  },
  Prepared
> = {
  run: Effect.fnUntraced(function* ({ backend, ref }, { next, held, to, reload, mcp, first, edits }) {
    const { outputSchema, key } = promptOf(next) ?? {}
    const format = outputSchema === undefined ? undefined : yield* outputFormat(outputSchema)
    if (reload) yield* backend.reload(ref.cwd)
    const catalog = yield* backend.catalog(ref.cwd)
    if (catalog.models.length === 0) return yield* NO_PROVIDER
    if (!catalog.models.some(({ id }) => id === to.model))
      return yield* failure(
        "config.invalid",
        `The model "${to.model}" is not available. Pick another, or correct "model" in opencode.json.`,
      )
    if (!isSameSelection(held, to)) held = yield* backend.select(ref, held, to)
    const servers = mcp ? yield* backend.servers(ref) : []
    const warnings = first ? yield* configuredProblems(backend, ref, catalog.servers) : []
    const id = backend.inputId(key === undefined ? undefined : `${ref.id} ${key}`)
    const reviews = !edits || (yield* Effect.isSuccess(backend.review?.enable(ref.cwd) ?? Effect.void))
    return {
      id,
      rejections: reviews ? rejectionsOf(edits ?? new Map()) : undefined,
      format,
      catalog,
      held,
      servers,
      warnings,
      repeated:
        key === undefined
          ? key
          : (yield* backend.isDelivered(ref, id))
            ? id
            : (yield* backend.notes(ref)).commands?.[id],
    }
  }),
  done(state, { id, format, catalog, held, servers, warnings, repeated, rejections }, { next, to }) {
    const { settings } = state
    Object.assign(settings, { held, looked: true, loginDoubtful: false, changed: settings.shown !== to })
    useCatalog(state, catalog)
    restoreServers(state, servers)
    for (const text of warnings) warn(state, text)
    if (!rejections) turnOff(state, "opencode has not loaded the plugin for it")
    next.prepared = { id, format, rejections: rejections ?? [] }
    if (!repeated || state.queue[0] !== next) return
    state.queue.shift()
    giveUpSteers(state, next)
    for (const request of [next.request, ...next.retries])
      if (request.type === "prompt") respond(state, request, { accepted: repeated })
  },
  failed: (state, cause, { next }) => answerUnsent(state, next, cause.with({ accepted: false })),
}

function begin(
  state: State,
  next: Waiting,
  { name, prompt }: RequestOf<"prompt">,
  input: Input,
  { id, format, rejections }: NonNullable<Waiting["prepared"]>,
): void {
  const { settings, options, setup } = state
  const { selection } = next
  const budget = tightest(options.budget, setup?.budget, prompt.budget)
  if (options.keepRunning && hasLimits(budget))
    return answerUnsent(
      state,
      next,
      invalid("A budget cannot be combined with --keep-running, since nobody would enforce it."),
    )
  state.queue.shift()
  state.editor = state.views.get(name) ?? state.editor
  settings.prompted = isSameSelection(settings.held, selection) ? undefined : selection
  if (state.withheld)
    warn(state, "opencode went on for a while after the last answer. Load the session again to see what it did.")
  state.withheld = false
  warnOfConfiguration(state)
  const model = modelOf(settings, selection)
  const images = prompt.blocks.some((block) => block.type === "media" && block.mime.startsWith("image/"))
  state.hasMedia ||= prompt.blocks.some(({ type }) => type === "media")
  if (model && !model.images && images) warn(state, `${model.name} cannot see the attached image.`)
  const turn = beginTurn(state, { origin: "prompt", id, prompt: next, selection, budget, gap: false })
  startClock(state, turn)
  if (input.type !== "prompt") return submit(state, turn, input, id)
  for (const [path] of rejections) state.reviewing.edits.delete(path)
  const framing = [...rejections.map(([, note]) => note), format?.framing ?? []].flat().join("\n\n")
  submit(state, turn, { ...input, framing: framing || undefined }, id)
}

const fork: Job<{ next: Waiting; before?: string }, Info> = {
  run: ({ backend, ref }, { next, before }) => backend.fork(ref, next.selection, before),
  done(state, info, { next }) {
    state.queue.shift()
    if (next.request.type === "fork") respond(state, next.request, info)
  },
  failed: (state, cause, { next }) => answerUnsent(state, next, cause),
}

/** Gives the one response that its request gets: on acceptance where it asked for that, and else the answer. */
export function respondTo(state: State, waiting: Waiting, response: Answer | { accepted: string }): void {
  const { request, retries } = waiting
  const prompt = promptOf(waiting)
  if ("accepted" in response && prompt) {
    if (prompt.key !== undefined) state.keys.set(prompt.key, response.accepted)
    // A load may have shown it already.
    if (state.transcript.once(response.accepted))
      send(state, {
        type: "said",
        id: response.accepted,
        blocks: prompt.blocks,
        own: true,
        kept: waiting.intent?.type === "prompt",
      })
  }
  if (waiting.responded || ("accepted" in response && !prompt?.early)) return
  waiting.responded = true
  for (const each of [request, ...retries]) {
    if (each.type === "prompt") respond(state, each, response)
    else if (each.type === "rewind" && "ending" in response) respond(state, each, response)
    else
      refuse(
        state,
        each,
        "ending" in response && response.ending instanceof Failure
          ? response.ending
          : failure("request.cancelled", "The session was closed."),
      )
  }
}

export function answerUnsent(state: State, waiting: Waiting, ending: "cancelled" | Failure): void {
  const index = state.queue.indexOf(waiting)
  if (index < 0) return
  state.queue.splice(index, 1)
  // A change of model that is under way has to be heard out.
  if (index === 0) abort(state, "wait for mcp", ...(waiting.intent && state.busy ? ["prepare"] : []))
  const note = ending !== "cancelled" && waiting.request.type === "prompt" && endingNote(undefined, { ending })
  if (note) send(state, note)
  giveUpSteers(state, waiting)
  respondTo(state, waiting, unsent(ending, waiting.selection.model))
}

/** There is no server to be had. */
export function failWaiting(state: State, cause: Failure): void {
  for (const waiting of state.queue.filter(({ request }) => request.type !== "settle"))
    answerUnsent(state, waiting, cause.with({ accepted: false }))
}
