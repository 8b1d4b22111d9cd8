// A scripted editor. It drives any ACP agent over stdio, and holds every frame against the schema and the promise.
import assert from "node:assert/strict"
import type { ChildProcess } from "node:child_process"
import { EventEmitter, once } from "node:events"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { spawn } from "cross-spawn"
import { root } from "./install.ts"
import { problemWith } from "./schema.ts"
import { Shown } from "./shown.ts"

export const OURS = [process.execPath, join(root, "bin", "acp-opencode.cjs")]

/** What a client like Zed advertises. */
export const RICH = {
  session: { notices: {}, compaction: {} },
  elicitation: { form: {} },
  _meta: { terminal_output: true },
}

export interface EditorOptions {
  env: Record<string, string | undefined>
  cwd: string
  protocol?: 1 | 2
  capabilities?: object
  /** What it calls itself. */
  name?: string
  /** Keeps no frames and checks none, for measurements. */
  lean?: boolean
}

export type Turn = Shown & { stopReason?: string; error?: any; usage?: any; _meta?: any }

export const choose = (optionId: string) => ({ outcome: { outcome: "selected", optionId } })
export const never = () => new Promise<never>(() => {})

const OF_A_TURN = /^(agent_(message|thought)_chunk|tool_call|terminal_|plan|compaction|usage_update)/

export class Editor extends EventEmitter {
  readonly process: ChildProcess
  readonly protocol: 1 | 2
  readonly frames: any[] = []
  readonly problems: string[] = []
  /** The agent's requests, with `withdrawn` set once it has cancelled them. */
  readonly asks: any[] = []
  /** Where the last load of each session began. */
  readonly loads = new Map<string, number>()
  readonly exited: Promise<number | null>
  stderr = ""
  lastId = 0
  /** Lets updates come between turns, as they do when something else wakes the session. */
  betweenTurns = false
  onAsk: (params: any, ask: any) => unknown = () => choose("once")
  readonly #options: EditorOptions
  readonly #waiting = new Map<number, { method: string; sessionId?: string; resolve(frame): void }>()
  readonly #running = new Set<string>()
  readonly #sessions = new Set<string>()

  constructor([program, ...args]: string[], options: EditorOptions) {
    super()
    this.setMaxListeners(0)
    this.#options = options
    this.protocol = options.protocol ?? 1
    this.process = spawn(program, args, { env: options.env, cwd: options.cwd })
    this.process.stdin!.on("error", () => {})
    this.process.stderr!.on("data", (text) => (this.stderr += text))
    createInterface({ input: this.process.stdout! }).on("line", (line) => this.#receive(line))
    this.exited = once(this.process, "exit").then(([code]) => code)
    this.process.stdout!.on("close", () => {
      const error = { code: 0, message: `The agent exited. ${this.stderr}`.trim() }
      for (const { resolve } of this.#waiting.values()) resolve({ error })
      this.emit("gone", error)
    })
  }

  get env() {
    return this.#options.env
  }

  write(frame: object) {
    this.process.stdin!.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`)
  }

  /** Gives the response frame, whether it holds a result or an error. */
  send(method: string, params: any): Promise<any> {
    const id = ++this.lastId
    if (this.process.stdout!.closed) return Promise.resolve({ error: { code: 0, message: "The agent exited." } })
    this.write({ id, method, params })
    return new Promise((resolve) => this.#waiting.set(id, { method, sessionId: params?.sessionId, resolve }))
  }

  async request(method: string, params: object = {}) {
    const { result, error } = await this.send(method, params)
    if (error) throw Object.assign(new Error(`${method}: ${error.message}`), error)
    return result
  }

  async refusal(method: string, params: object = {}) {
    const { result, error } = await this.send(method, params)
    assert.ok(error, `${method} should have failed, but gave ${JSON.stringify(result)}`)
    return error
  }

  initialize() {
    const { capabilities = {}, name = "lab" } = this.#options
    if (this.protocol === 1)
      return this.request("initialize", {
        protocolVersion: 1,
        clientCapabilities: capabilities,
        clientInfo: { name, version: "1" },
      })
    return this.request("initialize", { protocolVersion: 2, info: { name, version: "1" }, capabilities })
  }

  async newSession(params: object = {}): Promise<string> {
    return (await this.request("session/new", { cwd: this.#options.cwd, mcpServers: [], ...params })).sessionId
  }

  async load(sessionId: string, params: object = {}) {
    const from = this.frames.length
    this.loads.set(sessionId, from)
    const [method, replay] =
      this.protocol === 1 ? ["session/load", {}] : ["session/resume", { replayFrom: { type: "start" } }]
    const response = await this.request(method, {
      sessionId,
      cwd: this.#options.cwd,
      mcpServers: [],
      ...replay,
      ...params,
    })
    return Object.assign(this.shown(sessionId, from), { response })
  }

  /** Resolves when the turn is over, with what was shown since the prompt was sent. */
  async prompt(sessionId: string, content: string | object[], params: object = {}): Promise<Turn> {
    const from = this.frames.length
    const prompt = typeof content === "string" ? [{ type: "text", text: content }] : content
    const response = await this.send("session/prompt", { sessionId, prompt, ...params })
    let [last, ending] = [response, response.result ?? { error: response.error }]
    if (this.protocol === 2 && response.result) {
      const isIdle = ({ params: about }) => about?.sessionId === sessionId && about.update?.state === "idle"
      last = await this.until(isIdle, this.frames.indexOf(response)).catch((error) => ({
        params: { update: { error } },
      }))
      ending = { ...last.params.update, ...response.result }
      if (ending.error) delete ending.stopReason
    }
    const to = this.frames.lastIndexOf(last)
    return Object.assign(this.shown(sessionId, from, to < 0 ? undefined : to), ending)
  }

  cancel(sessionId: string) {
    this.write({ method: "session/cancel", params: { sessionId } })
  }

  set(sessionId: string, configId: string, value: string) {
    return this.request("session/set_config_option", {
      sessionId,
      configId,
      value,
      ...(this.protocol === 2 && { type: "id" }),
    })
  }

  shown(sessionId: string, from = 0, to?: number) {
    const updates = this.frames
      .slice(from, to)
      .filter(({ method, params }) => method === "session/update" && params.sessionId === sessionId)
    return new Shown(updates.map(({ params }) => params.update))
  }

  /** The first frame that matches, whether it has come or is still to come. */
  until(matches: (frame) => unknown, from = 0): Promise<any> {
    const found = this.frames.slice(from).find(matches)
    if (found) return Promise.resolve(found)
    return new Promise((resolve, reject) => {
      const look = (frame) => matches(frame) && (this.off("frame", look).off("gone", reject), resolve(frame))
      this.on("frame", look).once("gone", reject)
    })
  }

  /** Waits until a frame holds this text. */
  sees(text: string, from = 0) {
    const decoded = ({ params }) =>
      params?.update?.sessionUpdate === "terminal_output_chunk" ? atob(params.update.data) : ""
    return this.until((frame) => (JSON.stringify(frame) + decoded(frame)).includes(text), from)
  }

  /** Ends the input, as a script would, and checks all that was received. */
  async close() {
    this.process.stdin!.end()
    const code = await this.exited
    assert.deepEqual(this.problems, [])
    assert.equal(code, 0, this.stderr)
  }

  async kill() {
    this.process.kill()
    const force = setTimeout(() => this.process.kill("SIGKILL"), 8000)
    await this.exited
    clearTimeout(force)
  }

  #receive(line: string) {
    let frame
    try {
      frame = JSON.parse(line)
    } catch {
      return void this.problems.push(`Not JSON on stdout: ${line.slice(0, 200)}`)
    }
    const waiting = frame.method ? undefined : this.#waiting.get(frame.id)
    if (!this.#options.lean) {
      this.frames.push(frame)
      this.#check(frame, waiting?.method, waiting?.sessionId)
    }
    if (waiting) this.#waiting.delete(frame.id)
    waiting?.resolve(frame)
    if (frame.method === "$/cancel_request") this.asks.find(({ id }) => id === frame.params.requestId).withdrawn = true
    else if (frame.method && "id" in frame) void this.#answer(frame)
    this.emit("frame", frame)
  }

  async #answer(ask) {
    this.asks.push(ask)
    try {
      this.write({ id: ask.id, result: await this.onAsk(ask.params, ask) })
    } catch ({ code, message }: any) {
      if (typeof code !== "number") this.problems.push(`An ask's handler failed: ${message}`)
      this.write({ id: ask.id, error: { code: Number(code) || -32603, message } })
    }
  }

  #check(frame, answers?: string, about?: string) {
    const complain = (problem?: string | false) =>
      problem && this.problems.push(`${problem}: ${JSON.stringify(frame).slice(0, 400)}`)
    complain(problemWith(this.protocol, frame, answers))
    complain(
      !frame.method && !answers && typeof frame.id === "number" && frame.id <= this.lastId && "A second response",
    )
    if (frame.result) this.#sessions.add(frame.result.sessionId ?? about)
    const { sessionId, update } = frame.method === "session/update" ? frame.params : ({} as any)
    if (!update) return
    const mine = [...this.#waiting.values()].filter((request) => request.sessionId === sessionId)
    if (mine.length > 0) this.#sessions.add(sessionId)
    if (update.sessionUpdate === "subagent_update") {
      this.#sessions.add(update.sessionId)
      this.#running[update.state.state === "idle" ? "delete" : "add"](update.sessionId)
    }
    complain(!this.#sessions.has(sessionId) && "An update for a session that the editor does not know yet")
    if (update.sessionUpdate === "state_update" && update.state === "running") this.#running.add(sessionId)
    if (update.sessionUpdate === "state_update" && update.stopReason)
      complain(!this.#running.delete(sessionId) && "A second idle")
    const inTurn = this.#running.has(sessionId) || mine.some(({ method }) => /prompt|load|resume/.test(method))
    complain(
      OF_A_TURN.test(update.sessionUpdate) && !inTurn && !this.betweenTurns && "An update after its turn's answer",
    )
  }
}
