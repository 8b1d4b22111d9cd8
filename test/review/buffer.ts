// A model of one file in Zed: the disk, a buffer that follows it late, and a write that is applied as a change.
import { diffChars } from "diff"
import type { File } from "../../src/session/review/file.ts"

export class ZedFile {
  disk: File
  buffer: string
  dirty = false
  /** When it last stripped a space that nobody could have waited for: in the user's own save, or typed since the read. */
  strippedAt = -1
  #read = ""
  #stamps = 0
  readonly #now: () => number

  constructor(text: string, now: () => number) {
    this.#now = now
    this.buffer = text
    this.disk = this.#stamped(text)
  }

  #stamped(text: string): File {
    return { text, stamp: String(++this.#stamps), changedAt: this.#now(), bom: false, crlf: false }
  }

  /** Anything but Zed writes the disk. */
  overwrite(text: string) {
    this.disk = this.#stamped(text)
  }

  reload() {
    if (!this.dirty) this.buffer = this.disk.text
  }

  type(at: number, text: string) {
    this.buffer = this.buffer.slice(0, at) + text + this.buffer.slice(at)
    this.dirty = true
  }

  /** It overwrites whatever is on disk, without a word. */
  save(waited = false) {
    if (!waited) this.strippedAt = this.#now()
    this.buffer = this.buffer.replace(/ +$/gm, "")
    this.overwrite(this.buffer)
    this.dirty = false
  }

  read() {
    return (this.#read = this.buffer)
  }

  write(text: string) {
    const [read, buffer] = [this.#read, this.buffer]
    // What was typed since the read lies in one place, between a common start and end.
    let start = 0
    while (start < read.length && read[start] === buffer[start]) start++
    const shift = buffer.length - read.length
    let [result, from, at] = ["", 0, 0]
    for (const { added, removed, value } of diffChars(read, text)) {
      const place = at > start ? at + shift : at
      if (added || removed) result += buffer.slice(from, Math.max(from, place)) + (added ? value : "")
      if (added || removed) from = Math.max(from, place + (removed ? value.length : 0))
      if (!added) at += value.length
    }
    this.buffer = result + buffer.slice(from)
    this.save(read === buffer)
  }
}
