// A job's prompt, from the command line, stdin and files.
import { readFile, stat } from "node:fs/promises"
import { createReadStream } from "node:fs"
import { basename, extname, resolve } from "node:path"
import type { Readable } from "node:stream"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import { syntaxProblem } from "../../opencode/config/files.ts"
import type { Block } from "../../session/model/content.ts"
import { Failure, invalid } from "../../session/model/failure.ts"
import type { Task } from "../../session/ports/backend.ts"
import type { Prompt } from "../../session/ports/requests.ts"
import { outputFormat } from "../../session/turn/structured-output.ts"

export interface JobFlags {
  readonly json?: boolean
  readonly schema?: string
  readonly file?: readonly string[]
  readonly session?: string
  readonly continue?: boolean
  readonly systemPrompt?: string
  readonly detach?: boolean
}

const MAX_MIB = 20
const MAX_BYTES = MAX_MIB * 1024 * 1024
const VIEWABLE: Readonly<Record<string, string>> = {
  ".png": "image/png",
  ".jpg": "image/jpeg",
  ".jpeg": "image/jpeg",
  ".gif": "image/gif",
  ".webp": "image/webp",
  ".pdf": "application/pdf",
}

const reading = <A>(what: string, read: () => Promise<A>): Task<A> =>
  Effect.tryPromise({
    try: read,
    catch: (cause) => {
      const { code, message } = cause as NodeJS.ErrnoException
      if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") return invalid(`${what} is not UTF-8. Save it as that.`)
      return invalid(
        `${what} ${cause instanceof Failure ? message : code === "ENOENT" ? "does not exist." : `cannot be read (${code ?? message}).`}`,
      )
    },
  })

const tooLarge = (): Failure => invalid(`is larger than ${MAX_MIB} MiB.`)

async function textFrom(stream: Readable): Promise<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true })
  let text = ""
  for await (const chunk of stream)
    if ((text += decoder.decode(chunk, { stream: true })).length > MAX_BYTES) throw tooLarge()
  if (text.includes("\0")) throw invalid("is not UTF-8 text. Save it as that.")
  return (text + decoder.decode()).replace(/\r\n?/g, "\n")
}

/** With its content, since the server may not see the file. */
async function attachment(path: string): Promise<Block> {
  const [uri, stats] = [pathToFileURL(resolve(path)).href, await stat(path)]
  if (stats.isDirectory()) return { type: "link", uri, name: basename(path) }
  if (stats.size > MAX_BYTES) throw tooLarge()
  const mime = VIEWABLE[extname(path).toLowerCase()] ?? "application/octet-stream"
  return { type: "media", uri, mime, base64: await readFile(path, "base64") }
}

const schemaIn = Effect.fnUntraced(function* (path: string): Effect.fn.Return<unknown, Failure> {
  const what = `The schema ${path}`
  const text = yield* reading(what, () => textFrom(createReadStream(path)))
  const schema = yield* Effect.try({
    try: (): unknown => JSON.parse(text),
    catch: (cause) => invalid(`${what} is not JSON (${syntaxProblem(text) ?? (cause as Error).message}).`),
  })
  return yield* Effect.as(outputFormat(schema, what), schema)
})

export const promptOf = Effect.fnUntraced(function* (
  words: string,
  { schema, file = [] }: JobFlags,
): Effect.fn.Return<Prompt, Failure> {
  const outputSchema = schema === undefined ? undefined : yield* schemaIn(schema)
  const files = yield* Effect.forEach(file, (path) => reading(`The file ${path}`, () => attachment(path)))
  const piped = words === "" || words === "-"
  if (piped && process.stdin.isTTY) process.stderr.write("Type the prompt, and end it with Ctrl-D.\n")
  const text = piped ? yield* reading("The prompt on stdin", () => textFrom(process.stdin)) : words
  if (!text.trim()) return yield* invalid("The prompt is empty. Give it as an argument, or on stdin.")
  return { outputSchema, blocks: [{ type: "text", text: text.replace(/^\s*\n/, "").trimEnd() }, ...files] }
})
