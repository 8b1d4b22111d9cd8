// The edge for ACP 1.
import * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as z from "zod/v4"
import { Failure } from "../session/model/failure.ts"
import type { Choices } from "../session/ports/editor.ts"
import type { Opened } from "../session/ports/requests.ts"
import { sideOf } from "../session/transcript/hunks.ts"
import { unsent } from "../session/turn/queue.ts"
import { metaOf, usageOf } from "./answers.ts"
import { BROWSER_LOGIN, LOGIN } from "./auth.ts"
import { habitsOf, type Habits } from "./clients.ts"
import type { Dialect } from "./dialect.ts"
import { failedWith } from "./errors.ts"
import { AGENT_INFO, AGENT_META, rewindParams, SESSION_CAPABILITIES, steeringParams, type Methods } from "./methods.ts"
import { optionsOf } from "./options.ts"

type Diff = V1.ToolCallContent & { type: "diff" }

const STATUSES = {
  pending: "pending",
  running: "in_progress",
  completed: "completed",
  failed: "failed",
  cancelled: "failed",
} as const

function dialectFor(
  { _meta, session, subagents, elicitation, fs }: V1.ClientCapabilities,
  habits: Habits,
): Dialect<Diff> {
  const outputKey = ["terminal_output_delta", "terminal_output"].find((key) => _meta?.[key])
  return {
    habits,
    can: {
      terminals: outputKey !== undefined,
      notices: Boolean(session?.notices),
      compaction: Boolean(session?.compaction),
      subagents: Boolean(subagents),
      forms: Boolean(elicitation?.form),
      urls: Boolean(elicitation?.url),
      cursors: Boolean(session?.cursors),
      states: false,
      buffers: habits.mergesWrites && Boolean(fs?.readTextFile && fs.writeTextFile),
    },
    said: (messageId, parts) =>
      parts.flat().map((content) => ({ sessionUpdate: "user_message_chunk", messageId, content })),
    call(fields, state, first, terminal) {
      const [terminal_id, status] = [fields.toolCallId, state && STATUSES[state]]
      // Zed makes a terminal only for a `tool_call`, and takes a second one with the same id for an update.
      if (terminal?.phase === "opens")
        return [
          {
            sessionUpdate: "tool_call",
            title: "",
            ...fields,
            status,
            _meta: { terminal_info: { terminal_id, cwd: terminal.cwd } },
          },
        ]
      if (first) return [{ sessionUpdate: "tool_call", title: "", ...fields, status }]
      const exited = terminal && { terminal_exit: { terminal_id, exit_code: terminal.exit ?? null, signal: null } }
      return [{ sessionUpdate: "tool_call_update", ...fields, status, _meta: exited }]
    },
    output: (toolCallId, data) => ({
      sessionUpdate: "tool_call_update",
      toolCallId,
      _meta: { [outputKey ?? ""]: { terminal_id: toolCallId, data } },
    }),
    // A diff is two whole texts here, so each hunk is one, and a small change to a large file stays small.
    diff: ({ path, operation, hunks = [] }) =>
      hunks.map((hunk) => ({
        type: "diff",
        path,
        oldText: operation === "add" ? null : sideOf(hunk, "old"),
        newText: sideOf(hunk, "new"),
      })),
    plan: (todos) => ({
      sessionUpdate: "plan",
      entries: todos.flatMap(({ status, ...todo }) => (status === "cancelled" ? [] : [{ ...todo, status }])),
    }),
    choices: (choices) => [
      { sessionUpdate: "config_option_update", configOptions: optionsOf(choices) },
      ...(choices.selection.agent
        ? [{ sessionUpdate: "current_mode_update", currentModeId: choices.selection.agent } as const]
        : []),
    ],
    commands: (commands) => [
      {
        sessionUpdate: "available_commands_update",
        availableCommands: commands.map(({ name, description, hint }) => ({
          name,
          description,
          input: hint ? { hint } : undefined,
        })),
      },
    ],
    permission: (_, toolCall) => ({ toolCall }),
  }
}

function loginMethod({ auth, _meta }: V1.ClientCapabilities): V1.AuthMethod {
  const older = { command: process.execPath, args: [...process.argv.slice(1), "--login"], label: LOGIN.name }
  const method = { ...LOGIN, _meta: _meta?.["terminal-auth"] ? { "terminal-auth": older } : undefined }
  return auth?.terminal ? { ...method, type: "terminal", args: ["--login"] } : method
}

/** Older clients read `modes` and `models` in place of the config options. */
function settingsOf(choices: Choices): Omit<V1.NewSessionResponse, "sessionId"> & { models?: object } {
  const configOptions = optionsOf(choices)
  const [model, mode] = ["model", "mode"].map((wanted) => configOptions.find(({ id }) => id === wanted))
  return {
    configOptions,
    modes: mode && {
      currentModeId: mode.currentValue,
      availableModes: mode.options.map(({ value, ...rest }) => ({ id: value, ...rest })),
    },
    models: model && {
      currentModelId: model.currentValue,
      availableModels: model.options.map(({ value, name }) => ({ modelId: value, name })),
    },
  }
}

const resumed = ({ id, choices }: Opened): V1.LoadSessionResponse => ({
  ...settingsOf(choices),
  _meta: { opencodeSessionId: id },
})

const named = (opened: Opened): V1.NewSessionResponse => ({ sessionId: opened.name, ...resumed(opened) })

type OlderChoice = { sessionId: string } & ({ modeId: string } | { modelId: string })

/** The SDK's 0.4.5 sends a model change under the method for modes, so the field decides and not the method. */
function olderChoice(params: unknown): OlderChoice {
  const [sessionId, id] = [z.string(), z.string()]
  return z.union([z.object({ sessionId, modeId: id }), z.object({ sessionId, modelId: id })]).parse(params)
}

const chooseOlder = (methods: Methods) => (params: OlderChoice) => {
  const [option, value] = "modeId" in params ? ["mode", params.modeId] : ["model", params.modelId]
  return Effect.as(methods.choose(params.sessionId, option, value, true), {})
}

export function agentV1(methods: Methods): V1.AgentApp {
  const prompt = methods.serve<V1.PromptRequest, V1.PromptResponse>(({ sessionId }, call) =>
    Effect.flatMap(methods.prompt(call), (response) => {
      const answer = "accepted" in response ? unsent("end_turn") : response
      if (answer.ending instanceof Failure) return Effect.fail(failedWith(answer.ending, answer, sessionId))
      return Effect.succeed({ stopReason: answer.ending, usage: usageOf(answer.usage), _meta: metaOf(answer) })
    }),
  )
  return V1.agent({ name: AGENT_INFO.name })
    .onRequest("initialize", ({ params: { clientCapabilities = {}, clientInfo }, client }) => {
      methods.initialize(dialectFor(clientCapabilities, habitsOf(clientInfo?.name, methods.options.frameBytes)), client)
      return {
        protocolVersion: 1,
        agentInfo: AGENT_INFO,
        authMethods: [loginMethod(clientCapabilities), ...(clientCapabilities.elicitation?.url ? [BROWSER_LOGIN] : [])],
        agentCapabilities: {
          loadSession: true,
          promptCapabilities: { image: true, embeddedContext: true },
          mcpCapabilities: { http: true, sse: false },
          sessionCapabilities: { list: {}, resume: {}, close: {}, ...SESSION_CAPABILITIES },
          auth: { status: {}, logout: {} },
        },
        _meta: AGENT_META,
      }
    })
    .onRequest("session/prompt", prompt)
    .onNotification("session/cancel", methods.cancel)
    .onRequest(
      "session/new",
      methods.serve((params) => Effect.map(methods.create(params), named)),
    )
    .onRequest(
      "session/load",
      methods.serve((params) => Effect.map(methods.resume(params, true), resumed)),
    )
    .onRequest(
      "session/resume",
      methods.serve((params) => Effect.map(methods.resume(params, false), resumed)),
    )
    .onRequest(
      "session/fork",
      methods.serve((params) => Effect.map(methods.forkSession(params), named)),
    )
    .onRequest("session/list", methods.list)
    .onRequest("session/close", methods.close)
    .onRequest("session/delete", methods.remove)
    .onRequest("session/archive", methods.archive)
    .onRequest("session/unarchive", methods.unarchive)
    .onRequest("session/set_title", methods.rename)
    .onRequest(
      "session/status",
      methods.serve(({ sessionId }) =>
        Effect.map(methods.sessions.status(sessionId), (activity) => ({ status: activity ? "open" : "saved" })),
      ),
    )
    .onRequest(
      "session/options",
      methods.serve((params) =>
        Effect.map(methods.choices(params), (choices) => {
          const { configOptions, modes } = settingsOf(choices)
          return { configOptions, modes }
        }),
      ),
    )
    .onRequest(
      "session/set_config_option",
      methods.serve(({ sessionId, configId, value }) =>
        Effect.map(methods.choose(sessionId, configId, value), (choices) => ({ configOptions: optionsOf(choices) })),
      ),
    )
    .onRequest("session/set_mode", olderChoice, methods.serve(chooseOlder(methods)))
    .onRequest("session/set_model", olderChoice, methods.serve(chooseOlder(methods)))
    .onRequest("_session/steering", steeringParams, methods.steer)
    .onRequest("_session/rewind", rewindParams, methods.rewind)
    .onRequest("authenticate", methods.login)
    .onRequest("logout", methods.logout)
    .onRequest("auth/status", methods.authStatus)
}
