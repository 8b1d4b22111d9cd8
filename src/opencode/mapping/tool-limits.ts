// The rules that keep a session from using some tools. They only ever deny.
import type { ToolLimits } from "../../session/ports/mcp.ts"
import { safe, type Rule } from "./mcp-names.ts"

/** The permission that governs each tool, under opencode 2's, opencode 1's and Claude's names for it. */
const ACTIONS: Readonly<Record<string, readonly string[]>> = {
  shell: ["bash"],
  edit: ["write", "patch", "apply_patch", "multiedit"],
  subagent: ["task", "agent"],
  read: [],
  glob: [],
  grep: [],
  webfetch: [],
  websearch: [],
  skill: [],
  question: ["askuserquestion"],
  todowrite: [],
  lsp: [],
}
const ON_1: Readonly<Record<string, string>> = { shell: "bash", subagent: "task" }

const actionOf = (tool: string): string | undefined =>
  Object.keys(ACTIONS).find((action) => [action, ...(ACTIONS[action] ?? [])].includes(tool.toLowerCase()))

/** `servers` are the session's MCP servers: each one's name for the user, and for opencode. */
export function limitingRules({ deny, only }: ToolLimits, servers: ReadonlyMap<string, string>, major: 1 | 2): Rule[] {
  const mcpName = (tool: string): string => tool.replace(/^mcp__/, "").replace("__", "_")
  const denied = deny.flatMap((tool) => {
    const [action, name] = [actionOf(tool), mcpName(tool)]
    if (action) return [action]
    const tagged = [...servers].filter(([own]) => name.startsWith(`${safe(own)}_`))
    return [name, ...tagged.map(([own, served]) => served + name.slice(safe(own).length))]
  })
  if (only) {
    // A rule cannot deny all of a server's tools but one, so only a server that is named whole is kept.
    const kept = only.map((tool) => actionOf(tool) ?? mcpName(tool).replace(/_\*$/, ""))
    denied.push(...Object.keys(ACTIONS).filter((action) => !kept.includes(action)))
    // Those by which opencode 2 manages sessions and worktrees.
    if (major === 2 && !kept.some((name) => name.startsWith("opencode"))) denied.push("opencode_*")
    const closed = [...servers].filter(([own]) => !kept.includes(safe(own)))
    denied.push(...closed.map(([, served]) => `${served}_*`), ...(closed.length === servers.size ? ["execute"] : []))
  }
  return [...new Set(denied)].map((action) => ({
    action: (major === 1 && ON_1[action]) || action,
    resource: "*",
    effect: "deny",
  }))
}
