// Command output is not on the feed, so it is paged by cursor, and only as fast as the editor reads.
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Task } from "../ports/backend.ts"
import { SKIPPED } from "./calls.ts"
import type { SessionContext } from "../context.ts"
import { Lane } from "../lane.ts"

const POLL_MS = 100
/** An editor without terminals shows only the end of the output. */
const TAIL_BYTES = 32 * 1024
const BROKEN = "\ufffd"

export class Pager {
  private readonly context: SessionContext
  private readonly shell: string
  private readonly print: (text: string) => void
  private readonly lane = new Lane()
  private readonly polling: Fiber.Fiber<void>
  private cursor = 0

  constructor(context: SessionContext, shell: string, print: (text: string) => void) {
    this.context = context
    this.shell = shell
    this.print = print
    this.polling = context.spawn(Effect.ignore(Effect.forever(Effect.delay(this.flush(), POLL_MS))))
  }

  stop(): void {
    this.polling.interruptUnsafe()
  }

  /** Sends all that the command had printed when it was called. */
  flush(): Task {
    return this.lane.run(
      Effect.gen({ self: this }, function* () {
        const { backend, editor, ref } = this.context
        for (let end = Infinity; this.cursor < end;) {
          yield* editor.room
          const page = yield* backend.output(ref.cwd, this.shell, this.cursor)
          end = Math.min(end, page.size)
          if (!editor.terminals && page.size - page.cursor > TAIL_BYTES) {
            this.print(SKIPPED)
            this.cursor = page.size - TAIL_BYTES
            continue
          }
          // A page may end inside a character, which then belongs to the next page.
          const cut = page.text.indexOf(BROKEN) === page.text.length - 1
          const text = cut ? page.text.slice(0, -1) : page.text
          if (!text) return
          this.cursor = cut ? this.cursor + Buffer.byteLength(text) : page.cursor
          this.print(text)
        }
      }),
    )
  }
}
