// The handlers that both protocol versions share. An edge adds only its own shapes.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as z from "zod/v4"
import manifest from "../../package.json" with { type: "json" }
import type { Task } from "../session/ports/backend.ts"
import { totalTokens, type Tokens } from "../session/model/content.ts"
import type { Spawn } from "../session/context.ts"
import type { Choices } from "../session/ports/editor.ts"
import { invalid } from "../session/model/failure.ts"
import { NO_PROVIDER } from "../session/open-session.ts"
import type { Answer, Held, Prompt } from "../session/session.ts"
import type { EditorFor, Opened, Sessions } from "../session/registry.ts"
import type { Dialect } from "./dialect.ts"
import { errorOf } from "./errors.ts"
import { aliasOf, blocksOf, checked, folderOf, setupOf, type Meta, type SetupParams, type Typed } from "./requests.ts"
import type { Transport } from "./transport.ts"
import { View } from "./view.ts"

export const AGENT_INFO = { name: manifest.name, title: "opencode", version: manifest.version }
export const AGENT_META = { steering: { supported: true }, outputSchema: { supported: true } }
export const LOGIN = {
  id: "opencode-login",
  name: "Log in to a provider",
  description: "Run `opencode auth login` in a terminal",
}

export interface Call<Params> {
  readonly params: Params
  readonly requestId: unknown
  readonly method: string
  readonly signal: AbortSignal
}

export interface Client {
  request(method: `_${string}`, params: object, options: V1.SendRequestOptions): Promise<unknown>
}

type About<T = unknown> = T & { readonly sessionId: string }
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

export function usageOf(tokens: Tokens): V1.Usage {
  const { input, output, reasoning, cache } = tokens
  return {
    totalTokens: totalTokens(tokens),
    inputTokens: input,
    outputTokens: output,
    thoughtTokens: reasoning,
    cachedReadTokens: cache.read,
    cachedWriteTokens: cache.write,
  }
}

export const metaOf = (answer: Answer): Record<string, unknown> | undefined =>
  "output" in answer ? { output: answer.output } : undefined

export class Methods {
  readonly sessions: Sessions
  readonly transport: Transport
  readonly spawn: Spawn
  private editorFor?: EditorFor

  constructor(sessions: Sessions, transport: Transport, spawn: Spawn) {
    this.sessions = sessions
    this.transport = transport
    this.spawn = spawn
  }

  initialize<Diff>(dialect: Dialect<Diff>, client: Client): void {
    this.editorFor = (sessionId) =>
      new View(sessionId, dialect, this.transport, (method, params, cancellationSignal) =>
        client.request(method as `_${string}`, params, { cancellationSignal, stopWaitingOnCancel: true }),
      )
  }

  /** Makes an SDK handler. The effect's scope closes after the response, so nothing of a later request overtakes it. */
  serve<Params, A>(handle: (params: Params, call: Call<Params>) => Held<A>): (call: Call<Params>) => Promise<A> {
    return (call) =>
      new Promise((resolve, reject) => {
        const { sessionId } = Object(call.params) as Partial<About>
        const respond = Effect.flatMap(Effect.exit(Effect.suspend(() => handle(call.params, call))), (exit) => {
          if (Exit.isSuccess(exit)) resolve(exit.value)
          else reject(errorOf(exit.cause, sessionId, /prompt|steering/.test(call.method)))
          return this.transport.answered(call.requestId)
        })
        this.spawn(Effect.scoped(respond))
      })
  }

  create(params: SetupParams): Held<Opened> {
    return Effect.flatMap(
      checked(() => [setupOf(params), aliasOf(params._meta)] as const),
      ([setup, alias]) => this.opening((editorFor) => this.sessions.create(setup, editorFor, alias)),
    )
  }

  resume(params: About<SetupParams>, replay: boolean): Held<Opened> {
    return Effect.flatMap(
      checked(() => setupOf(params)),
      (setup) => this.opening((editorFor) => this.sessions.resume(params.sessionId, setup, editorFor, replay)),
    )
  }

  fork(params: About<SetupParams>): Held<Opened> {
    return Effect.flatMap(
      checked(() => setupOf(params)),
      (setup) => this.opening((editorFor) => this.sessions.fork(params.sessionId, setup, editorFor)),
    )
  }

  prompt(
    { sessionId, prompt, _meta }: PromptParams,
    more: Pick<Prompt, "key" | "onAccepted" | "signal">,
  ): Held<Answer> {
    return Effect.flatMap(this.sessions.get(sessionId), (session) =>
      Effect.flatMap(
        checked(() => blocksOf(prompt)),
        (blocks) => session.prompt({ ...more, blocks, outputSchema: _meta?.outputSchema ?? undefined }),
      ),
    )
  }

  choose(sessionId: string, option: string, value: unknown, announce = false): Task<Choices> {
    return Effect.flatMap(this.sessions.get(sessionId), (session) => session.choose(option, value, announce))
  }

  readonly cancel = ({ params }: { params: About }): void => this.sessions.cancel(params.sessionId)

  readonly steer = this.serve(({ sessionId, prompt }: PromptParams) =>
    Effect.gen({ self: this }, function* () {
      const session = yield* this.sessions.get(sessionId)
      const injected = yield* session.steer(yield* checked(() => blocksOf(prompt)))
      return injected ? { outcome: "injected" } : { outcome: "promptRequired", reason: "noRunningTurn" }
    }),
  )

  readonly list = this.serve(({ cwd, cursor }: { cwd?: string | null; cursor?: string | null }) =>
    Effect.gen({ self: this }, function* () {
      const folder = cwd ? yield* checked(() => folderOf(cwd)) : undefined
      const { sessions, next } = yield* this.sessions.list(folder, cursor ?? undefined)
      const infos = sessions.map((info) => ({
        sessionId: info.id,
        cwd: info.cwd,
        title: info.title,
        updatedAt: new Date(info.updated).toISOString(),
      }))
      return { sessions: infos, nextCursor: next }
    }),
  )

  readonly close = this.serve(({ sessionId }: About) => Effect.as(this.sessions.close(sessionId), {}))

  readonly remove = this.serve(({ sessionId }: About) => Effect.as(this.sessions.remove(sessionId), {}))

  readonly rename = this.serve(({ sessionId, title }: About<{ title: string }>) =>
    title.trim() ? Effect.as(this.sessions.rename(sessionId, title), { title }) : invalid("The title is empty."),
  )

  /** The login itself happens in a terminal; this checks that it has worked. */
  readonly authenticate = this.serve(({ methodId }: { methodId: string }) => {
    if (methodId !== LOGIN.id) return invalid(`There is no auth method "${methodId}". Use "${LOGIN.id}".`)
    return Effect.flatMap(this.sessions.providers(true), (providers) =>
      providers.length > 0 ? Effect.succeed({}) : NO_PROVIDER,
    )
  })

  readonly authStatus = this.serve(() =>
    Effect.map(this.sessions.providers(false), (providers) => ({
      state: providers.length > 0 ? "authenticated" : "unauthenticated",
      accounts: providers.map((label) => ({ label })),
    })),
  )

  private opening(open: (editorFor: EditorFor) => Held<Opened>): Held<Opened> {
    return this.editorFor ? open(this.editorFor) : Effect.fail(invalid("The connection has not been initialized."))
  }
}
