// One opencode session as each major stores it and tells of it, so that the simulation runs the real translators.
import { Translator } from "../../src/opencode/v1/events.ts"
import { recordOf as recordOf1 } from "../../src/opencode/v1/record.ts"
import { factsOf } from "../../src/opencode/v2/events.ts"
import { recordOf as recordOf2 } from "../../src/opencode/v2/record.ts"
import type { Time } from "./clock.ts"

export type Ending = "succeeds" | "fails" | "interrupted"

export interface Call {
  id: string
  name: string
  input: object
}

const tokensOf = (input: number) => ({ input, output: 0, reasoning: 0, cache: { read: 0, write: 0 } })

/** Each method changes what is stored, and publishes what the real server would. */
export class Record2 {
  messages: any[] = []
  inbox: any[] = []
  startedAt?: number
  step: any
  readonly id: string
  readonly time: Time
  readonly publish: (event: object) => void

  constructor(id: string, time: Time, publish: (event: object) => void) {
    this.id = id
    this.time = time
    this.publish = publish
  }

  static translator = () => factsOf

  emit(type: string, data = {}) {
    const name = type.startsWith("permission") ? type : `session.${type}`
    this.publish({
      type: name,
      created: this.time.now,
      data: { sessionID: this.id, assistantMessageID: this.step?.id, ordinal: 0, ...data },
    })
  }
  store(message: object) {
    this.messages.push({ time: { created: this.time.now }, ...message })
    return this.messages.at(-1)
  }
  admit(id: string, { synthetic, metadata }) {
    const item = { type: synthetic ? "synthetic" : "user", payload: { text: id, metadata } }
    this.inbox.push({ id, ...item, time: { created: this.time.now } })
    this.emit("inbox.enqueued", { inboxID: id, item })
  }
  withdraw(id: string) {
    this.inbox = this.inbox.filter((item) => item.id !== id)
    this.emit("inbox.cancelled", { inboxID: id })
  }
  start() {
    this.startedAt = this.time.now
    this.emit("execution.started")
  }
  deliver(id: string) {
    const { type, payload } = this.inbox.find((item) => item.id === id)
    this.inbox = this.inbox.filter((item) => item.id !== id)
    this.store({ type, id, ...payload })
    this.emit("inbox.delivered", { inboxID: id })
  }
  openStep(id: string) {
    this.step = this.store({ type: "assistant", id, content: [{ type: "text", text: "" }] })
    this.emit("step.started", { started: this.time.now })
    this.emit("text.started")
  }
  delta(delta: string) {
    this.emit("text.delta", { delta })
  }
  closeText(text: string) {
    this.step.content[0].text = text
    this.emit("text.ended", { text })
  }
  callTool({ id, name, input }: Call) {
    this.step.content.push({ type: "tool", id, name, state: { status: "running", input, metadata: {} } })
    this.emit("tool.input.started", { id, name })
    this.emit("tool.called", { id, input })
  }
  born(child: string, { id }: Call) {
    this.publish({ type: "session.created", data: { sessionID: child, parentID: this.id, title: child } })
    this.emit("tool.progress", { id, metadata: { sessionID: child } })
  }
  ask(id: string, call: Call) {
    const request = {
      id,
      sessionID: this.id,
      action: "glob",
      resources: [],
      source: { messageID: this.step.id, id: call.id },
    }
    this.emit("permission.asked", request)
    return request
  }
  replied(requestID: string, reply: string) {
    this.emit("permission.replied", { requestID, reply })
  }
  endTool({ id, input }: Call, error?: string, { child, shell, background } = {} as any) {
    const metadata = { sessionID: child, shellID: shell, status: background ? "running" : undefined, exit: 0 }
    const end = error
      ? { error: { type: error, message: error }, metadata }
      : { content: [{ type: "text", text: "" }], metadata }
    this.step.content.find((part) => part.id === id).state = { status: error ? "error" : "completed", input, ...end }
    this.emit(error ? "tool.failed" : "tool.success", { id, ...end })
  }
  closeStep(ending: Ending | "calls", tokens: number) {
    const error = {
      fails: { type: "provider.error", message: "No" },
      interrupted: { type: "aborted", message: "Aborted" },
    }[ending]
    const end = error ? { error } : { finish: ending === "calls" ? "tool-calls" : "stop", tokens: tokensOf(tokens) }
    Object.assign(this.step, end).time.completed = this.time.now
    this.emit(error ? "step.failed" : "step.ended", end)
  }
  end(ending: Ending | "lost") {
    if (ending === "lost") return
    const outcome = { succeeds: "succeeded", fails: "failed", interrupted: "interrupted" }[ending]
    const error = ending === "fails" ? { type: "provider.error", message: "No" } : undefined
    this.store({ type: "idle", id: `idle${this.time.now}`, outcome, error })
    this.emit(`execution.${outcome}`, { error, reason: "user" })
  }
  promptedAt() {
    return this.messages.findLast(({ type }) => type === "user")?.time.created ?? 0
  }
  read(since: number, _busy: boolean, inbox) {
    return recordOf2(
      this.messages.filter(({ time }) => time.created >= since),
      inbox,
      this.startedAt,
    )
  }
}

export class Record1 {
  messages: { info: any; parts: any[] }[] = []
  inbox = []
  parent = ""
  readonly id: string
  readonly time: Time
  readonly publish: (event: object) => void

  constructor(id: string, time: Time, publish: (event: object) => void) {
    this.id = id
    this.time = time
    this.publish = publish
  }

  static translator() {
    const translator = new Translator()
    return (event) => translator.factsOf(event)
  }

  emit(type: string, properties = {}) {
    this.publish({ type, properties: { sessionID: this.id, ...properties } })
  }
  get step() {
    return this.messages.findLast(({ info }) => info.role === "assistant")!
  }
  part(name: string, change: object, { info, parts } = this.step) {
    const id = `${info.id}/${name}`
    const index = parts.findIndex((part) => part.id === id)
    const part = { id, messageID: info.id, ...parts[index], ...change }
    parts[index < 0 ? parts.length : index] = part
    this.emit("message.part.updated", { part })
  }
  status(type: string) {
    this.emit("session.status", { status: { type } })
  }
  store(info: object) {
    this.messages.push({ info: { time: { created: this.time.now }, ...info }, parts: [] })
    this.emit("message.updated", { info: this.messages.at(-1)!.info })
  }
  admit(id: string, { synthetic, steer }) {
    this.store({ id, role: "user" })
    this.part("text", { type: "text", text: id, synthetic, metadata: { steer } }, this.messages.at(-1))
  }
  withdraw(id: string) {
    this.messages = this.messages.filter(({ info }) => info.id !== id)
    this.emit("message.removed", { messageID: id })
  }
  start() {
    this.status("busy")
  }
  deliver(id: string) {
    this.parent = id
  }
  openStep(id: string) {
    this.status("busy")
    this.store({ id, role: "assistant", parentID: this.parent, tokens: tokensOf(0) })
    this.part("text", { type: "text", text: "", time: { start: this.time.now } })
  }
  delta(delta: string) {
    this.emit("message.part.delta", { messageID: this.step.info.id, partID: this.step.parts[0].id, delta })
  }
  closeText(text: string) {
    this.part("text", { text, time: { start: 0, end: this.time.now } })
  }
  callTool({ id, name, input }: Call) {
    this.part(id, { type: "tool", callID: id, tool: name, state: { status: "running", input } })
  }
  born(child: string, { id, input }: Call) {
    this.publish({ type: "session.created", properties: { info: { id: child, parentID: this.id, title: child } } })
    this.part(id, { state: { status: "running", input, metadata: { sessionId: child } } })
  }
  ask(id: string, call: Call) {
    const request = {
      id,
      sessionID: this.id,
      permission: "glob",
      patterns: [],
      always: [],
      tool: { messageID: this.step.info.id, callID: call.id },
    }
    this.emit("permission.asked", request)
    return request
  }
  replied(requestID: string, reply: string) {
    this.emit("permission.replied", { requestID, reply })
  }
  endTool({ id, input }: Call, error?: string, { child } = {} as any) {
    const metadata = { sessionId: child }
    this.part(id, {
      state: error ? { status: "error", input, metadata, error } : { status: "completed", input, metadata, output: "" },
    })
  }
  closeStep(ending: Ending | "calls", tokens: number) {
    const name = { fails: "APIError", interrupted: "MessageAbortedError" }[ending]
    // A failure shows idle once before its message is complete.
    if (name) this.status("idle")
    const { step } = this
    const end = name
      ? { error: { name, data: { message: "No" } } }
      : { finish: ending === "calls" ? "tool-calls" : "stop", tokens: tokensOf(tokens) }
    step.info = { ...step.info, ...end, time: { ...step.info.time, completed: this.time.now } }
    this.emit("message.updated", { info: step.info })
  }
  end() {
    this.status("idle")
  }
  promptedAt() {
    return (
      this.messages.findLast(({ info, parts }) => info.role === "user" && !parts[0].synthetic)?.info.time.created ?? 0
    )
  }
  read(since: number, busy: boolean) {
    return recordOf1(
      this.messages.filter(({ info }) => info.time.created >= since),
      busy,
    )
  }
}
