// opencode takes a prompt as one text and a list of files. This lays blocks out that way, and back again for replay.
import type { Block } from "../../session/model/content.ts"
import { isUtf8 } from "node:buffer"
import { respell, within, type Spelling } from "../../session/model/paths.ts"
import { METADATA_KEY } from "./ids.ts"
import { fileUrl, placeOf } from "./mentions.ts"

export interface Attachment {
  readonly uri: string
  readonly name: string
  readonly mime: string
}

/** Where each block stands in the text. It is stored with the message. */
type Span = { start: number; end: number; uri?: string; name?: string; media?: number }

export interface Framed {
  readonly text: string
  readonly files: readonly Attachment[]
  readonly metadata?: { [METADATA_KEY]: { spans: Span[] } }
  /** What only its name stands for. */
  readonly unread: readonly string[]
}

const VIEWABLE = /^(image\/|application\/pdf$)/
const dataUrl = (mime: string, base64: string): string => `data:${mime};base64,${base64}`

const isBase64 = (data: string): boolean => data !== "" && !/[^\w+/=\s-]/.test(data)

/** Whatever its type is called: JSON, YAML, SVG and source code come under many. */
function isText({ mime, base64 }: Block & { type: "media" }): boolean {
  if ((/^(image|audio|video)\/|pdf$/i.test(mime) && !/svg/i.test(mime)) || !isBase64(base64)) return false
  const bytes = Buffer.from(base64, "base64")
  return isUtf8(bytes) && !bytes.includes(0)
}

export function frame(blocks: readonly Block[], cwd: string, spellings: readonly Spelling[], framing?: string): Framed {
  const files: Attachment[] = []
  const unread: string[] = []
  const spans: Span[] = []
  let text = ""
  let media = 0
  let last = " "
  const put = (words: string, span: Partial<Span> = {}, separator = " "): void => {
    if (/\S/.test(last) && /^[^\s.,;:!?)]/.test(words) && !/["'(`]/.test(last)) text += separator
    spans.push({ ...span, start: text.length, end: text.length + words.length })
    text += words
    last = words.at(-1) ?? last
  }

  blocks.forEach((block, index) => {
    if (block.type === "text") return put(block.text, {}, blocks[index - 1]?.type === "text" ? "\n" : " ")
    const named = block.uri === undefined ? undefined : placeOf(block.uri)
    const place = named && { ...named, path: respell(named.path, spellings, "server") }
    const range = place?.start ? `#L${place.start}${place.end === place.start ? "" : `-${place.end}`}` : ""
    const name = place ? (within(cwd, place.path) || place.path) + range : block.uri?.replace(/^data:.*/s, "")
    const mention = place ? `@${name}` : (name ?? "")
    if (block.type === "link") {
      if (place) files.push({ uri: fileUrl(place), name: name ?? "", mime: "text/plain" })
      else if (!/^https?:/i.test(block.uri)) unread.push(block.name)
      const labelled = place || block.name === block.uri ? mention : `${block.name} (${block.uri})`
      return put(labelled, { uri: block.uri, name: block.name })
    }
    const source = { uri: block.uri, name }
    // As an attachment, so that a command's template cannot take part of it for a command to run.
    if (block.type === "excerpt" || isText(block)) {
      const base64 = block.type === "excerpt" ? Buffer.from(block.text).toString("base64") : block.base64
      files.push({ uri: dataUrl("text/plain", base64), name: name || "text", mime: "text/plain" })
      return put(mention, source)
    }
    if (VIEWABLE.test(block.mime) && isBase64(block.base64)) {
      files.push({
        uri: dataUrl(block.mime, block.base64),
        name: name || block.mime.replace("/", "."),
        mime: block.mime,
      })
      return put(mention, { uri: block.uri, media: media++ })
    }
    unread.push(name || `an attachment of type ${block.mime}`)
    put(`${mention}[${block.mime} content, which cannot be passed on]`, source)
  })

  const plain = !framing && blocks.length === 1 && blocks[0]?.type === "text"
  return {
    text: framing ? `${text}\n\n${framing}` : text,
    files,
    unread,
    metadata: plain ? undefined : { [METADATA_KEY]: { spans } },
  }
}

/** `attached` is what opencode stored beside the text, which is all there is to go by for another client's prompt. */
export function unframe(
  text: string,
  attached: readonly Block[],
  metadata: Record<string, unknown> | undefined,
): Block[] {
  const spans = (metadata as Framed["metadata"])?.[METADATA_KEY]?.spans
  if (!spans) return [...(text ? [{ type: "text", text } as const] : []), ...attached]
  const media = attached.filter((block) => block.type === "media")
  return spans.flatMap(({ start, end, uri, name = "", media: index }): Block[] => {
    if (index !== undefined) return media[index] ? [{ ...media[index], uri }] : []
    return [uri ? { type: "link", uri, name } : { type: "text", text: text.slice(start, end) }]
  })
}

/** A stored attachment or a file in a tool's result. */
export function blockOf(uri: string, mime: string, name = "attachment"): Block {
  if (!uri.startsWith("data:")) return { type: "link", uri, name }
  if (!VIEWABLE.test(mime)) return { type: "text", text: `[${name}]` }
  return { type: "media", mime, base64: uri.slice(uri.indexOf(",") + 1) }
}
