// A job's stand-in for an editor. In a terminal it puts asks to the user, and elsewhere it refuses them.
import { createInterface } from "node:readline"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { NOBODY, put, type Dialogs } from "../../acp/dialogs.ts"
import type { Call, Change } from "../../session/model/content.ts"
import type { Ask } from "../../session/model/events.ts"
import type { Answer, Confirmation, Editor, Update } from "../../session/ports/editor.ts"
import type { Reply } from "../../session/ports/work.ts"
import { plain, Progress } from "./progress.ts"

export interface Refused {
  /** The permission, or "question". */
  readonly action: string
  readonly title: string
}

const DIFF_LINES = 200

const unescaped = (markdown: string): string => markdown.replace(/\\([\\`*_[\]<~&#>+-])/g, "$1")

function diffOf(changes: readonly Change[] = []): string {
  const lines = changes.flatMap(({ path, hunks = [] }) => [path, ...hunks.flatMap((hunk) => hunk.lines)])
  const more = lines.length > DIFF_LINES ? [`… and ${lines.length - DIFF_LINES} more lines`] : []
  return [...lines.slice(0, DIFF_LINES), ...more].join("\n")
}

export class JobEditor implements Editor {
  readonly can = { terminals: false, background: false, dropsEarlyCommands: false }
  readonly room = Effect.void
  readonly progress = new Progress()
  readonly refused: Refused[] = []
  /** Of the first work that ends. */
  readonly answer = Deferred.makeUnsafe<Answer>()
  working = false
  private readonly attended = process.stdin.isTTY && process.stderr.isTTY
  private readonly passive: boolean

  /** A passive one shows nothing, and leaves asks to others. */
  constructor(passive: boolean) {
    this.passive = passive
  }

  send(update: Update): void {
    if (update.type !== "activity") return this.passive ? undefined : this.progress.show(update)
    this.working = update.activity.state !== "idle"
    if (update.answer) Deferred.doneUnsafe(this.answer, Effect.succeed(update.answer))
  }

  ask(ask: Ask, call: Call): Effect.Effect<Reply> {
    if (this.passive) return Effect.never
    if (!this.attended)
      return Effect.as(this.refuse(ask.type === "permission" ? ask.action : "question", call.title), NOBODY)
    const dialogs: Dialogs = {
      choose: ({ title = call.command?.line ?? call.title, text, options }) =>
        this.choose(
          [diffOf(call.changes), text ? unescaped(text) : title],
          options.map(({ optionId: id, name }) => ({ id, name: unescaped(name) })),
        ),
      type: (question) => this.read(`${question} `),
      tell: (text) => this.progress.line(text),
    }
    return Effect.tap(put(ask, call.title, dialogs), ({ type }) =>
      type === "reject" ? this.refuse(ask.type === "permission" ? ask.action : "question", call.title) : Effect.void,
    )
  }

  confirm({ title, text, options, changes }: Confirmation): Effect.Effect<string | undefined> {
    if (!this.attended) return Effect.as(this.refuse("confirmation", title), undefined)
    return this.choose([diffOf(changes), unescaped(text), title], options)
  }

  private refuse(action: string, title: string): Effect.Effect<void> {
    return Effect.sync(() => {
      this.refused.push({ action, title })
      const hint =
        action === "question" || action === "confirmation" ? "" : " Allow it in opencode.json, or with --approval."
      if (!this.attended) this.progress.line(`refused (${action}): ${title}. Nobody is here to ask.${hint}`)
    })
  }

  private choose(about: string[], options: readonly { id: string; name: string }[]): Effect.Effect<string | undefined> {
    const menu = options.map(({ name }, index) => `  ${index + 1}. ${name}`)
    const reading = Effect.repeat(this.read(`Choose 1-${options.length}: `), {
      until: (typed) => typed === undefined || options[Number(typed) - 1] !== undefined,
    })
    const shown = Effect.sync(() => this.progress.line(["", ...about.filter(Boolean), ...menu].join("\n")))
    return Effect.map(Effect.andThen(shown, reading), (typed) => options[Number(typed) - 1]?.id)
  }

  /** Undefined once the input has ended. */
  private read(question: string): Effect.Effect<string | undefined> {
    return Effect.callback((resume) => {
      if (process.stdin.readableEnded) return resume(Effect.undefined)
      this.progress.pause()
      process.stderr.write(plain(question))
      // The terminal itself edits the line, so that Ctrl-C stays a signal.
      const lines = createInterface({ input: process.stdin, terminal: false })
      lines.once("line", (line) => (resume(Effect.succeed(line.trim())), lines.close()))
      lines.once("close", () => (this.progress.pause(false), resume(Effect.undefined)))
      return Effect.sync(() => lines.close())
    })
  }
}
