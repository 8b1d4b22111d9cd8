// A session that exists on the server: its parts, and their wiring to whichever server is current.
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { Asks } from "./asks.ts"
import type { Backend, Catalog, Info, McpServer, Task } from "./ports/backend.ts"
import { totalTokens } from "./model/content.ts"
import type { SessionContext } from "./context.ts"
import type { News } from "./ports/editor.ts"
import type { Ask, Event, Signal } from "./model/events.ts"
import { failure, LOGIN_HINT, type Failure } from "./model/failure.ts"
import { Follower } from "./follower.ts"
import { Leftovers } from "./turn/cleanup.ts"
import { McpServers } from "./mcp.ts"
import { real, within } from "./model/paths.ts"
import { Settings } from "./settings.ts"
import { DELETED, type Stage } from "./turn/turn.ts"

/** What the editor says each time that it opens a session. */
export interface Setup {
  readonly cwd: string
  readonly directories: readonly string[]
  readonly servers: readonly McpServer[]
  readonly systemPrompt?: string
  readonly options: readonly { readonly option: string; readonly value: unknown }[]
}

/** A server announces a change to its catalog in a burst of events. */
const CATALOG_DEBOUNCE_MS = 200

export const NO_PROVIDER = failure("provider.auth", `opencode has no provider with a model. ${LOGIN_HINT}`, false)

export class OpenSession implements Stage {
  readonly context: SessionContext
  readonly drainMs: number
  readonly leftovers = new Leftovers()
  readonly asks: Asks
  readonly follower: Follower
  readonly settings: Settings
  readonly mcp: McpServers
  title?: string
  /** A login was refused, so the user may have logged in since. */
  loginDoubtful = false
  private directories: readonly string[] = []
  private deleted = false
  private cost: number
  private contextUsed = 0
  private refreshing?: Fiber.Fiber<void>

  constructor(context: SessionContext, info: Info, catalog: Catalog, drainMs: number) {
    this.context = context
    this.drainMs = drainMs
    this.cost = info.cost
    this.title = info.title
    this.settings = new Settings(context, catalog, info.selection)
    this.mcp = new McpServers(context)
    this.asks = new Asks(context, (ask) => this.preapproved(ask))
    this.follower = new Follower(context, this.asks, this, info.blank ? 0 : info.updated + 1)
    this.follower.attach(context.backend)
  }

  setUp({ directories, servers, systemPrompt, options }: Setup): Task {
    return Effect.gen({ self: this }, function* () {
      const { backend, ref } = this.context
      const { settings } = this
      for (const { option, value } of options) yield* settings.choose(option, value) ?? Effect.void
      if (options.length > 0) settings.due = settings.shown
      this.directories = directories.flatMap((folder) => [folder, real(folder)])
      const folders = `The workspace also includes these folders:\n${directories.join("\n")}`
      if (directories.length > 0) yield* backend.instruct(ref, "workspace", folders)
      if (systemPrompt !== undefined) yield* backend.instruct(ref, "system", systemPrompt)
      yield* this.mcp.replace(servers, settings.shown.agent)
    })
  }

  /** Takes over a stored session, in which an earlier run may have left a prompt, or another client a turn that asks. */
  adopt(replayed: boolean): void {
    const { context, leftovers, follower } = this
    leftovers.add((backend) => backend.sweep(context.ref))
    if (!replayed) leftovers.add(() => follower.catchUp())
    context.spawn(Effect.ignore(leftovers.clear(context.backend)))
  }

  replay(): Task {
    return Effect.map(this.follower.replay(), () => {
      if (this.title !== undefined) this.context.editor.send({ type: "title", title: this.title })
      this.announceUsage()
    })
  }

  /** Moves to this backend, if it is a new one. */
  use(backend: Backend): void {
    if (backend === this.context.backend) return
    this.context.backend = backend
    this.follower.attach(backend)
    this.follower.busy = false
  }

  /** Everything that has to hold before a prompt is sent. */
  prepare(): Task {
    return Effect.gen({ self: this }, function* () {
      const { context, settings, follower } = this
      if (this.deleted) return yield* DELETED
      yield* Effect.mapError(this.leftovers.clear(context.backend), notCleared)
      if (follower.withheld) {
        const text = "opencode went on for a while after the last answer. Load the session again to see what it did."
        context.editor.send({ type: "notice", severity: "warning", text })
        follower.withheld = false
      }
      if (this.loginDoubtful || settings.catalog.models.length === 0) {
        this.loginDoubtful = false
        yield* context.backend.reload(context.ref.cwd)
        yield* settings.refresh()
        if (settings.catalog.models.length === 0) return yield* NO_PROVIDER
      }
      yield* settings.apply()
      yield* this.mcp.ready()
      this.asks.resume()
    })
  }

  event(event: Event | Signal): void {
    const { spawn } = this.context
    if (event.type === "deleted") this.deleted = true
    if (event.type === "titled") this.retitle(event.title)
    if (event.type === "selected") spawn(Effect.ignore(this.settings.follow(event.selection)))
    if (event.type === "restored") spawn(Effect.ignore(this.lookAgain()))
    if (event.type !== "catalog") return
    this.refreshing?.interruptUnsafe()
    this.refreshing = spawn(
      Effect.delay(Effect.ignore(Effect.suspend(() => this.settings.refresh())), CATALOG_DEBOUNCE_MS),
    )
  }

  step({ step, child }: News & { type: "step" }, past: boolean): void {
    if (!child && step.tokens)
      this.contextUsed = (step.summary ? step.tokens.output : totalTokens(step.tokens)) || this.contextUsed
    if (past) return
    this.cost += step.cost ?? 0
    if (step.tokens) this.announceUsage()
  }

  private announceUsage(): void {
    const size = this.settings.model?.context
    if (size && this.contextUsed)
      this.context.editor.send({ type: "usage", used: this.contextUsed, size, cost: this.cost })
  }

  retitle(title: string | undefined): void {
    if (title === undefined || title === this.title) return
    this.title = title
    this.context.editor.send({ type: "title", title })
  }

  /** What a gap may have hidden besides the messages. */
  private lookAgain(): Task {
    return Effect.flatMap(this.context.backend.get(this.context.ref), ({ title }) => {
      this.retitle(title)
      return this.settings.follow()
    })
  }

  /** Approving by answering, and never by a rule, leaves the user's deny rules in force. */
  private preapproved(ask: Ask): boolean {
    if (ask.type !== "permission") return false
    if (this.settings.approval === "auto") return true
    const granted = (path: string): boolean => this.directories.some((folder) => within(folder, path) !== undefined)
    return ask.action === "external_directory" && ask.resources.length > 0 && ask.resources.every(granted)
  }
}

const notCleared = ({ message }: Failure): Failure =>
  failure("session.busy", `The last turn could not be cleared away, so this prompt was not sent: ${message}`)
