// What a job shows on stderr while it runs. A terminal also gets a last line that says what is going on right now.
import { stripVTControlCharacters } from "node:util"
import { isOver, type Call } from "../../session/model/content.ts"
import { redact } from "../../session/model/secrets.ts"
import type { Update } from "../../session/ports/editor.ts"

const MARKS = { pending: " ", in_progress: ">", completed: "x", cancelled: "-" }
const LIVE_MS = 50

/** The agent's text must not get to steer the terminal. */
export const plain = (text: string): string => redact(stripVTControlCharacters(text)).replace(/[^\P{Cc}\n\t]/gu, "")

export class Progress {
  private readonly live = process.stderr.isTTY
  private readonly running = new Set<string>()
  /** The agent's latest message. It is the final answer, unless something follows it. */
  private reply = { message: "", text: "" }
  private now = ""
  private timer?: NodeJS.Timeout
  private paused = false

  show(update: Update): void {
    const indent = update.child ? "    " : ""
    switch (update.type) {
      case "text":
        if (update.voice === "thought" || update.child)
          return this.status(update.child ? "A subagent is at work…" : "Thinking…")
        if (update.message !== this.reply.message) this.narrate(update.message)
        this.reply.text += update.text
        return this.status(this.reply.text.slice(-500))
      case "call":
        return this.call(update.call, indent)
      case "output":
        return this.status(update.text.slice(-500))
      case "plan":
        return this.line(
          update.todos.map(({ status, content }) => `${indent}  [${MARKS[status]}] ${content}`).join("\n"),
        )
      case "compaction":
        return this.line(`Compaction: ${update.compaction.status.replace("_", " ")}`)
      case "notice":
        return this.line(`${update.severity}: ${update.text}`)
      case "note":
        // How the turn ended is told with the result.
        return update.status === "completed" ? this.line(update.text) : undefined
    }
  }

  line(text: string): void {
    process.stderr.write(`${this.live ? "\r\x1b[K" : ""}${plain(text)}\n`)
    this.status("")
  }

  /** Takes the last line away, for a question or for good. */
  pause(paused = true): void {
    this.paused = paused
    if (this.live) process.stderr.write("\r\x1b[K")
  }

  private narrate(next = ""): void {
    if (this.reply.text.trim()) this.line(this.reply.text.trim())
    this.reply = { message: next, text: "" }
  }

  private call({ id, title, status, error, command }: Call, indent: string): void {
    const name = title.replace(/\s*\n[^]*/, " …")
    if (status === "pending") return this.status(name)
    if (!indent) this.narrate()
    if (!isOver(status) && !this.running.has(id)) this.line(`${indent}${command ? "$" : ">"} ${name}`)
    const why = command?.exit ? `exit code ${command.exit}` : error?.split("\n", 1)[0]
    if (status === "failed") this.line(`${indent}  failed: ${name}${why ? ` (${why})` : ""}`)
    this.running[isOver(status) ? "delete" : "add"](id)
  }

  private status(text: string): void {
    if (!this.live) return
    this.now = text
    this.timer ??= setTimeout(() => {
      this.timer = undefined
      const last = plain(this.now).trim().split("\n").at(-1)?.replaceAll("\t", " ") || "Working…"
      // Without wrapping, so that the line can be taken away again.
      if (!this.paused)
        process.stderr.write(`\r\x1b[K\x1b[?7l\x1b[2m${last.slice(-(process.stderr.columns || 80) + 1)}\x1b[0m\x1b[?7h`)
    }, LIVE_MS).unref()
  }
}
