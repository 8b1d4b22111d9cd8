// Everything for the editor leaves through here, in order. While the editor is not reading, text is joined up.
import type { Writable } from "node:stream"
import * as Latch from "effect/Latch"

/** Past this much unread output, work that can wait (command output, a replay) does. */
const ROOM = 4 * 1024 * 1024
const WRITE = 64 * 1024
const START = '{"jsonrpc":"2.0",'

/** Cuts a text between characters. */
export function pieces(text: string, length: number): string[] {
  const all: string[] = []
  for (let start = 0, end; start < text.length || all.length === 0; start = end) {
    end = start + length - Number(/[\ud800-\udbff]/.test(text[start + length - 1] ?? ""))
    all.push(text.slice(start, end))
  }
  return all
}

/** JSON would carry half of a character as an escape, which strict parsers refuse. */
function lineOf(frame: object): string {
  const whole = { jsonrpc: "2.0", ...frame }
  const line = JSON.stringify(whole)
  if (!line.includes("\\ud")) return line
  return line.replace(/\\(?:\\|ud[89a-f][\da-f]{2})/g, (escape) => (escape.length > 2 ? "\ufffd" : escape))
}

interface Entry {
  text: string
  /** Set on text that may still grow; the other entries are finished lines. */
  readonly open?: { readonly key: string; frame(text: string): object }
}

export class Outbox {
  private readonly output: Writable
  private readonly sent?: (line: string) => void
  private readonly hasRoom = Latch.makeUnsafe(true)
  /** Each session's last entry, if more text may join it. */
  private readonly tails = new Map<string, Entry>()
  private entries: Entry[] = []
  private head = 0
  private size = 0
  private scheduled = false
  /** How much of the next frame's start has been written ahead. */
  private begun = 0

  constructor(output: Writable, sent?: (line: string) => void) {
    this.output = output
    this.sent = sent
    output.on("drain", () => this.flush())
  }

  readonly room = this.hasRoom.await

  /** Without a session it keeps its place among the frames of all. */
  send(frame: object, session?: string): void {
    if (session === undefined) this.tails.clear()
    else this.tails.delete(session)
    this.push({ text: lineOf(frame) })
  }

  append(session: string, key: string, text: string, length: number, frame: (text: string) => object): void {
    const tail = this.tails.get(session)
    if (tail?.open?.key === key && tail.text.length + text.length <= length) {
      tail.text += text
      return this.grow(text.length)
    }
    for (const piece of pieces(text, length)) {
      const entry = { text: piece, open: { key, frame } }
      this.tails.set(session, entry)
      this.push(entry)
    }
  }

  /** Only a write shows whether a pipe has a reader, and every frame starts alike, so one character goes ahead. */
  beginFrame(): void {
    if (this.head === this.entries.length) this.output.write(START[this.begun++] ?? " ")
  }

  /** Resolves when the system has taken all of it, or never will. */
  end(): Promise<void> {
    // A frame that was begun has to be finished, and clients ignore a notification that they do not know.
    if (this.begun > 0 && this.head === this.entries.length) this.send({ method: "_acp-opencode/exit" })
    this.flush(true)
    return new Promise((resolve) => this.output.write("", () => resolve()))
  }

  private push(entry: Entry): void {
    this.entries.push(entry)
    this.grow(entry.text.length)
    if (this.scheduled) return
    this.scheduled = true
    queueMicrotask(() => this.flush())
  }

  private grow(by: number): void {
    if ((this.size += by) > ROOM) this.hasRoom.closeUnsafe()
  }

  private flush(all = false): void {
    this.scheduled = false
    while (this.head < this.entries.length && (all || !this.output.writableNeedDrain)) {
      this.tails.clear()
      let lines = ""
      for (let entry; lines.length < WRITE && (entry = this.entries[this.head]); this.head++) {
        const line = entry.open ? lineOf(entry.open.frame(entry.text)) : entry.text
        this.size -= entry.text.length
        this.sent?.(line)
        lines += `${line}\n`
      }
      this.output.write(lines.slice(Math.min(this.begun, START.length)))
      this.begun = 0
    }
    if (this.head * 2 >= this.entries.length) [this.entries, this.head] = [this.entries.slice(this.head), 0]
    if (this.size <= ROOM) this.hasRoom.openUnsafe()
  }
}
