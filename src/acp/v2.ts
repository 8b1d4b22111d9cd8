// The edge for ACP 2, where a prompt's response says only that it was accepted, and an idle state ends its turn.
import * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { formatPatch } from "diff"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Command } from "../session/ports/backend.ts"
import type { Change } from "../session/model/content.ts"
import type { Choices } from "../session/ports/editor.ts"
import { failure, invalid, type Failure } from "../session/model/failure.ts"
import type { Answer, Held } from "../session/session.ts"
import type { Opened } from "../session/registry.ts"
import { allCommands } from "../session/slash.ts"
import type { Dialect } from "./dialect.ts"
import { errorOf } from "./errors.ts"
import { AGENT_INFO, AGENT_META, LOGIN, metaOf, steeringParams, usageOf, type Call, type Methods } from "./methods.ts"
import { optionsOf } from "./options.ts"
import { notification } from "./view.ts"

type Diff = V2.Diff & { type: "diff" }

const configOptionsOf = (choices: Choices): V2.SessionConfigOption[] =>
  optionsOf(choices).map(({ id, ...option }) => ({ ...option, configId: id }))

const commandsOf = (commands: readonly Command[]): V2.AvailableCommand[] =>
  commands.map(({ name, description, hint }) => ({
    type: "command",
    name,
    description,
    input: hint ? { type: "text", hint } : undefined,
  }))

function diffOf({ path, oldPath = path, operation, hunks = [] }: Change): Diff {
  const [oldFileName, newFileName] = [
    operation === "add" ? "/dev/null" : oldPath,
    operation === "delete" ? "/dev/null" : path,
  ]
  const unified = formatPatch({
    oldFileName,
    newFileName,
    oldHeader: undefined,
    newHeader: undefined,
    hunks: hunks.map((hunk) => ({ ...hunk })),
  })
  const text = `diff --git ${oldPath} ${path}\n${unified.slice(unified.indexOf("--- "))}`
  const change = { operation, path, oldPath: operation === "move" ? oldPath : undefined } as V2.DiffChange
  return { type: "diff", changes: [change], patch: { format: "git_patch", text } }
}

const stateOf = (state: "running" | "requires_action" | "idle", details?: V2.IdleStateUpdate): V2.SessionUpdate =>
  ({ sessionUpdate: "state_update", state, ...details }) as V2.SessionUpdate

function dialectFor({ elicitation }: V2.ClientCapabilities, running: ReadonlySet<string>): Dialect<Diff> {
  return {
    can: { terminals: true, notices: true, compaction: true, subagents: true, forms: Boolean(elicitation?.form) },
    said: (messageId, content) => [{ sessionUpdate: "user_message", messageId, content }],
    call(fields, state, first, terminal) {
      const update = {
        sessionUpdate: "tool_call_update",
        ...fields,
        status: state === "running" ? "in_progress" : state,
      } as const
      if (!terminal) return [update]
      const about = first
        ? { command: terminal.line, cwd: terminal.cwd }
        : { exitStatus: { exitCode: terminal.exit ?? null } }
      return [{ sessionUpdate: "terminal_update", terminalId: fields.toolCallId, ...about }, update]
    },
    output: (terminalId, text) => ({
      sessionUpdate: "terminal_output_chunk",
      terminalId,
      data: Buffer.from(text).toString("base64"),
    }),
    diff: (change) => [diffOf(change)],
    plan: (todos) => ({ sessionUpdate: "plan_update", plan: { type: "items", planId: "todos", entries: [...todos] } }),
    choices: (choices) => [{ sessionUpdate: "config_option_update", configOptions: configOptionsOf(choices) }],
    commands: (commands) => ({ sessionUpdate: "available_commands_update", availableCommands: commandsOf(commands) }),
    permission: (title, toolCall) => ({ title, subject: { type: "tool_call", toolCall } }),
    asking: (sessionId, open) => (running.has(sessionId) ? [stateOf(open ? "requires_action" : "running")] : []),
  }
}

function idleOf(exit: Exit.Exit<Answer, Failure>, sessionId: string): V2.SessionUpdate {
  if (Exit.isFailure(exit))
    return stateOf("idle", { stopReason: "error", error: errorOf(exit.cause, sessionId, true).toErrorResponse() })
  const { stopReason, usage } = exit.value
  return stateOf("idle", { stopReason, usage: usageOf(usage), _meta: metaOf(exit.value) } as V2.IdleStateUpdate)
}

const respond = (opening: Held<Opened>): Held<V2.NewSessionResponse> =>
  Effect.map(opening, ({ sessionId, open: { settings, context } }) => ({
    sessionId,
    configOptions: configOptionsOf(settings.choices),
    availableCommands: commandsOf(allCommands(settings.catalog.commands)),
    _meta: { opencodeSessionId: context.ref.id },
  }))

export function agentV2(methods: Methods): V2.AgentApp {
  const { transport } = methods
  const running = new Set<string>()
  /** A retry gets the first attempt's answer without waiting for its turn to end. */
  const attempts = new Map<string, Promise<V2.PromptResponse>>()
  const emit = (sessionId: string, update: V2.SessionUpdate): void =>
    transport.outbox.send(notification(sessionId, update), sessionId)

  const start = ({ params, requestId, signal }: Call<V2.PromptRequest>): Promise<V2.PromptResponse> =>
    new Promise((resolve, reject) => {
      const { sessionId, prompt, idempotencyKey } = params
      let started = false
      const onAccepted = (messageId: string, repeated: boolean): void => {
        resolve({ messageId })
        if (repeated) return
        started = true
        running.add(sessionId)
        emit(sessionId, { sessionUpdate: "user_message", messageId, content: prompt })
        emit(sessionId, stateOf("running"))
      }
      const turn = Effect.gen(function* () {
        const exit = yield* Effect.exit(
          methods.prompt(params, { key: idempotencyKey ?? undefined, onAccepted, signal }),
        )
        const cancelled = failure("request.cancelled", "The prompt was cancelled before opencode took it.", false)
        if (!started) reject(errorOf(Exit.isFailure(exit) ? exit.cause : Cause.fail(cancelled), sessionId, true))
        yield* transport.answered(requestId)
        if (!started) return
        running.delete(sessionId)
        emit(sessionId, idleOf(exit, sessionId))
      })
      methods.spawn(Effect.scoped(turn))
    })

  function prompt(call: Call<V2.PromptRequest>): Promise<V2.PromptResponse> {
    const { sessionId, idempotencyKey } = call.params
    if (!idempotencyKey) return start(call)
    const key = JSON.stringify([sessionId, idempotencyKey])
    const attempt = attempts.get(key) ?? start(call)
    attempts.set(key, attempt)
    attempt.catch(() => attempts.delete(key))
    return attempt
  }

  const resume = (params: V2.ResumeSessionRequest): Held<V2.ResumeSessionResponse> => {
    const { sessionId, replayFrom } = params
    if (replayFrom && replayFrom.type !== "start") return Effect.fail(invalid('replayFrom.type must be "start".'))
    return Effect.map(respond(methods.resume(params, Boolean(replayFrom))), (response) => {
      if (!replayFrom) return response
      emit(sessionId, { sessionUpdate: "replay_complete" })
      emit(sessionId, stateOf(running.has(sessionId) ? "running" : "idle"))
      return response
    })
  }

  return V2.agent({ name: AGENT_INFO.name })
    .onRequest("initialize", ({ params: { capabilities = {} }, client }) => {
      methods.initialize(dialectFor(capabilities, running), client)
      const { id: methodId, ...labels } = LOGIN
      const session = { prompt: { image: {}, embeddedContext: {} }, mcp: { stdio: {}, http: {} } }
      return {
        protocolVersion: 2,
        info: AGENT_INFO,
        authMethods: [
          capabilities.auth?.terminal
            ? { type: "terminal", methodId, ...labels, args: ["--login"] }
            : { type: "agent", methodId, ...labels },
        ],
        capabilities: {
          session: { ...session, fork: {}, delete: {}, title: {}, additionalDirectories: {}, systemPrompt: {} },
          auth: { status: {} },
        },
        _meta: AGENT_META,
      }
    })
    .onRequest("session/prompt", prompt)
    .onNotification("session/cancel", methods.cancel)
    .onRequest(
      "session/new",
      methods.serve((params) => respond(methods.create(params))),
    )
    .onRequest("session/resume", methods.serve(resume))
    .onRequest(
      "session/fork",
      methods.serve((params) => respond(methods.fork(params))),
    )
    .onRequest("session/list", methods.list)
    .onRequest("session/close", methods.close)
    .onRequest("session/delete", methods.remove)
    .onRequest("session/set_title", methods.rename)
    .onRequest(
      "session/set_config_option",
      methods.serve(({ sessionId, configId, value }) =>
        Effect.map(methods.choose(sessionId, configId, value), (choices) => ({
          configOptions: configOptionsOf(choices),
        })),
      ),
    )
    .onRequest("_session/steering", steeringParams, methods.steer)
    .onRequest("auth/login", methods.authenticate)
    .onRequest("auth/status", methods.authStatus)
}
