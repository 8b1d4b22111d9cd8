// Opening a session, or loading one that is open. A load swaps the editor's view, and leaves the work alone.
import * as Effect from "effect/Effect"
import { activityOf } from "./activity.ts"
import { putAgain } from "./asks.ts"
import { allCommands } from "./commands/index.ts"
import { announceUsage, beginRecord } from "./following.ts"
import { replaceServers } from "./mcp.ts"
import type { Failure } from "./model/failure.ts"
import { respell } from "./model/paths.ts"
import type { Catalog } from "./ports/catalog.ts"
import type { Editor } from "./ports/editor.ts"
import type { Opened, RequestOf } from "./ports/requests.ts"
import type { Range } from "./ports/store.ts"
import { failFirst } from "./requests.ts"
import { obstacleTo } from "./review/review.ts"
import { announceCommands, choicesOf, refuseBehind, settingsFor, startWith, type Settings } from "./settings.ts"
import { abort, respond, send, served, start, timer, warn, type Job, type State } from "./state.ts"
import { readHistory, type History } from "./transcript/history.ts"
import { blankOverwrites } from "./transcript/overwrites.ts"
import { readRecord, type Record } from "./transcript/record.ts"
import { dropOutputs } from "./transcript/shell-output.ts"
import { Transcript } from "./transcript/transcript.ts"
import { adoptLast } from "./turn/adoption.ts"

type Open = RequestOf<"open">

const COMMANDS_AGAIN_MS = 500

export function open(state: State, request: Open): void {
  // The feed's events wait from here on, so that the record is the newest that the transcript knows.
  if (state.reading || state.jobs.has("record") || state.overwrites.due.length > 0) return
  const { info, created, replay, setup, spellings } = request
  state.serving = true
  if (state.closed) state.ref = { id: info.id, cwd: info.cwd }
  state.places = { cwd: state.ref.cwd, root: setup.cwd, spellings }
  const reads = !created && (state.closed !== undefined || replay !== "nothing")
  // Right behind a close, the feed may still hold events from before the last prompt.
  const range = replay === "all" || (replay === "nothing" && state.setup) ? "all" : "last prompt"
  start(state, "record", prepare, {
    request,
    range: reads ? range : undefined,
    settings: state.closed ? undefined : state.settings,
    options: state.options,
  })
}

interface Preparation {
  readonly request: Open
  /** Missing where the record is not read. */
  readonly range?: Range
  /** Those of a session that is open already. */
  readonly settings?: Settings
  readonly options: State["options"]
}

const prepare: Job<Preparation, { catalog: Catalog; record?: Record }> = {
  run(io, { request, range, settings, options }) {
    const { backend, ref } = io
    const { setup, info, spellings, created } = request
    const setUp = Effect.gen(function* () {
      const catalog = yield* backend.catalog(ref.cwd, !created)
      const choices = [...(created ? options.defaults : []), ...setup.choices]
      const { agent } = startWith({ ...(settings ?? settingsFor(catalog, info.selection)), catalog }, choices).settings
        .shown
      const folders = setup.directories.map((folder) => respell(folder, spellings, "server"))
      const others =
        folders.length > 0 ? `also includes these folders:\n${folders.join("\n")}` : "has no other folders."
      if (folders.length > 0 || info.hasFolders) yield* backend.instruct(ref, "workspace", `The workspace ${others}`)
      if (folders.length > 0 !== Boolean(info.hasFolders)) yield* backend.note(ref, { hasFolders: folders.length > 0 })
      if (setup.systemPrompt !== undefined) yield* backend.instruct(ref, "system", setup.systemPrompt)
      const tools = { ...setup.tools, deny: [...options.denyTools, ...(setup.tools?.deny ?? [])] }
      const names = setup.servers.map(({ name }) => name)
      yield* backend.isolate(ref, names, agent, tools)
      return catalog
    })
    if (range === undefined) return Effect.map(setUp, (catalog) => ({ catalog }))
    const record = readRecord(io, {
      range,
      followed: [],
      asks: !!settings,
      shells: !!settings,
    })
    return Effect.all({ catalog: setUp, record }, { concurrency: 2 })
  },

  done(state, { catalog, record }, { request }) {
    const { info, setup, created, replay } = request
    const wasOpen = !state.closed
    if (wasOpen) state.settings.catalog = catalog
    else {
      state.settings = settingsFor(catalog, info.selection)
      const obstacle = obstacleTo(state.backend, request.editor)
      if (!obstacle) state.settings.review = state.options.review ? "on" : "off"
      else if (state.options.review) state.settings.reviewWarning = `Review is off, as ${obstacle}.`
      state.cost = info.cost
      state.title = info.title
      // A fork's history is older than its first message, and is never sent.
      if (created) state.since = info.blank ? 0 : info.updated + 1
      else state.chores.push({ type: "sweep" })
    }
    const defaults = state.options.defaults.filter(({ option }) => created || (!wasOpen && option === "approval"))
    const { settings, refused } = startWith(state.settings, [...defaults, ...setup.choices])
    state.settings = settings
    state.setup = setup
    state.closed = undefined
    state.settings.refused = refused
    replaceServers(state, setup.servers)
    if (!record) {
      if (!wasOpen) swapView(state, request)
      else if (!state.views.has(request.name)) state.views.set(request.name, request.editor)
      return opened(state, request)
    }
    // The running turn has to see what the record adds, before the view is built from the start.
    if (wasOpen && state.turn) return beginRecord(state, record, "stored", { request, hidden: true })
    if (replay !== "last turn") return replayInto(state, request, record)
    swapView(state, request)
    state.since = record.history.since
    adoptLast(state, record)
    beginRecord(state, record, "stored", { request, hidden: false, last: true })
  },
  failed: failFirst,
}

export function replayInto(state: State, request: Open, record: Record): void {
  const unfinished = state.transcript.unfinishedText()
  swapView(state, request)
  if (request.replay === "all") send(state, { type: "replay", over: false })
  state.since = state.turn ? state.since : record.history.since
  const history = { ...record.history, events: [...record.history.events, ...unfinished] }
  beginRecord(state, { ...record, history }, "replayed", { request, hidden: request.replay === "nothing", last: true })
}

function swapView(state: State, { name, editor }: Open): void {
  state.views.set(name, (state.editor = editor))
  state.transcript = new Transcript(state.ref.id, state.describe, state.places)
  state.overwrites = blankOverwrites()
  state.withheldMessages.clear()
  dropOutputs(state)
  putAgain(state)
}

/** The record, if one was read, has been sent. */
export function opened(state: State, request: Open): void {
  const { name, replay, created } = request
  const { settings } = state
  if (!created && state.title !== undefined) send(state, { type: "title", title: state.title })
  for (const { kind, call, title: command } of replay === "nothing" ? state.background.values() : [])
    if (kind === "shell") send(state, { type: "runs on", call, command })
  if (replay === "all") {
    announceUsage(state)
    send(state, { type: "replay", over: true })
  }
  state.activity = activityOf(state)
  const editor = state.views.get(name) ?? request.editor
  if (!created) state.commands.push({ type: "send", editor, update: { type: "activity", activity: state.activity } })
  const response = openedOf(name, state.ref.id, settings)
  respond(state, request, response)
  served(state)
  state.commands.push({
    type: "send",
    editor,
    update: { type: "commands", commands: response.commands, opening: true },
  })
  if (!created && editor.can.dropsEarlyCommands) start(state, "commands", commandsAgain, COMMANDS_AGAIN_MS)
  for (const { choice, cause } of settings.refused.splice(0)) {
    warn(state, cause.message)
    refuseBehind(state, choice.option, cause)
  }
}

const commandsAgain = timer(announceCommands)

const openedOf = (name: string, id: string, settings: Settings): Opened => ({
  name,
  id,
  choices: choicesOf(settings),
  commands: allCommands(settings.catalog.commands),
})

/** Requests behind it are refused for the same reason, unless the session was open before. */
export function abandonOpening(state: State, cause: Failure): void {
  if (state.serving) abort(state, "record")
  if (state.reading?.opening) state.reading = undefined
  if (state.closed) state.closed = cause
}

/** A subagent's history is shown from a transcript of its own. What it does from now on goes where it went before. */
export function show(state: State, request: RequestOf<"show">): void {
  state.serving = true
  start(state, "request", readSubagent, request)
}

const readSubagent: Job<RequestOf<"show">, { catalog: Catalog; history: History }> = {
  run: ({ backend }, { info }) =>
    Effect.all(
      { catalog: backend.catalog(info.cwd), history: readHistory(backend, info, "all", []) },
      { concurrency: 2 },
    ),
  done(state, { catalog, history }, request) {
    const { name, info, setup, spellings, editor, replay } = request
    const transcript = new Transcript(info.id, state.describe, { cwd: info.cwd, root: setup.cwd, spellings })
    const emit = (update: Parameters<Editor["send"]>[0]): number =>
      state.commands.push({ type: "send", editor, update })
    if (replay === "all") {
      emit({ type: "replay", over: false })
      const unfinished = state.transcript.unfinishedText().filter(({ session }) => session === info.id)
      for (const event of [...history.events, ...unfinished]) {
        if (event.type === "said" && event.session === info.id)
          emit({ type: "said", id: event.id, blocks: event.blocks })
        for (const news of transcript.apply(event)) if (news.type !== "step") emit(news)
      }
      emit({ type: "replay", over: true })
    }
    const running = history.active.has(info.id)
    if (running) state.subagentViews.set(info.id, editor)
    emit({ type: "activity", activity: { state: running ? "running" : "idle", background: [] } })
    respond(state, request, { ...openedOf(name, info.id, settingsFor(catalog, info.selection)), commands: [] })
    served(state)
  },
  failed: failFirst,
}
