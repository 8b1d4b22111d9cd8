// A model of an opencode session that speaks each major's own events and stores its own records, so that the
// simulation runs the real translators too. It knows what truly happened.
import { factsOf } from "../../src/opencode/v2/events.ts"
import { recordOf as recordOf2 } from "../../src/opencode/v2/record.ts"
import { Translator } from "../../src/opencode/v1/events.ts"
import { recordOf as recordOf1 } from "../../src/opencode/v1/record.ts"

export type Ending = "succeeds" | "fails" | "interrupted"

const TOKENS = { input: 1, output: 1, reasoning: 0, cache: { read: 0, write: 0 } }

/** Each method changes what is stored and publishes what the real server would. */
export abstract class World {
  now = 1
  busy = false
  publish: (event: any) => void = () => {}
  abstract admit(id: string): void
  abstract withdraw(id: string): boolean
  abstract start(): void
  abstract deliver(id: string): void
  abstract openStep(id: string): void
  abstract openText(): void
  abstract delta(text: string): void
  abstract closeText(text: string): void
  abstract callTool(): void
  abstract endTool(failed: boolean): void
  abstract closeStep(ending: Ending | "calls"): void
  abstract end(ending: Ending): void
  abstract translate(event: any): any[]
  /** The requests of one read, in order. The last returns the record's events. */
  abstract read(): (() => any[] | void)[]

  /** Goes idle with nothing stored and nothing published, as on a full disk. */
  lose() {
    this.busy = false
  }
}

export class World2 extends World {
  messages: any[] = []
  inbox: any[] = []
  startedAt?: number
  step: any

  emit(type: string, data = {}) {
    this.publish({
      type: `session.${type}`,
      created: this.now,
      data: { assistantMessageID: this.step?.id, ordinal: 0, ...data },
    })
  }
  store(message: object) {
    this.messages.push({ time: { created: this.now }, ...message })
    return this.messages.at(-1)
  }
  admit(id: string) {
    this.inbox.push({ id, type: "user", time: { created: this.now } })
    this.emit("inbox.enqueued", { inboxID: id, item: { type: "user", payload: { text: id } } })
  }
  withdraw(id: string) {
    const held = this.inbox.length > (this.inbox = this.inbox.filter((item) => item.id !== id)).length
    if (held) this.emit("inbox.cancelled", { inboxID: id })
    return held
  }
  start() {
    ;[this.busy, this.startedAt] = [true, this.now]
    this.emit("execution.started")
  }
  deliver(id: string) {
    this.inbox = this.inbox.filter((item) => item.id !== id)
    this.store({ type: "user", id, text: id })
    this.emit("inbox.delivered", { inboxID: id })
  }
  openStep(id: string) {
    this.step = this.store({ type: "assistant", id, content: [] })
    this.emit("step.started", { started: this.now })
  }
  openText() {
    this.step.content.push({ type: "text", text: "" })
    this.emit("text.started")
  }
  delta(delta: string) {
    this.emit("text.delta", { delta })
  }
  closeText(text: string) {
    this.step.content[0].text = text
    this.emit("text.ended", { text })
  }
  callTool() {
    this.step.content.push({
      type: "tool",
      id: "c",
      name: "glob",
      state: { status: "running", input: {}, metadata: {} },
    })
    this.emit("tool.input.started", { id: "c", name: "glob" })
    this.emit("tool.called", { id: "c", input: {} })
  }
  endTool(failed: boolean) {
    const end = failed ? { error: { type: "aborted", message: "Aborted" } } : { content: [{ type: "text", text: "" }] }
    this.step.content[1].state = { status: failed ? "error" : "completed", input: {}, ...end }
    this.emit(failed ? "tool.failed" : "tool.success", { id: "c", ...end })
  }
  closeStep(ending: Ending | "calls") {
    const error = {
      fails: { type: "provider.error", message: "No" },
      interrupted: { type: "aborted", message: "Aborted" },
    }[ending]
    const end = error ? { error } : { finish: ending === "calls" ? "tool-calls" : "stop", tokens: TOKENS }
    Object.assign(this.step, end).time.completed = this.now
    this.emit(error ? "step.failed" : "step.ended", end)
  }
  end(ending: Ending) {
    const outcome = { succeeds: "succeeded", fails: "failed", interrupted: "interrupted" }[ending]
    const error = ending === "fails" ? { type: "provider.error", message: "No" } : undefined
    this.store({ type: "idle", id: `idle${this.now}`, outcome, error })
    this.busy = false
    this.emit(`execution.${outcome}`, { error, reason: "user" })
  }
  translate = factsOf
  read() {
    let inbox
    return [() => {}, () => void (inbox = [...this.inbox]), () => recordOf2(this.messages, inbox, this.startedAt)]
  }
}

export class World1 extends World {
  messages: { info: any; parts: any[] }[] = []
  translator = new Translator()
  parent = ""

  emit(type: string, properties = {}) {
    this.publish({ type, properties: structuredClone(properties) })
  }
  get step() {
    return this.messages.findLast(({ info }) => info.role === "assistant")!
  }
  part(index: number, change: object) {
    const { info, parts } = this.step
    parts[index] = { id: `${info.id}/${index}`, messageID: info.id, ...parts[index], ...change }
    this.emit("message.part.updated", { part: parts[index] })
  }
  status(type: string) {
    this.emit("session.status", { status: { type } })
  }
  store(info: object) {
    this.messages.push({ info: { time: { created: this.now }, ...info }, parts: [] })
    this.emit("message.updated", { info: this.messages.at(-1)!.info })
  }
  admit(id: string) {
    this.store({ id, role: "user" })
  }
  withdraw(id: string) {
    if (this.busy || this.messages.some(({ info }) => info.parentID === id)) return false
    this.messages = this.messages.filter(({ info }) => info.id !== id)
    this.emit("message.removed", { messageID: id })
    return true
  }
  start() {
    this.busy = true
    this.status("busy")
  }
  deliver(id: string) {
    this.parent = id
  }
  openStep(id: string) {
    this.status("busy")
    this.store({ id, role: "assistant", parentID: this.parent, tokens: TOKENS })
  }
  openText() {
    this.part(0, { type: "text", text: "", time: { start: this.now } })
  }
  delta(delta: string) {
    this.emit("message.part.delta", { messageID: this.step.info.id, partID: this.step.parts[0].id, delta })
  }
  closeText(text: string) {
    this.part(0, { text, time: { start: 0, end: this.now } })
  }
  callTool() {
    this.part(1, { type: "tool", callID: "c", tool: "glob", state: { status: "running", input: {} } })
  }
  endTool(failed: boolean) {
    this.part(1, {
      state: failed ? { status: "error", input: {}, error: "aborted" } : { status: "completed", input: {}, output: "" },
    })
  }
  closeStep(ending: Ending | "calls") {
    const name = { fails: "APIError", interrupted: "MessageAbortedError" }[ending]
    // A failure shows idle once before its message is complete.
    if (name) this.status("idle")
    const { info } = this.step
    Object.assign(
      info,
      name ? { error: { name, data: { message: "No" } } } : { finish: ending === "calls" ? "tool-calls" : "stop" },
    )
    info.time.completed = this.now
    this.emit("message.updated", { info })
  }
  end() {
    this.busy = false
    this.status("idle")
  }
  override lose() {
    this.end()
  }
  translate = (event) => this.translator.factsOf(event)
  read() {
    let busy
    return [() => void (busy = this.busy), () => recordOf1(this.messages, busy)]
  }
}
