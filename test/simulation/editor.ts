// What an editor would show of one session, and the rules that every update has to keep.
import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { Editor, Update } from "../../src/session/ports/editor.ts"
import type { Server } from "./server.ts"
import { FILE } from "./tools.ts"

const TEXT = readFileSync(FILE, "utf8")

const isOver = (status?: string) => status !== undefined && status !== "running" && status !== "pending"

export class View implements Editor {
  can = { terminals: true, background: false, dropsEarlyCommands: false }
  room = Effect.void
  readonly said: string[] = []
  readonly texts = new Map<string, string>()
  readonly calls = new Map<string, string>()
  readonly dialogs = new Set<string>()
  readonly updates: Update[] = []
  state = "idle"
  /** When work ended in any other way than by itself. */
  readonly cutShort: number[] = []
  /** It has not been sent all: it was resumed, or told that opencode went on after an answer. */
  partial = false
  closed = false
  readonly #server: Server
  readonly #answer: () => "once" | "reject"
  readonly #fail: (cause: unknown) => void

  constructor(server: Server, answer: () => "once" | "reject", fail: (cause: unknown) => void) {
    this.#server = server
    this.#answer = answer
    this.#fail = fail
  }

  send(update: Update) {
    try {
      this.#show(update)
    } catch (cause) {
      this.#fail(cause)
    }
  }

  #show(update: Update) {
    this.updates.push(update)
    assert.ok(!this.closed, `a closed session sent ${update.type}`)
    if (update.type === "activity") {
      const { now } = this.#server.time
      if (update.answer && update.answer.ending !== "end_turn") this.cutShort.push(now)
      this.state = update.activity.state
    }
    if (update.type === "said" && update.kept) {
      assert.ok(!this.said.includes(update.id), "a prompt was shown twice")
      this.said.push(update.id)
    }
    if (update.type === "text" && this.#server.texts.has(update.message)) {
      const text = (this.texts.get(update.message) ?? "") + update.text
      this.texts.set(update.message, text)
      assert.ok(this.partial || this.#server.texts.get(update.message)!.text.startsWith(text), `sent ${text}`)
      // For an ask, calls wait only so long for their text.
      const overtaken = !this.#server.hasAsked && this.calls.has(`${update.message}:c`)
      assert.ok(this.partial || !overtaken, "a call overtook the text before it")
    }
    if (update.type === "call") {
      assert.ok(!isOver(this.calls.get(update.call.id)), "a call was closed twice")
      this.calls.set(update.call.id, update.call.status)
    }
  }

  ask: Editor["ask"] = ({ id }) =>
    Effect.suspend(() => {
      if (this.dialogs.size > 0) this.#fail(new Error("two dialogs were open at once"))
      this.dialogs.add(id)
      const type = this.#answer()
      const answered = Effect.as(this.#server.time.sleep(this.#server.delay() * 3), { type, message: "No" })
      return Effect.ensuring(
        answered,
        Effect.sync(() => this.dialogs.delete(id)),
      )
    })

  buffers: Editor["buffers"] = {
    read: () => Effect.as(this.#server.time.sleep(this.#server.delay()), TEXT),
    write: (_, id) =>
      Effect.suspend(() => {
        const request = this.#server.files.get(id)!
        request.work.starts.push(this.#server.time.now)
        if (++request.writes > 1) this.#fail(new Error("an edit was written twice"))
        return Effect.as(this.#server.time.sleep(this.#server.delay()), true)
      }),
  }

  confirm = () => Effect.undefined
}
