// opencode shares MCP servers among all sessions of a folder. Each session's servers therefore carry a tag, and each
// session denies every tag but its own. Allowing its own would be shorter, but an allow beats the user's own rules.
import { digest } from "./ids.ts"

export interface Rule {
  readonly action: string
  readonly resource: string
  readonly effect: "allow" | "ask" | "deny"
}

/** How the tag is written. */
export interface Tagging {
  readonly mark: string
  readonly base: number
  readonly length: number
  /** The name is shortened by as much as the tag adds. */
  readonly shortens?: boolean
}

export const LONG_TAGS: Tagging = { mark: "_acp", base: 4, length: 10 }
/** On 1.x the server's name is part of each tool's, and providers refuse one of more than 64 characters. */
export const SHORT_TAGS: Tagging = { mark: "X", base: 16, length: 5, shortens: true }

const TAGGED = /_acp[0-3]{10}|X[\da-f]{5}(?=_|$)/
const SHORTEST_NAME = 4

/** The editor's name for each tagged one. */
const originals = new Map<string, string>()

const tagOf = (session: string, { base, length }: Tagging): string =>
  parseInt(digest(session).slice(0, 5), 16).toString(base).padStart(length, "0")

export const safe = (name: string): string => name.replace(/[^\w-]/g, "_")

export function serverName(session: string, name: string, tagging: Tagging): string {
  const tag = tagging.mark + tagOf(session, tagging)
  for (let kept = tagging.shortens ? Math.max(SHORTEST_NAME, name.length - tag.length) : name.length; ; kept++) {
    const tagged = safe(name).slice(0, kept) + tag
    if (kept < name.length && (originals.get(tagged) ?? name) !== name) continue
    originals.set(tagged, name)
    return tagged
  }
}

/** A server's name as this session knows it, or undefined for another session's. */
export function ownServer(
  session: string,
  server: string,
  tagging: Tagging,
): { name: string; fromEditor: boolean } | undefined {
  if (!TAGGED.test(server)) return { name: server, fromEditor: false }
  const name = originals.get(server)
  return name !== undefined && server.endsWith(tagOf(session, tagging)) ? { name, fromEditor: true } : undefined
}

/** The server's and the tool's own names, from a tool of a tagged server. */
export function untagged(tool: string): { server: string; tool: string } | undefined {
  const tag = TAGGED.exec(tool)
  if (!tag) return undefined
  const end = tag.index + tag[0].length
  return { server: originals.get(tool.slice(0, end)) ?? tool.slice(0, tag.index), tool: tool.slice(end + 1) }
}

export function withoutTags(name: string): string {
  const { server, tool } = untagged(name) ?? { server: name }
  return tool ? `${server}_${tool}` : server
}

export const isIsolating = ({ action }: Rule): boolean => /_acp[0-3]/.test(action)

/** Every other tag differs from ours at some first digit, so a pattern for each other digit there covers them all. */
export function isolatingRules(session: string, tagging: Tagging): Rule[] {
  const tag = tagOf(session, tagging)
  const digits = Array.from({ length: tagging.base }, (_, digit) => digit.toString(tagging.base))
  return [...tag].flatMap((own, index) =>
    digits
      .filter((digit) => digit !== own)
      .map((digit): Rule => {
        const pattern = (tag.slice(0, index) + digit).padEnd(tagging.length, "?")
        return { action: `*${tagging.mark}${pattern}_*`, resource: "*", effect: "deny" }
      }),
  )
}

/** The user's ask and deny rules for single tools of these servers, which the tag would keep from matching. */
export function carriedRules(
  session: string,
  names: readonly string[],
  configured: readonly Rule[],
  tagging: Tagging,
): Rule[] {
  const inForce = configured.slice(configured.findLastIndex(({ action }) => action === "*") + 1)
  const carried = names.flatMap((name) =>
    inForce
      .filter(
        ({ action, effect }) =>
          effect !== "allow" && action.startsWith(`${safe(name)}_`) && action !== `${safe(name)}_*`,
      )
      .map((rule) => ({ ...rule, action: serverName(session, name, tagging) + rule.action.slice(safe(name).length) })),
  )
  const denied = (name: string): boolean =>
    inForce.findLast(({ action }) => action === `${safe(name)}_*`)?.effect === "deny"
  const asks = carried.filter(
    ({ effect, action }) =>
      effect === "ask" && !names.some((name) => denied(name) && action.startsWith(serverName(session, name, tagging))),
  )
  return [...asks, ...carried.filter(({ effect }) => effect === "deny")]
}
