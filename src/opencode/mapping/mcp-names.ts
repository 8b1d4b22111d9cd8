// opencode shares MCP servers among all sessions of a folder. Each session's servers therefore carry a tag, and each
// session denies every tag but its own. Allowing its own would be shorter, but an allow beats the user's own rules.
import { digest } from "./ids.ts"

export interface Rule {
  readonly action: string
  readonly resource: string
  readonly effect: "allow" | "ask" | "deny"
}

const DIGITS = ["0", "1", "2", "3"]
const TAG_LENGTH = 10
const TAGGED = /_acp[0-3]{10}/

const tagOf = (session: string): string =>
  parseInt(digest(session).slice(0, TAG_LENGTH / 2), 16)
    .toString(4)
    .padStart(TAG_LENGTH, "0")

const safe = (name: string): string => name.replace(/[^\w-]/g, "_")

export const serverName = (session: string, name: string): string => `${safe(name)}_acp${tagOf(session)}`

/** The server's and the tool's own names, from a tool of a tagged server. */
export function untagged(tool: string): { server: string; tool: string } | undefined {
  const [server = "", rest] = tool.split(TAGGED, 2)
  return rest === undefined ? undefined : { server, tool: rest.slice(1) }
}

export const withoutTags = (text: string): string => text.replace(new RegExp(TAGGED, "g"), "")

export const isIsolating = ({ action }: Rule): boolean => /_acp[0-3]/.test(action)

/** Every other tag differs from ours at some first digit, so three patterns for each digit cover them all. */
export function isolatingRules(session: string): Rule[] {
  const tag = tagOf(session)
  return [...tag].flatMap((own, index) =>
    DIGITS.filter((digit) => digit !== own).map((digit): Rule => {
      const pattern = (tag.slice(0, index) + digit).padEnd(TAG_LENGTH, "?")
      return { action: `*_acp${pattern}_*`, resource: "*", effect: "deny" }
    }),
  )
}

/** The user's ask and deny rules for single tools of these servers, which the tag would keep from matching. */
export function carriedRules(session: string, names: readonly string[], configured: readonly Rule[]): Rule[] {
  const inForce = configured.slice(configured.findLastIndex(({ action }) => action === "*") + 1)
  const carried = names.flatMap((name) =>
    inForce
      .filter(
        ({ action, effect }) =>
          effect !== "allow" && action.startsWith(`${safe(name)}_`) && action !== `${safe(name)}_*`,
      )
      .map((rule) => ({ ...rule, action: serverName(session, name) + rule.action.slice(safe(name).length) })),
  )
  const denied = (name: string): boolean =>
    inForce.findLast(({ action }) => action === `${safe(name)}_*`)?.effect === "deny"
  const asks = carried.filter(
    ({ effect, action }) =>
      effect === "ask" && !names.some((name) => denied(name) && action.startsWith(serverName(session, name))),
  )
  return [...asks, ...carried.filter(({ effect }) => effect === "deny")]
}
