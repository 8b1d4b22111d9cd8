// The handlers that both protocol versions share. An edge adds only its own shapes.
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import * as z from "zod/v4"
import manifest from "../../package.json" with { type: "json" }
import { providersOf } from "../session/ports/catalog.ts"
import { Failure, invalid } from "../session/model/failure.ts"
import { asFailure } from "../session/model/log.ts"
import type { Answer, Choices } from "../session/ports/editor.ts"
import type { Held, Opened, Prompt, Responses } from "../session/ports/requests.ts"
import type { EditorFor, Listing, Sessions } from "../session/registry.ts"
import { unsent } from "../session/turn/queue.ts"
import * as auth from "./auth.ts"
import type { Client, Peer } from "./channel.ts"
import type { Dialect } from "./dialect.ts"
import { errorOf } from "./errors.ts"
import {
  aliasOf,
  blocksOf,
  budgetOf,
  checked,
  folderOf,
  setupOf,
  type Meta,
  type SetupParams,
  type Typed,
} from "./requests.ts"
import type { Transport } from "./transport.ts"
import { View } from "./view.ts"

export const AGENT_INFO = { name: manifest.name, title: "opencode", version: manifest.version }
export const AGENT_META = {
  steering: { supported: true },
  outputSchema: { supported: true },
  budgets: { supported: true },
  rewind: { supported: true },
}
export const SESSION_CAPABILITIES = {
  fork: {},
  delete: {},
  title: {},
  additionalDirectories: {},
  systemPrompt: {},
  archive: {},
  status: {},
  options: {},
}

export interface Call<Params> {
  readonly params: Params
  readonly requestId: unknown
  readonly method: string
  readonly signal: AbortSignal
}

export interface EdgeOptions {
  /** In place of what the client is known to take. */
  readonly frameBytes?: number
}

export type About<T = unknown> = T & { readonly sessionId: string }
export type PromptParams = About<{ readonly prompt: readonly Typed[]; readonly _meta?: Meta }>

export const steeringParams = (params: unknown): PromptParams => {
  const [text, uri, mimeType, data] = [z.string(), z.string(), z.string(), z.string()]
  const block = z.discriminatedUnion("type", [
    z.object({ type: z.literal("text"), text }),
    z.object({ type: z.literal("resource_link"), uri, name: text }),
    z.object({ type: z.enum(["image", "audio"]), mimeType, data }),
    z.object({
      type: z.literal("resource"),
      resource: z.union([z.object({ uri, text }), z.object({ uri, blob: data, mimeType: mimeType.nullish() })]),
    }),
  ])
  return z.object({ sessionId: text, prompt: z.array(block) }).parse(params)
}

export const rewindParams = (params: unknown): About<{ cursorId: string }> =>
  z.object({ sessionId: z.string(), cursorId: z.string() }).parse(params)

const ARCHIVE_FILTERS: readonly Listing["archived"][] = ["exclude", "include", "only"]
const BEHIND_BAD_SETTING = invalid("The prompt was not sent, because a setting before it was not valid.")

export class Methods {
  readonly sessions: Sessions
  readonly transport: Transport
  readonly options: EdgeOptions
  readonly working = new Set<string>()
  peer?: Peer
  private readonly fork: (effect: Effect.Effect<void>) => unknown
  private readonly roots = new Map<string, string>()

  constructor(
    sessions: Sessions,
    transport: Transport,
    options: EdgeOptions,
    fork: (effect: Effect.Effect<void>) => unknown,
  ) {
    this.sessions = sessions
    this.transport = transport
    this.options = options
    this.fork = fork
  }

  initialize<Diff>(dialect: Dialect<Diff>, client: Client): void {
    const { transport, roots, working } = this
    this.peer = { transport, dialect: dialect as Dialect<unknown>, client, roots, working }
  }

  /** Makes an SDK handler. The effect's scope closes after the response, so nothing of a later request overtakes it. */
  serve<Params, A>(
    handle: (
      params: Params,
      call: Call<Params> & { inOrder: boolean },
    ) => Effect.Effect<A, Failure | RequestError, Scope.Scope>,
  ): (call: Call<Params>) => Promise<A> {
    return (call) =>
      new Promise((resolve, reject) => {
        const { sessionId } = Object(call.params) as Partial<About>
        const inOrder = this.transport.enter(call.requestId)
        const handling = Effect.suspend(() => handle(call.params, Object.assign(call, { inOrder })))
        const respond = Effect.flatMap(Effect.exit(handling), (exit) => {
          const thrown = Exit.isFailure(exit) && Cause.squash(exit.cause)
          if (Exit.isSuccess(exit)) resolve(exit.value)
          else if (thrown instanceof RequestError) reject(thrown)
          else if (!Cause.hasInterruptsOnly(exit.cause))
            reject(errorOf(asFailure(thrown), sessionId, /prompt|steering/.test(call.method)))
          return this.transport.answered(call.requestId)
        })
        this.fork(Effect.scoped(respond))
      })
  }

  create(params: SetupParams): Held<Opened> {
    return this.opening(params, (setup, editorFor) =>
      Effect.flatMap(
        checked(() => aliasOf(params._meta)),
        (alias) => this.sessions.create(setup, editorFor, alias),
      ),
    )
  }

  resume(params: About<SetupParams>, replay: boolean): Held<Opened> {
    return this.opening(params, (setup, editorFor) =>
      this.sessions.resume(params.sessionId, setup, editorFor, replay ? "all" : "nothing"),
    )
  }

  forkSession(params: About<SetupParams & { cursorId?: string | null }>): Held<Opened> {
    return this.opening(params, (setup, editorFor) =>
      this.sessions.fork(params.sessionId, setup, editorFor, params.cursorId ?? undefined),
    )
  }

  /** A failure is an answer too. */
  prompt(
    call: Call<PromptParams> & { inOrder: boolean },
    more: Pick<Prompt, "key" | "early"> = {},
  ): Effect.Effect<Responses["prompt"], never, Scope.Scope> {
    const { sessionId: name, prompt, _meta } = call.params
    const given = checked((): Prompt => {
      if (!call.inOrder) throw BEHIND_BAD_SETTING
      return {
        ...more,
        blocks: blocksOf(prompt),
        budget: budgetOf(_meta),
        outputSchema: _meta?.outputSchema ?? undefined,
      }
    })
    const answered = Effect.flatMap(given, (each) =>
      this.sessions.request(name, { type: "prompt", name, prompt: each }, call.signal),
    )
    return Effect.catch(answered, (cause) => Effect.succeed<Answer>(unsent(cause)))
  }

  choose(sessionId: string, option: string, value: unknown, announce = false): Held<Choices> {
    return this.sessions.request(sessionId, { type: "choose", choice: { option, value }, announce })
  }

  choices({
    cwd,
    sessionId,
    additionalDirectories,
  }: {
    cwd: string
    additionalDirectories?: string[]
    sessionId?: string | null
  }): Held<Choices> {
    return Effect.flatMap(
      checked(() => setupOf({ cwd, additionalDirectories }).cwd),
      (folder) => this.sessions.choices(folder, sessionId ?? undefined),
    )
  }

  /** By the session that the editor knows it from, which may be a subagent's. */
  stopOne(sessionId: string, id: string, kind?: "shell" | "subagent"): Held<object> {
    return Effect.as(this.sessions.request(this.roots.get(sessionId) ?? sessionId, { type: "stop one", id, kind }), {})
  }

  readonly cancel = ({ params: { sessionId } }: { params: About }): void => {
    if (this.roots.has(sessionId)) this.fork(Effect.ignore(Effect.scoped(this.stopOne(sessionId, sessionId))))
    else this.sessions.cancel(sessionId)
  }

  readonly steer = this.serve(({ sessionId, prompt }: PromptParams) =>
    Effect.flatMap(
      checked(() => blocksOf(prompt)),
      (blocks) =>
        Effect.map(this.sessions.request(sessionId, { type: "steer", blocks }), (injected) =>
          injected ? { outcome: "injected" } : { outcome: "promptRequired", reason: "noRunningTurn" },
        ),
    ),
  )

  readonly rewind = this.serve(({ sessionId, cursorId }: About<{ cursorId: string }>) =>
    Effect.flatMap(
      this.sessions.request(sessionId, { type: "rewind", name: sessionId, before: cursorId }),
      ({ ending }) => (ending instanceof Failure ? ending : Effect.succeed({ rewound: ending === "end_turn" })),
    ),
  )

  readonly list = this.serve(
    ({ cwd, cursor, archived: filter }: { cwd?: string | null; cursor?: string | null; archived?: string | null }) =>
      Effect.gen({ self: this }, function* () {
        const archived = ARCHIVE_FILTERS.find((known) => known === (filter ?? "exclude"))
        if (!archived) return yield* invalid(`"archived" must be one of ${ARCHIVE_FILTERS.join(", ")}.`)
        const folder = typeof cwd === "string" ? yield* checked(() => folderOf(cwd)) : undefined
        const { sessions, next } = yield* this.sessions.list({ cwd: folder, cursor: cursor ?? undefined, archived })
        const infos = sessions.map((info) => ({
          sessionId: info.id,
          cwd: info.cwd,
          title: info.title,
          updatedAt: new Date(info.updated).toISOString(),
          archived: info.archived,
        }))
        return { sessions: infos, nextCursor: next }
      }),
  )

  readonly close = this.serve(({ sessionId }: About) => Effect.as(this.sessions.close(sessionId), {}))
  readonly remove = this.serve(({ sessionId }: About) => Effect.as(this.sessions.remove(sessionId), {}))
  readonly archive = this.serve(({ sessionId }: About) => Effect.as(this.sessions.archive(sessionId, true), {}))
  readonly unarchive = this.serve(({ sessionId }: About) => Effect.as(this.sessions.archive(sessionId, false), {}))

  readonly rename = this.serve(({ sessionId, title }: About<{ title: string }>) =>
    title.trim() ? Effect.as(this.sessions.rename(sessionId, title), { title }) : invalid("The title is empty."),
  )

  readonly login = this.serve(({ methodId }: { methodId: string }, { requestId }) =>
    this.withPeer((peer) => auth.login(this.sessions, peer, methodId, requestId)),
  )
  readonly logout = this.serve((_: unknown, { requestId }) =>
    this.withPeer((peer) => auth.logout(this.sessions, peer, requestId)),
  )
  readonly authStatus = this.serve((_: unknown) => this.withPeer((peer) => auth.status(this.sessions, peer)))

  private withPeer<A>(use: (peer: Peer) => Held<A>): Held<A> {
    return this.peer ? use(this.peer) : Effect.fail(invalid("The connection has not been initialized."))
  }

  private opening(
    params: SetupParams,
    open: (setup: ReturnType<typeof setupOf>, editorFor: EditorFor) => Held<Opened>,
  ): Held<Opened> {
    return this.withPeer((peer) =>
      checked(() => setupOf(params)).pipe(
        Effect.flatMap((setup) => open(setup, (name) => new View(name, peer))),
        Effect.tap(({ choices }) => Effect.sync(() => (peer.providers ??= providersOf(choices).join()))),
      ),
    )
  }
}
