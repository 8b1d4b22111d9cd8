// The sessions of one editor connection, by the ids that the editor knows them by.
import * as Effect from "effect/Effect"
import {
  Opencode,
  providersOf,
  type Backend,
  type Catalog,
  type Info,
  type Page,
  type Ref,
  type Task,
} from "./ports/backend.ts"
import type { Editor } from "./ports/editor.ts"
import type { Selection } from "./model/events.ts"
import { invalid } from "./model/failure.ts"
import { find, pageOf } from "./lookup.ts"
import { NO_PROVIDER, type OpenSession, type Setup } from "./open-session.ts"
import { checkFolder, notFound, Session, type Held, type Services } from "./session.ts"
import { withDefaults } from "./settings.ts"

export type EditorFor = (sessionId: string) => Editor

export interface Opened {
  readonly sessionId: string
  readonly open: OpenSession
}

export class Sessions {
  private readonly services: Services
  private readonly sessions = new Map<string, Session>()
  /** From opencode's ids to those that the editor uses. */
  private readonly names = new Map<string, string>()

  static readonly make = (drainMs: number): Effect.Effect<Sessions, never, Opencode> =>
    Opencode.useSync(({ connect }) => new Sessions({ connect, drainMs }))

  private constructor(services: Services) {
    this.services = services
  }

  get(id: string): Task<Session> {
    const session = this.sessions.get(id)
    return session ? Effect.succeed(session) : Effect.fail(notFound(id))
  }

  cancel(id: string): void {
    this.sessions.get(id)?.cancel()
  }

  create(setup: Setup, editorFor: EditorFor, alias?: string): Held<Opened> {
    if (alias !== undefined && this.sessions.has(alias))
      return Effect.fail(invalid(`The session id "${alias}" is in use.`))
    const create = (backend: Backend): Task<Info> =>
      Effect.flatMap(usableCatalog(backend, setup.cwd), (catalog) =>
        catalog.models.length > 0 ? backend.create(setup.cwd, withDefaults(catalog, {}), alias) : NO_PROVIDER,
      )
    return this.open(alias, create, setup, editorFor, false)
  }

  resume(id: string, setup: Setup, editorFor: EditorFor, replay: boolean): Held<Opened> {
    const wasOpen = this.sessions.has(id)
    const opening = this.open(id, (backend) => find(backend, { id, cwd: setup.cwd }), setup, editorFor, replay)
    return Effect.tap(opening, ({ open }) => Effect.sync(() => wasOpen || open.adopt(replay)))
  }

  fork(id: string, setup: Setup, editorFor: EditorFor): Held<Opened> {
    const fork = (backend: Backend, source: Ref, selection: Selection): Task<Info> =>
      Effect.andThen(checkFolder(source.cwd, setup.cwd), backend.fork(source, selection))
    const source = this.sessions.get(id)
    const forked = source
      ? source.afterTurns(({ context, settings }) => fork(context.backend, context.ref, settings.due))
      : Effect.flatMap(this.services.connect, (backend) =>
          Effect.flatMap(find(backend, { id, cwd: setup.cwd }), (info) => fork(backend, info, info.selection)),
        )
    return Effect.flatMap(forked, (info) => this.open(undefined, () => Effect.succeed(info), setup, editorFor, false))
  }

  list(cwd?: string, cursor?: string): Task<Page> {
    return Effect.gen({ self: this }, function* () {
      const backend = yield* this.services.connect
      const { sessions, next } = yield* pageOf(backend, ({ id, blank }) => !blank || this.names.has(id), cwd, cursor)
      return { sessions: sessions.map((info) => ({ ...info, id: this.names.get(info.id) ?? info.id })), next }
    })
  }

  rename(id: string, title: string): Task {
    return this.sessions.get(id)?.rename(title) ?? this.onStored(id, (backend, info) => backend.rename(info, title))
  }

  close(id: string): Task {
    return Effect.flatMap(this.get(id), (session) => {
      this.sessions.delete(id)
      return session.close()
    })
  }

  remove(id: string): Task {
    return Effect.gen({ self: this }, function* () {
      if (this.sessions.has(id)) yield* this.close(id)
      yield* this.onStored(id, (backend, info) => Effect.andThen(backend.stop(info, []), backend.remove(info)))
    })
  }

  /** The providers that have a model. */
  providers(reload: boolean): Task<string[]> {
    return Effect.gen({ self: this }, function* () {
      const backend = yield* this.services.connect
      if (reload) yield* backend.reload()
      return providersOf(yield* usableCatalog(backend))
    })
  }

  settled(): Effect.Effect<void> {
    return Effect.forEach(this.sessions.values(), (session) => session.settled, { discard: true })
  }

  closeAll(): Effect.Effect<void> {
    return Effect.forEach(this.sessions.values(), (session) => session.close(), {
      concurrency: "unbounded",
      discard: true,
    })
  }

  /** A session whose name is known is registered at once, so that requests sent right behind can find it. */
  private open(
    name: string | undefined,
    locate: (backend: Backend) => Task<Info>,
    setup: Setup,
    editorFor: EditorFor,
    replay: boolean,
  ): Held<Opened> {
    const session = this.sessions.get(name ?? "") ?? new Session(this.services, name ?? "")
    if (name !== undefined) this.sessions.set(name, session)
    const abandon = Effect.suspend(() => {
      if (session.isOpen) return Effect.void
      this.sessions.delete(name ?? "")
      return Effect.asVoid(Effect.forkDetach(Effect.andThen(session.settled, session.close())))
    })
    return session
      .open(locate, (info) => editorFor(name ?? info.id), setup, replay)
      .pipe(
        Effect.tapError(() => abandon),
        Effect.map((open) => {
          const sessionId = name ?? open.context.ref.id
          this.sessions.set(sessionId, session)
          this.names.set(open.context.ref.id, sessionId)
          return { sessionId, open }
        }),
      )
  }

  private onStored(id: string, task: (backend: Backend, info: Info) => Task): Task {
    const own = [...this.names].findLast(([, name]) => name === id)?.[0] ?? id
    return Effect.flatMap(this.services.connect, (backend) =>
      Effect.flatMap(find(backend, { id: own, cwd: "" }), (info) => task(backend, info)),
    )
  }
}

/** An empty catalog may only be stale: the user may have logged in since the server read it. */
const usableCatalog = (backend: Backend, cwd?: string): Task<Catalog> =>
  Effect.flatMap(backend.catalog(cwd), (catalog) =>
    catalog.models.length > 0 ? Effect.succeed(catalog) : Effect.andThen(backend.reload(cwd), backend.catalog(cwd)),
  )
