// The sessions of one editor or script: making, finding, listing and removing them. All else is each machine's.
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { belongsTo, find, isIn, isStranded, pageOf, rootOf } from "./lookup.ts"
import { invalid, NO_PROVIDER, type Failure } from "./model/failure.ts"
import { isSame, real, respell, type Spelling } from "./model/paths.ts"
import { Opencode, type Backend, type Task } from "./ports/backend.ts"
import { providersOf, type Catalog } from "./ports/catalog.ts"
import type { Activity, Choices, Editor } from "./ports/editor.ts"
import type { Locks } from "./ports/locks.ts"
import type { Held, Opened, Options, Replay, Setup } from "./ports/requests.ts"
import type { Info, Page } from "./ports/store.ts"
import { makeRoutes, type Found, type Routes } from "./routes.ts"
import { choicesOf, settingsFor, startWith } from "./settings.ts"

export type EditorFor = (name: string) => Editor

export interface Listing {
  readonly cwd?: string
  readonly cursor?: string
  readonly archived: "exclude" | "include" | "only"
}

/** Long enough for a cancel, and a bound on a session that is still waiting for its server. */
const CLOSE_MS = 5000

export class Sessions {
  readonly request: Routes["request"]
  readonly cancel: Routes["cancel"]
  /** The credentials that have been stored through this process. */
  readonly loggedIn: Set<string>
  private readonly routes: Routes
  private readonly options: Options
  private readonly connect: Opencode["Service"]["connect"]
  /** opencode's id for each name that has been opened here. */
  private readonly ids = new Map<string, string>()

  static readonly make = (options: Options): Effect.Effect<Sessions, never, Opencode | Locks | Scope.Scope> =>
    Effect.gen(function* () {
      const loggedIn = new Set<string>()
      return new Sessions(yield* makeRoutes(options, loggedIn), options, (yield* Opencode).connect, loggedIn)
    })

  private constructor(
    routes: Routes,
    options: Options,
    connect: Opencode["Service"]["connect"],
    loggedIn: Set<string>,
  ) {
    this.loggedIn = loggedIn
    this.routes = routes
    this.options = options
    this.connect = connect
    this.request = routes.request
    this.cancel = routes.cancel
  }

  withBackend<A>(use: (backend: Backend) => Task<A>): Task<A> {
    return Effect.scoped(Effect.flatMap(this.connect, use))
  }

  create(setup: Setup, editorFor: EditorFor, alias?: string): Held<Opened> {
    if (alias !== undefined && this.routes.has(alias))
      return Effect.fail(invalid(`The session id "${alias}" is in use.`))
    const made = this.withBackend((backend) =>
      Effect.gen({ self: this }, function* () {
        const cwd = this.serverFolder(backend, setup.cwd)
        const catalog = yield* usableCatalog(backend, cwd)
        if (catalog.models.length === 0) return yield* NO_PROVIDER
        const { settings, refused } = startWith(settingsFor(catalog, {}), this.options.defaults)
        if (refused[0]) return yield* refused[0].cause
        const info = yield* backend.create(cwd, settings.shown, alias)
        return this.found(backend, alias ?? info.id, info, info, setup, editorFor, undefined)
      }),
    )
    return this.routes.open(alias, made)
  }

  resume(name: string, setup: Setup, editorFor: EditorFor, replay: Replay): Held<Opened> {
    const finding = this.withBackend((backend) =>
      Effect.gen({ self: this }, function* () {
        const info = yield* this.locate(backend, name, setup.cwd)
        return this.found(backend, name, yield* rootOf(backend, info), info, setup, editorFor, replay)
      }),
    )
    return this.routes.open(name, finding)
  }

  /** `before` is a prompt's id. The fork can go into another folder. */
  fork(name: string, setup: Setup, editorFor: EditorFor, before?: string): Held<Opened> {
    const copy: Task<Info> = this.routes.has(name)
      ? Effect.scoped(this.request(name, { type: "fork", before }))
      : this.onStored(name, (backend, info) => backend.fork(info, info.selection, before))
    const placed = (info: Info): Task<Found> =>
      this.withBackend((backend) => {
        const cwd = this.serverFolder(backend, setup.cwd)
        const moving = isIn(info, cwd) ? Effect.succeed(info) : moved(backend, info, cwd)
        const moveOrUndo = Effect.tapError(moving, () => Effect.ignore(backend.remove(info)))
        return Effect.map(moveOrUndo, (fork) => this.found(backend, fork.id, fork, fork, setup, editorFor, undefined))
      })
    return Effect.flatMap(copy, (info) => this.routes.open(undefined, placed(info)))
  }

  list({ cwd, cursor, archived }: Listing): Task<Page> {
    return this.withBackend((backend) => {
      const folder = cwd === undefined ? undefined : this.serverFolder(backend, cwd)
      const names = new Map([...this.ids].map(([name, id]) => [id, name]))
      const folders = new Map<string, boolean>()
      const inFolder = (info: Info): boolean => {
        const key = `${info.cwd}\n${info.home}`
        if (!folders.has(key)) folders.set(key, folder === undefined || belongsTo(backend, info, folder))
        return folders.get(key) === true
      }
      const shown = (info: Info): boolean =>
        (!info.blank || names.has(info.id)) &&
        (archived === "include" || info.archived === (archived === "only")) &&
        inFolder(info)
      return Effect.map(
        pageOf(
          backend,
          shown,
          cwd === undefined ? [] : [folder ?? cwd, respell(cwd, this.options.maps, "server")],
          cursor,
        ),
        ({ sessions, next }) => ({
          next,
          sessions: sessions.map((info) => ({
            ...info,
            id: names.get(info.id) ?? info.id,
            cwd: cwd ?? respell(info.home ?? info.cwd, this.options.maps, "editor"),
          })),
        }),
      )
    })
  }

  /** Undefined for a session that is stored and not open. */
  status(name: string): Task<Activity | undefined> {
    const open = this.openName(name)
    if (open === undefined) return this.onStored(name, () => Effect.undefined)
    return Effect.map(Effect.scoped(this.request(open, { type: "status" })), ({ activity }) => activity)
  }

  /** What a session would start with. Nothing is made or opened. */
  choices(cwd: string, name?: string): Task<Choices> {
    const open = name === undefined ? undefined : this.openName(name)
    if (open !== undefined)
      return Effect.flatMap(Effect.scoped(this.request(open, { type: "status" })), (status) =>
        isSame(status.cwd, cwd) ? Effect.succeed(status.choices) : elsewhere(status, cwd),
      )
    return this.withBackend((backend) =>
      Effect.gen({ self: this }, function* () {
        const folder = this.serverFolder(backend, cwd)
        const info =
          name === undefined ? undefined : yield* find(backend, { id: this.ids.get(name) ?? name, cwd: folder })
        if (info && !belongsTo(backend, info, folder)) return yield* elsewhere(info, cwd)
        const settings = settingsFor(yield* usableCatalog(backend, folder), info?.selection ?? {})
        return choicesOf(
          startWith(
            settings,
            this.options.defaults.filter(({ option }) => !info || option === "approval"),
          ).settings,
        )
      }),
    )
  }

  folderOf(name: string): Task<string> {
    return this.onStored(name, (_, { cwd }) => Effect.succeed(respell(cwd, this.options.maps, "editor")))
  }

  rename(name: string, title: string): Task {
    if (this.routes.has(name)) return Effect.scoped(this.request(name, { type: "rename", title }))
    return this.onStored(name, (backend, info) => backend.rename(info, title))
  }

  /** Closing what is not open succeeds. */
  close(name: string, all = false): Held<void> {
    return orGone(this.request(this.openName(name) ?? name, { type: "close", all }))
  }

  archive(name: string, archived: boolean): Task {
    const closed = archived ? Effect.scoped(this.close(name, true)) : Effect.void
    return Effect.andThen(
      closed,
      this.onStored(name, (backend, info) => backend.archive(info, archived)),
    )
  }

  remove(name: string): Task {
    const removing = this.onStored(name, (backend, info) =>
      Effect.andThen(backend.interrupt([info]), backend.remove(info)),
    )
    return Effect.andThen(Effect.scoped(this.close(name, true)), orGone(removing))
  }

  /** The providers that have a model. */
  providers(reload: boolean): Task<string[]> {
    return this.withBackend((backend) =>
      Effect.map(Effect.andThen(reload ? backend.reload() : Effect.void, usableCatalog(backend)), providersOf),
    )
  }

  /** Waits for the answers to all prompts so far. */
  settled(): Effect.Effect<void> {
    const settle = (name: string): Effect.Effect<void> =>
      Effect.ignore(Effect.scoped(this.request(name, { type: "settle" })))
    return Effect.suspend(() => Effect.forEach(this.routes.names(), settle, { discard: true }))
  }

  closeAll(): Effect.Effect<void> {
    const close = (name: string): Effect.Effect<void> => Effect.ignore(Effect.scoped(this.close(name)))
    const closing = Effect.suspend(() => Effect.forEach(this.routes.names(), close, { concurrency: "unbounded" }))
    return Effect.asVoid(Effect.timeoutOption(closing, CLOSE_MS))
  }

  /** opencode compares folders as text, and takes no snapshots through a link. */
  private serverFolder({ local }: Backend, folder: string): string {
    const mapped = respell(folder, this.options.maps, "server")
    return local && mapped === folder ? real(folder) : mapped
  }

  private locate(backend: Backend, name: string, asked: string): Task<Info> {
    const cwd = this.serverFolder(backend, asked)
    const id = this.routes.nameOf(this.ids.get(name) ?? "") === name ? this.ids.get(name) : name
    return Effect.flatMap(find(backend, { id: id ?? name, cwd }), (info) => {
      if (isStranded(backend, info) && info.parent === undefined) return moved(backend, info, cwd)
      return isIn(info, cwd) ? Effect.succeed(info) : elsewhere(info, asked)
    })
  }

  private found(
    backend: Backend,
    name: string,
    root: Info,
    info: Info,
    setup: Setup,
    editorFor: EditorFor,
    replay?: Replay,
  ): Found {
    const spellings: Spelling[] = [setup.cwd, ...setup.directories].flatMap((editor) => {
      const server = this.serverFolder(backend, editor)
      // An earlier run may have opened it under yet another spelling.
      const stored = info.cwd !== server && isSame(info.cwd, server) ? [{ editor, server: info.cwd }] : []
      return [...stored, { editor, server }]
    })
    this.ids.delete(name)
    this.ids.set(name, info.id)
    const opening = {
      name,
      info,
      setup,
      editor: editorFor(name),
      replay: replay ?? "nothing",
      created: replay === undefined,
    }
    const type = info === root ? "open" : "show"
    return {
      root: { id: root.id, cwd: root.cwd },
      request: { ...opening, type, spellings: [...spellings, ...this.options.maps] },
    }
  }

  private openName(name: string): string | undefined {
    return this.routes.has(name) ? name : this.routes.nameOf(name)
  }

  private onStored<A>(name: string, task: (backend: Backend, info: Info) => Task<A>): Task<A> {
    return this.withBackend((backend) =>
      Effect.flatMap(find(backend, { id: this.ids.get(name) ?? name, cwd: "" }), (info) => task(backend, info)),
    )
  }
}

const elsewhere = ({ cwd }: Pick<Info, "cwd">, asked: string): Failure =>
  invalid(`The session belongs to the folder ${cwd}, not to ${asked}.`)

function moved(backend: Backend, info: Info, cwd: string): Task<Info> {
  if (!backend.move) return Effect.fail(elsewhere(info, cwd))
  const noted = info.home === undefined ? Effect.void : backend.note(info, { home: undefined })
  return Effect.as(Effect.all([backend.move(info, cwd), noted]), { ...info, cwd, home: undefined })
}

const orGone = <R>(task: Effect.Effect<void, Failure, R>): Effect.Effect<void, Failure, R> =>
  Effect.catchIf(
    task,
    ({ errorName }) => errorName === "session.not-found",
    () => Effect.void,
  )

/** An empty catalog may only be stale: the user may have logged in since the server read it. */
const usableCatalog = (backend: Backend, cwd?: string): Task<Catalog> =>
  Effect.flatMap(backend.catalog(cwd, true), (catalog) =>
    catalog.models.length > 0 ? Effect.succeed(catalog) : Effect.andThen(backend.reload(cwd), backend.catalog(cwd)),
  )
