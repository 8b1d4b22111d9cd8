// A page of a command's output, which ends on a whole character.
import { open } from "node:fs/promises"
import * as Effect from "effect/Effect"
import { failure, type Failure } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { OutputPage } from "../../session/ports/work.ts"

const PAGE_BYTES = 256 * 1024
const BROKEN = "\ufffd"
const LONGEST_PART = 3

/** A character that a page cuts looks like a byte that is no UTF-8, and only a shorter page tells them apart. */
export const wholeCharacters = Effect.fnUntraced(function* (
  cursor: number,
  final: boolean,
  read: (limit: number) => Task<OutputPage>,
): Effect.fn.Return<OutputPage, Failure> {
  const page = yield* read(PAGE_BYTES)
  if (!page.text.endsWith(BROKEN) || (final && page.cursor === page.size)) return page
  const wanted = page.text.slice(0, -1)
  if (!wanted.includes(BROKEN)) return { ...page, text: wanted, cursor: cursor + Buffer.byteLength(wanted) }
  for (let less = 1; less <= LONGEST_PART; less++) {
    const shorter = yield* read(page.cursor - cursor - less)
    if (shorter.text === wanted) return shorter
  }
  return page
})

export const readOutput = (path: string, cursor: number, final: boolean): Task<OutputPage> =>
  wholeCharacters(cursor, final, (limit) =>
    Effect.tryPromise({
      async try() {
        const file = await open(path)
        try {
          const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(limit), 0, limit, cursor)
          return {
            text: buffer.toString("utf8", 0, bytesRead),
            cursor: cursor + bytesRead,
            size: (await file.stat()).size,
          }
        } finally {
          await file.close()
        }
      },
      catch: () => failure("server.error", `${path} cannot be read.`),
    }),
  )
