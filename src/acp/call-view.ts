// One session's tool calls as this client can show them.
import { fenced, isOver, type Call, type CallStatus } from "../session/model/content.ts"
import type { Update } from "../session/ports/editor.ts"
import { bytesOf, diffsOf, fieldsOf, fitted, rawInputOf, resultOf, words } from "./call-content.ts"
import type { Channel } from "./channel.ts"
import type { CallFields, Content, Dialect, Terminal } from "./dialect.ts"
import { asText, withoutColours } from "./markdown.ts"

interface Shown {
  /** The one that the editor has, and the true one. They differ while its ask is open. */
  sent?: CallStatus
  status: CallStatus
  asking?: boolean
  terminal?: boolean
  /** The end of a command's output or of a subagent's text, for a client that has no place of its own for them. */
  tail: string
  message?: string
  subagent?: string
}

/** Content is replaced whole by each update, so only its end is kept. */
const TAIL_CHARS = 16 * 1024
const STOP_REASONS = { completed: "end_turn", failed: "error", cancelled: "cancelled" } as const

export class CallView<Diff> {
  private readonly channel: Channel
  private readonly dialect: Dialect<Diff>
  private readonly calls = new Map<string, Shown>()
  private readonly subagents = new Map<string, { readonly call: string; readonly title: string }>()

  constructor(channel: Channel, dialect: Dialect<Diff>) {
    this.channel = channel
    this.dialect = dialect
  }

  has(id: string): boolean {
    return this.calls.has(id)
  }

  call(call: Call, child?: string): void {
    const { dialect } = this
    const { id, name, status, command, changes = [] } = call
    const over = isOver(status)
    // A call is always announced while it runs; one that is over and unknown has got its diff late.
    const first = !this.calls.has(id) && !over
    const shown = this.calls.get(id) ?? { tail: "", status }
    shown.status = status
    if (over) this.calls.delete(id)
    else this.calls.set(id, shown)

    // A terminal is named after its command, so it waits for that.
    const opens = dialect.can.terminals && command && !shown.terminal && status === "running"
    shown.terminal ||= Boolean(opens)
    const phase = opens ? "opens" : !over ? undefined : call.background && dialect.can.states ? "runs on" : "exits"
    const terminal: Terminal | undefined =
      command && shown.terminal && phase
        ? {
            ...command,
            line: fitted(command.line, this.room / 2),
            phase,
            replayed: this.channel.replayed !== undefined,
          }
        : undefined
    const content: Content<Diff>[] = shown.terminal ? [{ type: "terminal", terminalId: id }] : []
    if (shown.subagent && dialect.can.subagents) content.push({ type: "session", sessionId: shown.subagent })
    const head = {
      ...fieldsOf(call),
      title: this.titleOf(call, child),
      ...(!over && { name, rawInput: rawInputOf(call, this.room / 4) }),
    }
    const tail = over && shown.tail ? this.tailOf(shown, this.room / 3) : ""
    const rawOutput = command?.exit === undefined ? undefined : { exitCode: command.exit, output: tail || undefined }
    if (over) {
      if (tail && (command || !call.result?.length)) content.push(words(command ? fenced(tail) : tail))
      if (command?.exit && !shown.terminal) content.push(words(`Exit code ${command.exit}`))
      const room = this.room - bytesOf([head, content, rawOutput])
      const diffs = diffsOf(changes, dialect, call.error ? room - 4096 : room)
      content.push(...diffs, ...resultOf(call, room - bytesOf(diffs)))
    }
    const fields: CallFields<Diff> = { ...head, rawOutput, content: content.length > 0 || over ? content : undefined }
    // Any status closes an open ask in Zed.
    const told = over || (status !== shown.sent && !shown.asking) ? status : undefined
    shown.sent = told ?? shown.sent
    this.channel.emit(dialect.call(fields, told, first, terminal), child)
  }

  /** What a permission request shows. A terminal that is already there stays. */
  asked(
    call: Call,
    title: string | undefined,
    text: string | undefined,
    child?: string,
  ): CallFields<Diff> & { title: string } {
    const { changes = [], command } = call
    const head = {
      ...fieldsOf(call),
      title: this.titleOf(title === undefined ? call : { title, kind: "other" }, child),
      rawInput: rawInputOf(call, this.room / 4),
    }
    const room = this.room * 0.75 - 2 * bytesOf(head.title) - bytesOf(head)
    const line =
      command && !this.calls.get(call.id)?.terminal ? fenced(fitted(command.line, room / 2), "sh") : undefined
    const about = text === undefined ? line : fitted(text, changes.length > 0 ? room / 4 : room)
    const content = [...diffsOf(changes, this.dialect, room - bytesOf(about)), ...(about ? [words(about)] : [])]
    return { ...head, content: content.length > 0 ? content : undefined }
  }

  openAsk(id: string): void {
    const shown = this.calls.get(id)
    if (shown) shown.asking = true
  }

  /** Zed takes a dialog away only when its call gets a status. */
  closeAsk(toolCallId: string, withdrawn: boolean, child?: string): void {
    const shown = this.calls.get(toolCallId)
    if (!shown) return
    shown.asking = false
    if (withdrawn || shown.sent !== shown.status)
      this.channel.emit(this.dialect.call({ toolCallId }, (shown.sent = shown.status), false), child)
  }

  output({ call, text, child }: Extract<Update, { type: "output" }>): void {
    const shown = this.calls.get(call)
    if (this.dialect.can.terminals) this.channel.stream(child, call, text, (all) => this.dialect.output(call, all))
    else if (shown) this.extend(call, shown, text, child, fenced)
  }

  /** A subagent never speaks as its parent, so its words go inside its tool call. */
  subagentText(child: string, message: string, text: string): void {
    const id = this.subagents.get(child)?.call ?? ""
    const shown = this.calls.get(id)
    if (!shown) return
    const opening = shown.tail && shown.message !== message ? "\n\n" : ""
    shown.message = message
    this.extend(id, shown, opening + text, undefined, (tail) => tail)
  }

  subagent({ id, call, title, status, background, prompt, child }: Extract<Update, { type: "subagent" }>): void {
    const { channel, dialect } = this
    const shown = this.calls.get(call)
    const known = shown?.subagent === id
    if (shown) shown.subagent = id
    this.subagents.set(id, { call, title })
    channel.adopt(id)
    const over = status === "completed" || status === "failed" || status === "cancelled"
    if (dialect.can.subagents && (over || !known || background)) {
      const state = over
        ? ({ state: "idle", stopReason: STOP_REASONS[status] } as const)
        : ({ state: "running" } as const)
      const capabilities = background && !over ? { cancel: {} } : undefined
      channel.emit([{ sessionUpdate: "subagent_update", sessionId: id, title, state, capabilities }], child)
      const content = [{ type: "text", text: fitted(prompt ?? "", this.room) } as const]
      const route = { senderSessionId: channel.target(child), recipientSessionId: id }
      if (!known && prompt)
        channel.emit([{ sessionUpdate: "session_message", messageId: `${call}:task`, ...route, content }], id)
      if (!known)
        channel.emit(
          [{ sessionUpdate: "tool_call_update", toolCallId: call, content: [{ type: "session", sessionId: id }] }],
          child,
        )
    }
    if (dialect.can.states && background)
      channel.emit(
        [{ sessionUpdate: "tool_call_update", toolCallId: call, capabilities: over ? null : { cancel: {} } }],
        child,
      )
  }

  /** A call that is none of the agent's. It shows in every client, and cannot be taken for the agent's words. */
  aside(toolCallId: string, title: string, status: CallStatus, child?: string, text?: string): void {
    const first = !this.calls.delete(toolCallId)
    if (!isOver(status)) this.calls.set(toolCallId, { tail: "", status })
    const content = text ? [words(fitted(text, this.room / 2))] : undefined
    const fields = { toolCallId, title: this.titleOf({ title, kind: "other" }, child), kind: "other", content } as const
    this.channel.emit(this.dialect.call(fields, status, first), child)
  }

  /** What is left of a frame for a call's own fields. */
  private get room(): number {
    return this.dialect.habits.frameBytes - 2000
  }

  private titleOf({ title, kind }: Pick<Call, "title" | "kind">, child: string | undefined): string {
    const task = child && !this.dialect.can.subagents && this.subagents.get(child)?.title
    const own = asText(fitted(withoutColours(title), 4000), kind === "execute")
    return task ? `${asText(fitted(task, 500))} › ${own}` : own
  }

  private tailOf({ tail }: Shown, bytes: number): string {
    return fitted(withoutColours(tail), bytes, "end")
  }

  private extend(
    toolCallId: string,
    shown: Shown,
    text: string,
    child: string | undefined,
    dress: (tail: string) => string,
  ): void {
    const all = shown.tail + text
    shown.tail = all.length > TAIL_CHARS ? `…${all.slice(-TAIL_CHARS)}` : all
    this.channel.stream(child, toolCallId, "", () => ({
      sessionUpdate: "tool_call_update",
      toolCallId,
      content: [words(dress(this.tailOf(shown, this.room / 3)))],
    }))
  }
}
