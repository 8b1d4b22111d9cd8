// One session as this client can show it: the standard form where it has one, and a plain visible one elsewhere.
import { randomUUID } from "node:crypto"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Reply } from "../session/ports/backend.ts"
import { fenced, type Call, type CallStatus } from "../session/model/content.ts"
import type { Editor, Update } from "../session/ports/editor.ts"
import type { Ask } from "../session/model/events.ts"
import { redact } from "../session/model/secrets.ts"
import { diffsOf, fieldsOf, rawInputOf, resultOf, words } from "./call-content.ts"
import type { CallFields, Content, Dialect, Wire } from "./dialect.ts"
import { put } from "./dialogs.ts"
import { contentOf } from "./requests.ts"
import type { Transport } from "./transport.ts"

export type Requester = (method: string, params: object, signal: AbortSignal) => Promise<unknown>

type Of<T extends Update["type"]> = Extract<Update, { type: T }>

interface Shown {
  /** The end of a command's output or of a subagent's text, for a client that has no place of its own for them. */
  tail: string
  message?: string
  subagent?: string
}

/** Content is replaced whole by each update, so only its end is kept. */
const TAIL_CHARS = 16 * 1024
const NOBODY: Reply = {
  type: "reject",
  message: "Nobody is there to answer. Go on without this, or say what you need.",
}
const STOP_REASONS = { completed: "end_turn", failed: "error", cancelled: "cancelled" } as const

export const notification = (sessionId: string, update: Wire): object => ({
  jsonrpc: "2.0",
  method: "session/update",
  params: { sessionId, update },
})

export class View<Diff> implements Editor {
  readonly terminals: boolean
  readonly room: Effect.Effect<void>
  private readonly sessionId: string
  private readonly dialect: Dialect<Diff>
  private readonly transport: Transport
  private readonly request: Requester
  private readonly calls = new Map<string, Shown>()
  private readonly subagents = new Map<string, { readonly call: string; readonly title: string }>()

  constructor(sessionId: string, dialect: Dialect<Diff>, transport: Transport, request: Requester) {
    this.sessionId = sessionId
    this.dialect = dialect
    this.transport = transport
    this.request = request
    this.terminals = dialect.can.terminals
    this.room = transport.outbox.room
  }

  send(update: Update): void {
    const { dialect } = this
    const { child } = update
    switch (update.type) {
      case "said":
        return this.emit(dialect.said(update.id, update.blocks.map(contentOf)))
      case "text":
        return this.text(update)
      case "call":
        return this.call(update.call, child)
      case "output":
        return this.output(update)
      case "plan":
        return child && !dialect.can.subagents ? undefined : this.emit([dialect.plan(update.todos)], child)
      case "compaction":
        return this.compaction(update)
      case "subagent":
        return this.subagent(update)
      case "notice":
        return this.notice(update)
      case "usage": {
        const { used, size, cost } = update
        return this.emit([{ sessionUpdate: "usage_update", used, size, cost: { amount: cost, currency: "USD" } }])
      }
      case "title":
        return this.emit([{ sessionUpdate: "session_info_update", title: update.title }])
      case "choices":
        return this.emit(dialect.choices(update.choices))
      case "commands":
        return this.emit([dialect.commands(update.commands)])
    }
  }

  ask(ask: Ask, call: Call, child?: string): Effect.Effect<Reply> {
    const { dialect } = this
    const sessionId = this.target(child)
    const request = <A>(method: string, params: object): Effect.Effect<Partial<A> | undefined> =>
      Effect.promise((signal) => this.request(method, { sessionId, ...params }, signal).then(Object, () => undefined))
    const choose = (about: string | undefined, options: V1.PermissionOption[]): Effect.Effect<string | undefined> => {
      const own = about === undefined || ask.type === "permission" ? call.title : undefined
      const title = this.titled([about, own].filter(Boolean).join(" — "), child)
      const toolCall = { ...fieldsOf(call), title, rawInput: rawInputOf(call), content: this.evidence(call) }
      const asked = request<V1.RequestPermissionResponse>("session/request_permission", {
        ...dialect.permission(title, toolCall),
        options,
      })
      return Effect.map(asked, (answer) =>
        answer?.outcome?.outcome === "selected" ? answer.outcome.optionId : undefined,
      )
    }
    const fill = (
      message: string,
      requestedSchema: V1.ElicitationSchema,
    ): Effect.Effect<Record<string, unknown> | undefined> =>
      Effect.map(
        request<{ action: string; content: object }>("elicitation/create", {
          mode: "form",
          toolCallId: call.id,
          message,
          requestedSchema,
        }),
        (answer) => (answer?.action === "accept" ? { ...answer.content } : undefined),
      )
    const tell = (text: string): void => this.send({ type: "notice", severity: "info", text })
    return Effect.suspend(() => {
      // An ask that belongs to no tool call gets one of its own, which must not stay open.
      const own = !this.calls.has(call.id)
      if (own) this.call(call, child)
      this.emit(dialect.asking(this.sessionId, true))
      const reply = Effect.raceFirst(
        Effect.as(this.transport.inputEnded, NOBODY),
        put(ask, { choose, tell, fill: dialect.can.forms ? fill : undefined }),
      )
      return Effect.onExit(reply, (exit) =>
        Effect.sync(() => {
          this.emit(dialect.asking(this.sessionId, false))
          const allowed = exit._tag === "Success" && exit.value.type !== "reject"
          if (own) this.call({ ...call, status: allowed ? "completed" : "failed" }, child)
        }),
      )
    })
  }

  /** What a permission request shows beside its title. A terminal that is already there stays. */
  private evidence({ changes = [], command }: Call): Content<Diff>[] | undefined {
    if (changes.length > 0) return diffsOf(changes, this.dialect)
    return command && !this.terminals ? [words(fenced(command.line, "sh"))] : undefined
  }

  private text({ message, voice, text, child }: Of<"text">): void {
    if (!child || this.dialect.can.subagents) {
      const sessionUpdate = voice === "reply" ? "agent_message_chunk" : "agent_thought_chunk"
      const messageId = voice === "reply" ? message : `${message}:thought`
      return this.stream(
        child,
        messageId,
        text,
        (all) => ({ sessionUpdate, messageId, content: { type: "text", text: all } }) as Wire,
      )
    }
    // A subagent never speaks as its parent, so its words go inside its tool call.
    const id = this.subagents.get(child)?.call ?? ""
    const shown = this.calls.get(id)
    if (!shown || voice !== "reply") return
    const opening = shown.tail && shown.message !== message ? "\n\n" : ""
    shown.message = message
    this.extend(id, shown, opening + text, undefined, (tail) => tail)
  }

  private output({ call, text, child }: Of<"output">): void {
    const shown = this.calls.get(call)
    if (this.terminals) this.stream(child, call, text, (all) => this.dialect.output(call, all))
    else if (shown) this.extend(call, shown, text, child, fenced)
  }

  private extend(
    toolCallId: string,
    shown: Shown,
    text: string,
    child: string | undefined,
    dress: (tail: string) => string,
  ): void {
    const all = shown.tail + text
    shown.tail = all.length > TAIL_CHARS ? `…${all.slice(-TAIL_CHARS).toWellFormed()}` : all
    this.stream(child, toolCallId, "", () => ({
      sessionUpdate: "tool_call_update",
      toolCallId,
      content: [words(dress(shown.tail))],
    }))
  }

  private call(call: Call, child: string | undefined): void {
    const { id, name, status, command, changes = [] } = call
    const first = !this.calls.has(id)
    const shown = this.calls.get(id) ?? { tail: "" }
    const over = status !== "running"
    if (over) this.calls.delete(id)
    else this.calls.set(id, shown)

    const terminal = this.terminals && command
    const content: Content<Diff>[] = terminal ? [{ type: "terminal", terminalId: id }] : []
    if (shown.subagent && this.dialect.can.subagents) content.push({ type: "session", sessionId: shown.subagent })
    if (over) {
      const result = resultOf(call)
      if (shown.tail && (command || result.length === 0)) content.push(words(command ? fenced(shown.tail) : shown.tail))
      if (command?.exit && !terminal) content.push(words(`Exit code ${command.exit}`))
      content.push(...diffsOf(changes, this.dialect), ...result)
    }
    const fields: CallFields<Diff> = {
      ...fieldsOf(call),
      title: this.titled(call.title, child),
      content: content.length > 0 || over ? content : undefined,
      ...(!over && { name, rawInput: rawInputOf(call) }),
    }
    // A call is always announced while it runs; one that is over and unknown has got its diff late.
    const opens = first && !over
    this.emit(this.dialect.call(fields, status, opens, terminal && (opens || over) ? terminal : undefined), child)
  }

  private subagent({ id, call, title, status, child }: Of<"subagent">): void {
    const shown = this.calls.get(call)
    const known = shown?.subagent === id
    if (shown) shown.subagent = id
    this.subagents.set(id, { call, title })
    if (!this.dialect.can.subagents || (known && status === "running")) return
    const state =
      status === "running"
        ? ({ state: "running" } as const)
        : ({ state: "idle", stopReason: STOP_REASONS[status] } as const)
    const link: Wire[] = known
      ? []
      : [{ sessionUpdate: "tool_call_update", toolCallId: call, content: [{ type: "session", sessionId: id }] }]
    this.emit([{ sessionUpdate: "subagent_update", sessionId: id, title, state }, ...link], child)
  }

  private notice({ severity, text }: Of<"notice">): void {
    if (this.dialect.can.notices) return this.emit([{ sessionUpdate: "notice", severity, title: redact(text) }])
    // As a tool call it shows in every client and cannot be taken for the agent's words. Some cut a title at a colon or dash.
    this.aside(`notice:${randomUUID()}`, redact(text).replace(/:\s+| — /g, ", "), "completed", true)
  }

  private compaction({ id, compaction: { status, summary, error }, child }: Of<"compaction">): void {
    if (this.dialect.can.compaction) {
      const blocks = summary ? [{ type: "text", text: summary } as const] : undefined
      return this.emit(
        [
          {
            sessionUpdate: "compaction_update",
            compactionId: id,
            status,
            summary: blocks,
            error: error && redact(error),
          },
        ],
        child,
      )
    }
    const first = !this.calls.delete(id)
    if (status === "in_progress") this.calls.set(id, { tail: "" })
    const title = this.titled("Compact the conversation", child)
    this.aside(
      id,
      title,
      status === "in_progress" ? "running" : status,
      first,
      child,
      summary ?? (error && fenced(redact(error))),
    )
  }

  private aside(
    toolCallId: string,
    title: string,
    status: CallStatus,
    first: boolean,
    child?: string,
    text?: string,
  ): void {
    const fields = { toolCallId, title, kind: "other", content: text ? [words(text)] : undefined } as const
    this.emit(this.dialect.call(fields, status, first), child)
  }

  private titled(title: string, child: string | undefined): string {
    const task = child && !this.dialect.can.subagents && this.subagents.get(child)?.title
    return task ? `${task} › ${title}` : title
  }

  private target(child: string | undefined): string {
    return child && this.dialect.can.subagents ? child : this.sessionId
  }

  private emit(updates: readonly Wire[], child?: string): void {
    for (const update of updates) this.transport.outbox.send(notification(this.target(child), update), this.sessionId)
  }

  private stream(child: string | undefined, key: string, text: string, update: (all: string) => Wire): void {
    this.transport.outbox.append(this.sessionId, key, text, (all) => notification(this.target(child), update(all)))
  }
}
