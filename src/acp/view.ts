// One session as this client can show it: the standard form where it has one, and a plain visible one elsewhere.
import { randomUUID } from "node:crypto"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { fenced, type Block, type Call } from "../session/model/content.ts"
import type { Ask } from "../session/model/events.ts"
import { redact } from "../session/model/secrets.ts"
import { providersOf } from "../session/ports/catalog.ts"
import type { Abilities, Confirmation, Editor, Update, Visit } from "../session/ports/editor.ts"
import type { Buffers } from "../session/ports/review.ts"
import type { Reply } from "../session/ports/work.ts"
import { announceProviders, elicit, visitIn } from "./auth.ts"
import { buffersOf } from "./buffers.ts"
import { bytesOf, fitted } from "./call-content.ts"
import { CallView } from "./call-view.ts"
import { Channel, request, type Peer } from "./channel.ts"
import type { Dialect, Wire } from "./dialect.ts"
import { NOBODY, oneByOne, put, type Dialogs } from "./dialogs.ts"
import { asParagraphs, withoutColours } from "./markdown.ts"
import { pieces } from "./outbox.ts"
import { contentOf } from "./requests.ts"

type Of<T extends Update["type"]> = Extract<Update, { type: T }>

/** Zed cuts a title at about this length. */
const TITLE_CHARS = 80

export class View<Diff> implements Editor {
  readonly can: Abilities
  readonly buffers?: Buffers
  readonly visit?: Visit
  readonly room: Effect.Effect<void>
  private readonly peer: Peer<Diff>
  private readonly dialect: Dialect<Diff>
  private readonly channel: Channel
  private readonly calls: CallView<Diff>
  /** The first half of a character whose second is still to come, by message. */
  private readonly halves = new Map<string, string>()

  constructor(sessionId: string, peer: Peer<Diff>) {
    const { dialect, transport } = (this.peer = peer)
    this.dialect = dialect
    this.channel = new Channel(sessionId, peer as Peer)
    this.calls = new CallView(this.channel, dialect)
    this.can = {
      terminals: dialect.can.terminals,
      background: dialect.can.states,
      dropsEarlyCommands: dialect.habits.dropsEarlyCommands && !dialect.can.states,
    }
    this.room = transport.outbox.room
    if (dialect.can.urls) this.visit = visitIn(peer, { sessionId })
    if (dialect.can.buffers) this.buffers = buffersOf(peer, sessionId)
  }

  send(update: Update): void {
    const { dialect, channel, calls } = this
    const { child } = update
    switch (update.type) {
      case "said":
        return this.said(update)
      case "text":
        return this.text(update)
      case "call":
        return calls.call(update.call, child)
      case "output":
        return calls.output(update)
      case "runs on": {
        const terminal = { terminalId: update.call, command: update.command, capabilities: { cancel: {} } }
        return channel.emit(dialect.can.states ? [{ sessionUpdate: "terminal_update", ...terminal }] : [])
      }
      case "exited": {
        const exited = { terminalId: update.call, exitStatus: { exitCode: update.exit ?? null }, capabilities: null }
        return channel.emit(dialect.can.states ? [{ sessionUpdate: "terminal_update", ...exited }] : [], child)
      }
      case "plan":
        return child && !dialect.can.subagents ? undefined : channel.emit([dialect.plan(update.todos)], child)
      case "compaction":
        return this.compaction(update)
      case "subagent":
        return calls.subagent(update)
      case "notice":
        if (!dialect.can.notices) return this.note({ type: "note", status: "completed", text: update.text })
        return channel.emit([
          {
            sessionUpdate: "notice",
            severity: update.severity,
            title: fitted(withoutColours(redact(update.text)), 8000),
          },
        ])
      case "note":
        return this.note(update)
      case "usage": {
        const { used, size, cost } = update
        return channel.emit([{ sessionUpdate: "usage_update", used, size, cost: { amount: cost, currency: "USD" } }])
      }
      case "title":
        return channel.emit([{ sessionUpdate: "session_info_update", title: fitted(update.title, 8000) }])
      case "choices":
        announceProviders(this.peer, providersOf(update.choices))
        return channel.emit(dialect.choices(update.choices))
      case "commands":
        return channel.emit(dialect.commands(update.commands, update.opening === true))
      case "replay":
        channel.replayed = update.over ? undefined : new Set()
        return channel.emit(update.over && dialect.can.states ? [{ sessionUpdate: "replay_complete" }] : [])
      case "activity":
        if (!dialect.activity) return
        this.peer.working[update.activity.state === "idle" ? "delete" : "add"](channel.sessionId)
        return channel.emit([dialect.activity(update.activity, update.answer, channel.sessionId)])
    }
  }

  ask(ask: Ask, call: Call, child?: string): Effect.Effect<Reply> {
    const allowed = (reply: Reply): boolean => reply.type !== "reject"
    return this.inDialog(call, child, NOBODY, allowed, (dialogs) => put(ask, call.title, dialogs))
  }

  confirm({ title, text, options, changes }: Confirmation): Effect.Effect<string | undefined> {
    const call: Call = { id: `notice:${randomUUID()}`, name: "ask", title, kind: "other", status: "running", changes }
    const refusal = this.dialect.habits.cancelsOnReject ? "allow_once" : "reject_once"
    const offered = options.map(
      ({ id, name, agrees }) => ({ optionId: id, name, kind: agrees ? "allow_once" : refusal }) as const,
    )
    return this.inDialog<string | undefined>(
      call,
      undefined,
      undefined,
      () => true,
      (dialogs) => dialogs.choose({ text, options: offered }),
    )
  }

  private inDialog<A>(
    call: Call,
    child: string | undefined,
    nobody: A,
    allowed: (answer: A) => boolean,
    use: (dialogs: Dialogs) => Effect.Effect<A>,
  ): Effect.Effect<A> {
    return Effect.suspend(() => {
      // An ask that belongs to no tool call gets one of its own, which must not stay open.
      const own = !this.calls.has(call.id)
      if (own) this.calls.call({ ...call, status: "running" }, child)
      this.calls.openAsk(call.id)
      const answer = Effect.raceFirst(
        Effect.as(this.peer.transport.nobodyAnswers, nobody),
        use(this.dialogsFor(call, child)),
      )
      return Effect.onExit(answer, (exit) =>
        Effect.sync(() => {
          if (!own) return this.calls.closeAsk(call.id, Exit.isFailure(exit), child)
          this.calls.call(
            { ...call, changes: [], status: Exit.isSuccess(exit) && allowed(exit.value) ? "completed" : "failed" },
            child,
          )
        }),
      )
    })
  }

  private dialogsFor(call: Call, child: string | undefined): Dialogs {
    const { dialect, peer } = this
    const sessionId = this.channel.target(child)
    const scope = { sessionId, toolCallId: call.id }
    const choose: Dialogs["choose"] = ({ title, text, options }) => {
      const toolCall = this.calls.asked(call, title, text, child)
      const params = { sessionId, ...dialect.permission(toolCall.title, toolCall), options }
      return Effect.map(request<V1.RequestPermissionResponse>(peer, "session/request_permission", params), (answer) =>
        answer?.outcome?.outcome === "selected" ? answer.outcome.optionId : undefined,
      )
    }
    return {
      choose: dialect.habits.hidesOptionNames ? oneByOne(choose, call.title) : choose,
      fill: dialect.can.forms
        ? (message, requestedSchema) => elicit(peer, { ...scope, mode: "form", message, requestedSchema })
        : undefined,
      visit: dialect.can.urls ? (message, url) => Effect.scoped(visitIn(peer, scope)(message, url)) : undefined,
      tell: (text) => this.send({ type: "notice", severity: "info", text }),
    }
  }

  private said({ id, blocks, own, kept }: Of<"said">): void {
    const { dialect, channel } = this
    // In ACP 1 the editor shows its own prompt, under an id that we do not know.
    const echoed = !own || dialect.can.states
    const anchor: V1.CursorAnchor | undefined = echoed
      ? { type: "user_message", messageId: id, position: "before" }
      : channel.last
    if (echoed) channel.emit(dialect.said(id, this.inFrames(blocks)))
    if (kept && anchor && dialect.can.cursors) {
      const capabilities = { fork: {}, _meta: { rewind: {} } }
      channel.emit([{ sessionUpdate: "cursor_update", cursorId: id, anchor, capabilities }])
    }
    channel.last = echoed ? { type: "user_message", messageId: id, position: "after" } : undefined
  }

  private inFrames(blocks: readonly Block[]): V1.ContentBlock[][] {
    const room = this.dialect.habits.frameBytes - 2000
    const whole = blocks.map(contentOf)
    if (bytesOf(whole) <= room) return [whole]
    return blocks.flatMap((block): V1.ContentBlock[][] => {
      if (bytesOf(block) <= room) return [[contentOf(block)]]
      if (block.type === "text")
        return pieces(block.text, this.channel.chunkLength).map((text) => [{ type: "text", text }])
      const name = block.type === "media" ? block.mime : "attachment"
      return [
        [{ type: "resource_link", uri: fitted(block.uri ?? "attachment:", 2000), name: `${name}, too large to show` }],
      ]
    })
  }

  private text({ message, voice, text: given, child }: Of<"text">): void {
    const { dialect, channel, halves } = this
    const messageId = voice === "reply" ? message : `${message}:thought`
    let text = (halves.get(messageId) ?? "") + given
    halves.delete(messageId)
    if (/[\ud800-\udbff]/.test(text.slice(-1))) {
      halves.set(messageId, text.slice(-1))
      text = text.slice(0, -1)
    }
    if (!text) return
    if (child && !dialect.can.subagents)
      return voice === "reply" ? this.calls.subagentText(child, message, text) : undefined
    const type = voice === "reply" ? "agent_message" : "agent_thought"
    if (!child) channel.last = { type, messageId, position: "after" }
    // A client that reconnects still has the message, and would add the chunks to it.
    if (dialect.can.states && channel.replayed && !channel.replayed.has(messageId) && channel.replayed.add(messageId))
      channel.emit([{ sessionUpdate: type, messageId, content: [] } as Wire], child)
    const sessionUpdate = `${type}_chunk`
    channel.stream(
      child,
      messageId,
      text,
      (all) => ({ sessionUpdate, messageId, content: { type: "text", text: all } }) as Wire,
    )
  }

  private note({ id = randomUUID(), status, text: given }: Of<"note">): void {
    const text = withoutColours(redact(given))
    // Some clients cut a title at a colon or a dash.
    const title = text
      .replaceAll("`", "")
      .replace(/:\s+| \u2014 /g, ", ")
      .replace(/([^\s.!?])\s*\n/g, "$1. ")
      .replace(/\s+/g, " ")
    const shown = status === "cancelled" && !this.dialect.can.states ? "completed" : status
    this.calls.aside(
      `notice:${id}`,
      title,
      shown,
      undefined,
      title.length > TITLE_CHARS ? asParagraphs(text) : undefined,
    )
  }

  private compaction({ id, compaction: { status, summary, error }, child }: Of<"compaction">): void {
    if (!this.dialect.can.compaction) {
      const text = summary ?? (error && fenced(redact(error)))
      return this.calls.aside(
        id,
        "Compact the conversation",
        status === "in_progress" ? "running" : status,
        child,
        text,
      )
    }
    const blocks = summary
      ? [{ type: "text", text: fitted(summary, this.dialect.habits.frameBytes - 4000) } as const]
      : undefined
    if (!child) this.channel.last = { type: "compaction", compactionId: id, position: "after" }
    this.channel.emit(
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
}
