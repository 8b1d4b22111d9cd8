// A session's model, effort, mode and approval: what the editor shows, and what the server holds.
import * as Effect from "effect/Effect"
import { allCommands } from "./commands/index.ts"
import type { Selection } from "./model/events.ts"
import { Failure, invalid } from "./model/failure.ts"
import type { Catalog, Model } from "./ports/catalog.ts"
import { APPROVALS, type Approval, type Choices } from "./ports/editor.ts"
import type { Choice, RequestOf } from "./ports/requests.ts"
import { ensure, refuse, respond, send, served, start, warn, type Job, type State } from "./state.ts"

export const DEFAULT_EFFORT = "default"

/** A server announces a change to its catalog in a burst of events. */
const CATALOG_DEBOUNCE_MS = 200

export interface Settings {
  catalog: Catalog
  approval: Approval
  review?: Choices["review"]
  /** What the editor shows. Each prompt takes it along, so a change holds from the next one on. */
  shown: Selection
  held: Selection
  /** The server has yet to be told what is shown. */
  changed: boolean
  /** What our last prompt made the server hold. Word of that may come after the user has chosen again. */
  prompted?: Selection
  /** A login was refused, so the user may have logged in since. */
  loginDoubtful: boolean
  /** A prompt has looked at the configured MCP servers. */
  looked?: boolean
  /** Why --review has no effect. */
  reviewWarning?: string
  /** The warnings that the user has had. */
  readonly warned: Set<string>
  /** Choices of the opening request that could not be made. */
  refused: { readonly choice: Choice; readonly cause: Failure }[]
}

export const settingsFor = (catalog: Catalog, held: Selection): Settings => ({
  catalog,
  held,
  shown: withDefaults(catalog, held),
  approval: "ask",
  changed: false,
  loginDoubtful: false,
  warned: new Set(),
  refused: [],
})

export const blankSettings = (): Settings =>
  settingsFor({ models: [], agents: [], commands: [], defaults: {}, warnings: [], servers: [] }, {})

/** Fills what a session has not chosen from the user's configuration. */
export function withDefaults(catalog: Catalog, chosen: Selection): Selection {
  const agent = catalog.agents.find((known) => known.agent === chosen.agent) ?? catalog.agents[0]
  const { model, variant } = chosen.model ? chosen : agent?.model ? agent : catalog.defaults
  return { agent: chosen.agent ?? agent?.agent, model, variant }
}

export const isSameSelection = (a: Selection, b: Selection): boolean =>
  a.agent === b.agent && a.model === b.model && a.variant === b.variant

export const choicesOf = ({ catalog, shown, approval, review }: Settings): Choices => ({
  models: catalog.models,
  agents: catalog.agents,
  selection: shown,
  approval,
  review,
})

export const modelOf = ({ catalog }: Settings, { model }: Selection): Model | undefined =>
  catalog.models.find(({ id }) => id === model)

/** The settings after a choice, or why it cannot be made. */
export function chosen(settings: Settings, { option, value }: Choice): Settings | Failure {
  const { catalog, shown } = settings
  const unknown = (known: readonly string[]): Failure => {
    const some = known.length > 20 ? `${known.slice(0, 20).join(", ")} and ${known.length - 20} more` : known.join(", ")
    return invalid(`There is no ${option} ${JSON.stringify(value)}. Choose from ${some}.`)
  }
  const showing = (selection: Selection): Settings => ({ ...settings, shown: selection, changed: true })
  switch (option) {
    case "model": {
      const named = catalog.models.find(({ id }) => id === value)
      const model =
        named ?? catalog.models.find(({ id, variants }) => variants.some((name) => `${id}/${name}` === value))
      if (!model) return unknown(catalog.models.map(({ id }) => id))
      const kept = model.id === shown.model ? shown.variant : undefined
      return showing({ ...shown, model: model.id, variant: named ? kept : String(value).slice(model.id.length + 1) })
    }
    case "effort": {
      const variants = modelOf(settings, shown)?.variants ?? []
      const variant = variants.find((name) => name === value)
      return variant || value === DEFAULT_EFFORT
        ? showing({ ...shown, variant })
        : unknown([DEFAULT_EFFORT, ...variants])
    }
    case "mode": {
      const agent = catalog.agents.find((known) => known.agent === value)
      if (!agent) return unknown(catalog.agents.map((known) => known.agent))
      const { model, variant } = agent.model && agent.agent !== shown.agent ? agent : shown
      return showing({ agent: agent.agent, model, variant })
    }
    case "approval": {
      const approval = APPROVALS.find((name) => name === value)
      return approval ? { ...settings, approval } : unknown(APPROVALS)
    }
    case "review":
      if (!settings.review) return invalid("Review needs Zed and a private server of opencode 2.")
      return value === "off" || value === "on" ? { ...settings, review: value } : unknown(["off", "on"])
    default:
      return invalid(
        `There is no config option "${option}". Choose from model, effort, mode, approval${settings.review ? ", review" : ""}.`,
      )
  }
}

/** Makes those of the choices that can be made. */
export function startWith(
  settings: Settings,
  choices: readonly Choice[],
): Pick<Settings, "refused"> & { settings: Settings } {
  const refused: Settings["refused"] = []
  for (const choice of choices) {
    const next = chosen(settings, choice)
    if (next instanceof Failure) refused.push({ choice, cause: next })
    else settings = next
  }
  return { settings, refused }
}

export function choose(state: State, request: RequestOf<"choose">): void {
  const next = chosen(state.settings, request.choice)
  if (next instanceof Failure) {
    state.serving = true
    return start(state, "request", refuseChoice, { request, cause: next })
  }
  state.settings = next
  if (next.changed && canSelect(state) && !state.jobs.has("select")) {
    state.serving = true
    start(state, "select", select, { from: next.held, to: next.shown, request })
  } else confirm(state, request)
}

function confirm(state: State, request: RequestOf<"choose">): void {
  if (request.announce) announceChoices(state)
  respond(state, request, choicesOf(state.settings))
  served(state)
}

const refuseChoice: Job<{ request: RequestOf<"choose">; cause: Failure }> = {
  // Requests that have been read by now are a few turns of the scheduler away. A timer could overtake them under load.
  run: () => Effect.repeat(Effect.yieldNow, { times: 50 }),
  done(state, _, { request, cause }) {
    refuse(state, request, cause)
    served(state)
    refuseBehind(state, request.choice.option, cause)
  },
}

/** A prompt that was sent without waiting for a setting counted on it, and must not run without. */
export function refuseBehind(state: State, option: string, { message }: Failure): void {
  const again = state.requests.findIndex((request) => request.type === "choose" && request.choice.option === option)
  for (const request of state.requests.slice(0, again < 0 ? undefined : again)) {
    if (request.type !== "prompt") continue
    state.requests.splice(state.requests.indexOf(request), 1)
    refuse(state, request, invalid(`The prompt was not sent, because a setting before it failed: ${message}`))
  }
}

const canSelect = ({ backend, feedDown, turn, queue, closed }: State): boolean =>
  backend !== undefined && !feedDown && !closed && turn?.origin !== "prompt" && queue.length === 0

/** A change waits behind the prompts that were sent before it. */
export function advanceSettings(state: State): void {
  const { changed, held, shown } = state.settings
  if (changed && canSelect(state)) ensure(state, "select", select, { from: held, to: shown })
}

const select: Job<{ from: Selection; to: Selection; request?: RequestOf<"choose"> }, Selection> = {
  // If this fails, the next prompt makes the change or fails in its stead.
  run: ({ backend, ref }, { from, to }) => Effect.orElseSucceed(backend.select(ref, from, to), () => from),
  done(state, held, { to, request }) {
    state.settings.held = held
    state.settings.changed = state.settings.shown !== to
    if (request) confirm(state, request)
  },
}

/** Takes over a change that another client or the agent has made. Without a selection it has to be looked up. */
export function followSelection(state: State, held?: Selection): void {
  const { settings, jobs } = state
  if (!held) return start(state, "look up selection", lookUp, settings.held)
  if (isSameSelection(held, settings.held) || jobs.has("select") || jobs.has("prepare")) return
  const ours = settings.prompted !== undefined && isSameSelection(held, settings.prompted)
  settings.held = held
  settings.prompted = undefined
  const next = withDefaults(settings.catalog, held)
  if (ours || settings.changed || isSameSelection(next, settings.shown)) return
  settings.shown = next
  announceChoices(state)
}

const lookUp: Job<Selection, Selection> = {
  run: ({ backend, ref }) => Effect.map(backend.get(ref), ({ selection }) => selection),
  // A change of ours since the look makes it stale.
  done: (state, selection, held) => followSelection(state, state.settings.held === held ? selection : undefined),
}

export const refreshCatalog = (state: State): void => start(state, "catalog", readCatalog, undefined)

const readCatalog: Job<void, Catalog> = {
  run: ({ backend, ref }) =>
    Effect.delay(
      Effect.suspend(() => backend.catalog(ref.cwd)),
      CATALOG_DEBOUNCE_MS,
    ),
  done: useCatalog,
}

/** Tells the editor of new models, agents and commands. */
export function useCatalog(state: State, catalog: Catalog): void {
  const { settings } = state
  const before = settings.catalog
  if (catalog === before) return
  settings.catalog = catalog
  const differs = (key: keyof Catalog): boolean => JSON.stringify(before[key]) !== JSON.stringify(catalog[key])
  if (!settings.shown.model) settings.shown = withDefaults(catalog, settings.shown)
  if (differs("models") || differs("agents")) announceChoices(state)
  if (differs("commands")) announceCommands(state)
}

/** With a prompt, since some editors show nothing between turns. */
export function warnOfConfiguration(state: State): void {
  const { catalog, warned, reviewWarning = [] } = state.settings
  for (const text of catalog.warnings.concat(reviewWarning))
    if (!warned.has(text) && warned.add(text)) warn(state, text)
}

export const announceChoices = (state: State): void =>
  send(state, { type: "choices", choices: choicesOf(state.settings) })

export function announceCommands(state: State): void {
  send(state, { type: "commands", commands: allCommands(state.settings.catalog.commands) })
}
