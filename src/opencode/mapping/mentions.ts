// Files as editors name them: `file:` and `zed:` URIs, Windows paths, encoded or not, with a line range or not.
import { isAbsolute } from "../../session/model/paths.ts"

export interface Place {
  readonly path: string
  readonly start?: number
  readonly end?: number
}

const RANGE = /#L(\d+)(?:[:-]L?(\d+))?$/
const EDITOR_QUERY = /\?(?:symbol|column)=[^?]*$/

export function placeOf(uri: string): Place | undefined {
  const [, start, end = start] = RANGE.exec(uri) ?? []
  const path = pathOf(uri.replace(RANGE, ""))?.replace(/^\/(?=[a-z]:[\\/])/i, "")
  if (!path || !isAbsolute(path)) return undefined
  return start ? { path, start: Number(start), end: Number(end) } : { path }
}

function pathOf(uri: string): string | undefined {
  if (/^zed:/i.test(uri)) return new URLSearchParams(uri.slice(uri.indexOf("?") + 1)).get("path") ?? undefined
  // By hand, since some editors do not encode, and a URL parser would cut their paths at a # or a ?.
  const [, host, path] = /^file:(?:\/\/(?![a-z]:)([^/\\]*)|\/\/)?(.*)$/is.exec(uri.replace(EDITOR_QUERY, "")) ?? []
  if (path === undefined) return uri
  return host && host !== "localhost" ? `\\\\${host}${decoded(path).replaceAll("/", "\\")}` : decoded(path)
}

function decoded(path: string): string {
  try {
    return decodeURIComponent(path)
  } catch {
    return path
  }
}

/** The form in which opencode takes an attachment. `pathToFileURL` would assume our system and not the server's. */
export function fileUrl({ path, start, end }: Place): string {
  const segments = (path.startsWith("/") ? path : path.replaceAll("\\", "/")).split("/")
  const encoded = segments
    .map((name, index) => (index === 0 ? name : encodeURIComponent(name.toWellFormed())))
    .join("/")
  const root = path.startsWith("\\\\") ? "file:" : path.startsWith("/") ? "file://" : "file:///"
  return root + encoded + (start ? `?start=${start}&end=${end}` : "")
}
