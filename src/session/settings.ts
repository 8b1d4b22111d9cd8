// A session's model, effort, mode and approval: what the editor shows, what the next turn gets, what the server holds.
import * as Effect from "effect/Effect"
import type { Catalog, Model, Task } from "./ports/backend.ts"
import type { SessionContext } from "./context.ts"
import type { Approval, Choices } from "./ports/editor.ts"
import type { Selection } from "./model/events.ts"
import { invalid, type Failure } from "./model/failure.ts"
import { Lane } from "./lane.ts"
import { allCommands } from "./slash.ts"

export const DEFAULT_EFFORT = "default"
export const APPROVALS: readonly Approval[] = ["ask", "auto"]

/** Fills what a session has not chosen from the user's configuration. */
export function withDefaults(catalog: Catalog, chosen: Selection): Selection {
  const agent = catalog.agents.find((known) => known.agent === chosen.agent) ?? catalog.agents[0]
  const { model, variant } = chosen.model ? chosen : agent?.model ? agent : catalog.defaults
  return { agent: chosen.agent ?? agent?.agent, model, variant }
}

const same = (a: Selection, b: Selection): boolean =>
  a.agent === b.agent && a.model === b.model && a.variant === b.variant

export class Settings {
  approval: Approval = "ask"
  catalog: Catalog
  /** What the editor shows. */
  shown: Selection
  /** What the turn at the head of the queue gets: a change waits behind the prompts that were sent before it. */
  due: Selection
  private held: Selection
  /** What our last prompt made the server hold. Word of that may come after the user has chosen again. */
  private prompted?: Selection
  private readonly context: SessionContext
  private readonly lane = new Lane()

  constructor(context: SessionContext, catalog: Catalog, held: Selection) {
    this.context = context
    this.catalog = catalog
    this.held = held
    this.shown = this.due = withDefaults(catalog, held)
  }

  get choices(): Choices {
    return { models: this.catalog.models, agents: this.catalog.agents, selection: this.shown, approval: this.approval }
  }

  get model(): Model | undefined {
    return this.catalog.models.find(({ id }) => id === this.due.model)
  }

  /** Changes what is shown, or says why not. */
  choose(option: string, value: unknown): Failure | undefined {
    const { catalog, shown } = this
    const refuse = (known: readonly string[]): Failure => {
      const some =
        known.length > 20 ? `${known.slice(0, 20).join(", ")} and ${known.length - 20} more` : known.join(", ")
      return invalid(`There is no ${option} ${JSON.stringify(value)}. Choose from ${some}.`)
    }
    switch (option) {
      case "model": {
        const named = catalog.models.find(({ id }) => id === value)
        const model =
          named ?? catalog.models.find(({ id, variants }) => variants.some((name) => `${id}/${name}` === value))
        if (!model) return refuse(catalog.models.map(({ id }) => id))
        const kept = model.id === shown.model ? shown.variant : undefined
        this.shown = { ...shown, model: model.id, variant: named ? kept : String(value).slice(model.id.length + 1) }
        return undefined
      }
      case "effort": {
        const variants = catalog.models.find(({ id }) => id === shown.model)?.variants ?? []
        const variant = variants.find((name) => name === value)
        if (!variant && value !== DEFAULT_EFFORT) return refuse([DEFAULT_EFFORT, ...variants])
        this.shown = { ...shown, variant }
        return undefined
      }
      case "mode": {
        const agent = catalog.agents.find((known) => known.agent === value)
        if (!agent) return refuse(catalog.agents.map((known) => known.agent))
        const { model, variant } = agent.model && agent.agent !== shown.agent ? agent : shown
        this.shown = { agent: agent.agent, model, variant }
        return undefined
      }
      case "approval": {
        const approval = APPROVALS.find((name) => name === value)
        if (!approval) return refuse(APPROVALS)
        this.approval = approval
        return undefined
      }
      default:
        return invalid(`There is no config option "${option}". Choose from model, effort, mode, approval.`)
    }
  }

  /** Tells the server what is due, if it holds something else. */
  apply(): Task {
    const { context } = this
    const select = Effect.suspend(() => context.backend.select(context.ref, this.held, this.due))
    return Effect.suspend(() =>
      same(this.held, this.due) ? Effect.void : this.lane.run(Effect.map(select, (held) => void (this.held = held))),
    )
  }

  /** What a turn that starts now runs with. */
  forTurn(): Selection {
    this.prompted = same(this.held, this.due) ? undefined : this.due
    return this.due
  }

  /** Takes over a change that another client or the agent has made. */
  follow(selection?: Selection): Task {
    const { context } = this
    const now = selection
      ? Effect.succeed(selection)
      : Effect.map(context.backend.get(context.ref), (info) => info.selection)
    const adopt = (held: Selection): void => {
      if (same(held, this.held)) return
      const ours = this.prompted !== undefined && same(held, this.prompted)
      this.held = held
      this.prompted = undefined
      const next = withDefaults(this.catalog, held)
      if (ours || this.shown !== this.due || same(next, this.shown)) return
      this.shown = this.due = next
      this.announce()
    }
    return this.lane.run(Effect.map(now, adopt))
  }

  /** Tells the editor of new models, agents and commands. */
  refresh(): Task {
    const { context } = this
    return Effect.map(context.backend.catalog(context.ref.cwd), (catalog) => {
      const before = this.catalog
      if (catalog === before) return
      this.catalog = catalog
      const differs = (key: keyof Catalog): boolean => JSON.stringify(before[key]) !== JSON.stringify(catalog[key])
      if (!this.shown.model) this.shown = this.due = withDefaults(catalog, this.shown)
      if (differs("models") || differs("agents")) this.announce()
      if (differs("commands")) this.announceCommands()
    })
  }

  announce(): void {
    this.context.editor.send({ type: "choices", choices: this.choices })
  }

  announceCommands(): void {
    this.context.editor.send({ type: "commands", commands: allCommands(this.catalog.commands) })
  }
}
