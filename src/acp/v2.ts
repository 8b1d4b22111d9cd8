// The edge for ACP 2, where a prompt's response says only that it was accepted, and an idle state ends its turn.
import * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type { AgentApp } from "@agentclientprotocol/sdk/unstable"
import { formatPatch } from "diff"
import * as Effect from "effect/Effect"
import type { Change } from "../session/model/content.ts"
import { Failure, failure, invalid } from "../session/model/failure.ts"
import type { Command } from "../session/ports/catalog.ts"
import type { Activity, Answer, Choices } from "../session/ports/editor.ts"
import type { Held, Opened } from "../session/ports/requests.ts"
import { metaOf, usageOf } from "./answers.ts"
import { BROWSER_LOGIN, LOGIN } from "./auth.ts"
import { habitsOf, type Habits } from "./clients.ts"
import type { Dialect, Terminal } from "./dialect.ts"
import { failedWith } from "./errors.ts"
import { AGENT_INFO, AGENT_META, rewindParams, SESSION_CAPABILITIES, steeringParams, type Methods } from "./methods.ts"
import { optionsOf } from "./options.ts"
import type { SetupParams } from "./requests.ts"

type Diff = V2.Diff & { type: "diff" }

const STATES = { idle: "idle", running: "running", asking: "requires_action", unknown: "unknown" } as const
const CANCELLED = failure("request.cancelled", "The prompt was cancelled before opencode took it.", false)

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
  const unified = (oldFileName: string, newFileName: string, some = hunks): string[] => {
    const text = formatPatch({
      oldFileName,
      newFileName,
      oldHeader: undefined,
      newHeader: undefined,
      hunks: some.map((hunk) => ({ ...hunk })),
    })
    return text.slice(text.search(/^--- /m)).split("\n")
  }
  // The library quotes a name as Git does.
  const [from, to] = unified(oldPath, path, []).map((line) => line.slice(4).replace(/\t$/, ""))
  const mode = {
    add: ["new file mode 100644"],
    delete: ["deleted file mode 100644"],
    move: [`rename from ${from}`, `rename to ${to}`],
    modify: [],
  }
  const body = unified(operation === "add" ? "/dev/null" : oldPath, operation === "delete" ? "/dev/null" : path)
  const change = { operation, path, oldPath: operation === "move" ? oldPath : undefined } as V2.DiffChange
  return {
    type: "diff",
    changes: [change],
    patch: { format: "git_patch", text: [`diff --git ${from} ${to}`, ...mode[operation], ...body].join("\n") },
  }
}

function stateOf({ state, background: work }: Activity, answer?: Answer, sessionId = ""): V2.StateUpdate {
  const background = work.map(({ kind, id }) =>
    kind === "shell" ? { type: "terminal", terminalId: id } : { type: "subagent", sessionId: id },
  )
  if (!answer || state !== "idle") return { state: STATES[state], background } as V2.StateUpdate
  const { ending, usage } = answer
  const end =
    ending instanceof Failure
      ? { stopReason: "error", error: failedWith(ending, answer, sessionId).toErrorResponse() }
      : { stopReason: ending }
  return { state, background, ...end, usage: usageOf(usage), _meta: metaOf(answer) } as V2.StateUpdate
}

function terminalOf({ phase, line, cwd, exit, replayed }: Terminal): Partial<V2.TerminalUpdate> {
  // A client that reconnects still has the output, which is about to be sent again.
  if (phase === "opens") return { command: line, cwd, output: replayed ? { data: "" } : undefined }
  return phase === "exits" ? { exitStatus: { exitCode: exit ?? null } } : { capabilities: { cancel: {} } }
}

function dialectFor({ elicitation }: V2.ClientCapabilities, habits: Habits): Dialect<Diff> {
  const [forms, urls] = [Boolean(elicitation?.form), Boolean(elicitation?.url)]
  return {
    habits,
    can: {
      terminals: true,
      notices: true,
      compaction: true,
      subagents: true,
      cursors: true,
      states: true,
      buffers: false,
      forms,
      urls,
    },
    said: (messageId, [content, ...more]) => [
      { sessionUpdate: "user_message", messageId, content },
      ...more.flat().map((block) => ({ sessionUpdate: "user_message_chunk", messageId, content: block }) as const),
    ],
    call(fields, state, _, terminal) {
      const update = {
        sessionUpdate: "tool_call_update",
        ...fields,
        status: state === "running" ? "in_progress" : state,
      } as const
      return terminal
        ? [{ sessionUpdate: "terminal_update", ...terminalOf(terminal), terminalId: fields.toolCallId }, update]
        : [update]
    },
    output: (terminalId, text) => ({
      sessionUpdate: "terminal_output_chunk",
      terminalId,
      data: Buffer.from(text).toString("base64"),
    }),
    diff: (change) => [diffOf(change)],
    plan: (todos) => ({ sessionUpdate: "plan_update", plan: { type: "items", planId: "todos", entries: [...todos] } }),
    choices: (choices) => [{ sessionUpdate: "config_option_update", configOptions: configOptionsOf(choices) }],
    commands: (commands, opening) =>
      opening ? [] : [{ sessionUpdate: "available_commands_update", availableCommands: commandsOf(commands) }],
    permission: (title, toolCall) => ({ title, subject: { type: "tool_call", toolCall } }),
    activity: (activity, answer, sessionId) =>
      ({ sessionUpdate: "state_update", ...stateOf(activity, answer, sessionId) }) as V2.SessionUpdate,
  }
}

const settingsOf = ({ id, choices, commands }: Opened): V2.ResumeSessionResponse => ({
  configOptions: configOptionsOf(choices),
  availableCommands: commandsOf(commands),
  _meta: { opencodeSessionId: id },
})

const named = (opened: Opened): V2.NewSessionResponse => ({ sessionId: opened.name, ...settingsOf(opened) })

/** ACP 2 has an agent refuse what it does not advertise. */
function advertised({ mcpServers = [] }: SetupParams, open: Held<Opened>): Held<Opened> {
  const other = mcpServers.find(({ type }) => type !== "stdio" && type !== "http")
  return other
    ? invalid(`The MCP server "${String(other.name)}" has the transport "${other.type}", and only stdio and http work.`)
    : open
}

export const withV2 = (v1: AgentApp, methods: Methods): V2.AgentProtocolRouter =>
  V2.agentProtocolRouter().withV1(v1).withV2(agentV2(methods))

function agentV2(methods: Methods): V2.AgentApp {
  const prompt = methods.serve<V2.PromptRequest, V2.PromptResponse>((params, call) => {
    const { sessionId, idempotencyKey } = params
    if (params.prompt.some(({ type }) => type === "audio"))
      return invalid('A prompt cannot hold content of type "audio".')
    return Effect.flatMap(methods.prompt(call, { key: idempotencyKey ?? undefined, early: true }), (response) => {
      if ("accepted" in response) return Effect.succeed({ messageId: response.accepted })
      return Effect.fail(
        failedWith(response.ending instanceof Failure ? response.ending : CANCELLED, response, sessionId),
      )
    })
  })

  function resume(params: V2.ResumeSessionRequest): Held<V2.ResumeSessionResponse> {
    const { replayFrom } = params
    if (replayFrom && replayFrom.type !== "start") return Effect.fail(invalid('replayFrom.type must be "start".'))
    return Effect.map(
      advertised(
        params,
        Effect.suspend(() => methods.resume(params, Boolean(replayFrom))),
      ),
      settingsOf,
    )
  }

  return V2.agent({ name: AGENT_INFO.name })
    .onRequest("initialize", ({ params: { capabilities = {}, info }, client }) => {
      methods.initialize(dialectFor(capabilities, habitsOf(info.name, methods.options.frameBytes)), client)
      const { id: methodId, ...labels } = LOGIN
      const { id: browserId, ...browser } = BROWSER_LOGIN
      const session = {
        prompt: { image: {}, embeddedContext: {} },
        mcp: { stdio: {}, http: {} },
        ...SESSION_CAPABILITIES,
      }
      return {
        protocolVersion: 2,
        info: AGENT_INFO,
        authMethods: [
          capabilities.auth?.terminal
            ? { type: "terminal", methodId, ...labels, args: ["--login"] }
            : { type: "agent", methodId, ...labels },
          ...(capabilities.elicitation?.url ? [{ type: "agent", methodId: browserId, ...browser } as const] : []),
        ],
        capabilities: { session, auth: { status: {} } },
        _meta: AGENT_META,
      }
    })
    .onRequest("session/prompt", prompt)
    .onNotification("session/cancel", methods.cancel)
    .onRequest(
      "session/new",
      methods.serve((params) => Effect.map(advertised(params, methods.create(params)), named)),
    )
    .onRequest("session/resume", methods.serve(resume))
    .onRequest(
      "session/fork",
      methods.serve((params) => Effect.map(advertised(params, methods.forkSession(params)), named)),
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
        Effect.map(methods.sessions.status(sessionId), (activity) =>
          activity ? { status: "open", state: stateOf(activity) } : { status: "saved" },
        ),
      ),
    )
    .onRequest(
      "session/options",
      methods.serve((params) =>
        Effect.map(methods.choices(params), (choices) => ({ configOptions: configOptionsOf(choices) })),
      ),
    )
    .onRequest(
      "session/set_config_option",
      methods.serve(({ sessionId, configId, type, value }) =>
        // No option takes any other type, so its value is one that fails.
        Effect.map(methods.choose(sessionId, configId, type === "id" ? value : { type, value }, true), (choices) => ({
          configOptions: configOptionsOf(choices),
        })),
      ),
    )
    .onRequest(
      "terminal/cancel",
      methods.serve(({ sessionId, terminalId }) => methods.stopOne(sessionId, terminalId, "shell")),
    )
    .onRequest(
      "tool_call/cancel",
      methods.serve(({ sessionId, toolCallId }) => methods.stopOne(sessionId, toolCallId, "subagent")),
    )
    .onRequest("_session/steering", steeringParams, methods.steer)
    .onRequest("_session/rewind", rewindParams, methods.rewind)
    .onRequest("auth/login", methods.login)
    .onRequest("auth/logout", methods.logout)
    .onRequest("auth/status", methods.authStatus)
}
