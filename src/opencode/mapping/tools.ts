// A small describer for each of opencode's tools. The majors differ here only in a few names.
import { clipped, type Block, type Call, type Change, type Fields, type Todo } from "../../session/model/content.ts"
import type { CallFacts } from "../../session/model/events.ts"
import { hunksBetween, hunksOf } from "../../session/transcript/hunks.ts"
import { absolute, within } from "../../session/model/paths.ts"
import { untagged, withoutTags } from "./mcp-names.ts"

interface Tool {
  readonly input: Fields
  readonly metadata: Fields
  readonly facts: CallFacts
  readonly cwd: string
  /** The file or folder that it is about, absolute and as a person would write it. */
  readonly path?: string
  readonly shown: string
}

type Description = Pick<Call, "title" | "kind"> & Partial<Call>

const str = (value: unknown): string | undefined => (typeof value === "string" && value ? value : undefined)
const num = (value: unknown): number | undefined => (Number.isInteger(value) ? (value as number) : undefined)
const list = (value: unknown): Fields[] =>
  Array.isArray(value) ? value.filter((item) => item && typeof item === "object") : []
const textOf = (blocks: readonly Block[] = []): string =>
  blocks.map((block) => (block.type === "text" ? block.text : "")).join("\n")
const short = (cwd: string, path: string): string => within(cwd, path) || path

function shell({ input, metadata, facts, cwd }: Tool): Description {
  const line = str(input.command) ?? str(metadata.command) ?? "Run a command"
  const command = { line, cwd: absolute(cwd, str(input.workdir) ?? "."), exit: num(metadata.exit) }
  const base = { title: line, kind: "execute", command, result: [] } as const
  if (facts.end !== "completed" || command.exit === 0 || metadata.status === "running") return base
  if (command.exit !== undefined) return { ...base, status: "failed" }
  const timedOut = metadata.timeout === true || /exceeding timeout/.test(textOf(facts.result).slice(-500))
  return timedOut ? { ...base, status: "failed", error: "The command timed out." } : { ...base, status: "cancelled" }
}

function read({ input, path, shown }: Tool): Description {
  const [line, limit] = [num(input.offset), num(input.limit)]
  const range = limit ? ` (lines ${line || 1}–${(line || 1) + limit - 1})` : line ? ` (from line ${line})` : ""
  return {
    title: `Read ${shown}${range}`,
    kind: "read",
    locations: path ? [{ path, line: line && line > 0 ? line : undefined }] : [],
  }
}

function changeOf(file: Fields, cwd: string): Change {
  const patch = str(file.patch) ?? str(file.diff) ?? ""
  const named = absolute(cwd, str(file.filePath) ?? str(file.file) ?? "")
  // 2.x names a moved file by its new path, and its patch by the old one.
  const indexed = file.file === undefined ? undefined : /^Index: (.*)/.exec(patch)?.[1]
  const [oldPath, path] = [indexed ? absolute(cwd, indexed) : named, absolute(cwd, str(file.movePath) ?? named)]
  const state = str(file.status) ?? str(file.type) ?? ""
  const operation = state.startsWith("add") ? "add" : state.startsWith("delete") ? "delete" : "modify"
  const hunks = hunksOf(patch)
  return operation === "modify" && oldPath !== path
    ? { path, oldPath, operation: "move", hunks }
    : { path, operation, hunks }
}

function changesOf({ metadata, cwd, path }: Tool): Change[] {
  const files = list(metadata.files)
  if (files.length > 0) return files.map((file) => changeOf(file, cwd))
  const filePath = path ?? metadata.filepath
  return str(metadata.diff) ? [changeOf({ filePath, patch: metadata.diff }, cwd)] : []
}

function editing(title: string, changes: readonly Change[], { facts, path }: Tool): Description {
  const firstChanged = ({ hunks }: Change): number | undefined =>
    hunks?.[0] && Math.max(1, hunks[0].newStart + hunks[0].lines.findIndex((line) => line[0] !== " "))
  const locations =
    changes.length > 0
      ? changes.map((change) => ({ path: change.path, line: firstChanged(change) }))
      : path
        ? [{ path }]
        : []
  const only = changes.length === 1 ? changes[0]?.operation : undefined
  const kind = only === "delete" || only === "move" ? only : "edit"
  // A change that was refused or failed must not look as if it had been made.
  const made = facts.end === undefined || facts.end === "completed"
  return { title, kind, locations, changes: made ? changes : [], result: changes.length > 0 ? [] : facts.result }
}

function write(tool: Tool): Description {
  const { input, metadata, facts, path, shown } = tool
  const written = typeof input.content === "string" ? input.content : undefined
  const asked = changesOf(tool)[0]
  const created = metadata.exists === false || textOf(facts.result).startsWith("Created")
  const fromNothing =
    !facts.end && metadata.exists === undefined && asked?.hunks?.every(({ oldLines }) => oldLines === 0)
  const operation = created || asked?.operation === "add" || fromNothing ? "add" : "modify"
  const hunks = created && written !== undefined ? hunksBetween("", written) : asked?.hunks
  const known = path !== undefined && (asked !== undefined || facts.end === "completed")
  return editing(`Write ${shown}`, known ? [{ path, operation, hunks, written }] : asked ? [asked] : [], tool)
}

function patch(tool: Tool): Description {
  const changes = changesOf(tool)
  const headers = [...(str(tool.input.patchText) ?? "").matchAll(/^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm)]
  const names = (changes.length > 0 ? changes.map(({ path }) => path) : headers.map((header) => header[1] ?? "")).map(
    (path) => short(tool.cwd, path),
  )
  return editing(`Patch ${names.length > 3 ? `${names.length} files` : names.join(", ")}`, changes, tool)
}

const search =
  (verb: string) =>
  ({ input, path, shown }: Tool): Description => ({
    title: `${verb} ${str(input.pattern) ?? ""}${path ? ` in ${shown}` : ""}${str(input.include) ? ` (${String(input.include)})` : ""}`,
    kind: "search",
  })

function delegate({ input, facts }: Tool): Description {
  // The tags around a subagent's answer are for the model.
  const answer = textOf(facts.result)
    .replace(/^<\/?(?:subagent|task|task_result)\b[^>]*>$/gm, "")
    .trim()
  const result: Block[] = answer && !facts.background ? [{ type: "text", text: answer }] : []
  return { title: str(input.description) ?? "Subagent", kind: "think", delegates: true, result }
}

function todos({ input }: Tool): Description {
  const oneOf = <T extends string>(value: unknown, known: readonly T[], otherwise: T): T =>
    known.find((name) => name === value) ?? otherwise
  const plan = list(input.todos).map((todo): Todo => ({
    content: str(todo.content) ?? "",
    status: oneOf(todo.status, ["in_progress", "completed", "cancelled"] as const, "pending" as Todo["status"]),
    priority: oneOf(todo.priority, ["high", "low"] as const, "medium" as Todo["priority"]),
  }))
  return { title: "Update the plan", kind: "think", plan, result: [] }
}

/** 2.x calls MCP tools from a script. */
function script({ input, metadata }: Tool): Description {
  const calls = [
    ...(str(input.code) ?? "").matchAll(
      /\btools(?:\.([\w$]+)|\[["']([^"']+)["']\])(?:\.([\w$]+)|\[["']([^"']+)["']\])/g,
    ),
  ]
  const names = new Set(calls.map(([, a, b, c, d]) => `${c ?? d} (${withoutTags(a ?? b ?? "")})`))
  return {
    title: [...names].join(", ") || "Run a script",
    kind: "other",
    ...(metadata.error === true && { status: "failed" }),
  }
}

const edit = (tool: Tool): Description => editing(`Edit ${tool.shown}`, changesOf(tool), tool)

const DESCRIBERS: Readonly<Record<string, (tool: Tool) => Description>> = {
  shell,
  bash: shell,
  read,
  edit,
  write,
  patch,
  apply_patch: patch,
  glob: search("Find"),
  grep: search("Search for"),
  subagent: delegate,
  task: delegate,
  todowrite: todos,
  execute: script,
  webfetch: ({ input }) => ({ title: `Fetch ${str(input.url) ?? ""}`, kind: "fetch" }),
  websearch: ({ input }) => ({ title: `Search the web for ${str(input.query) ?? ""}`, kind: "fetch" }),
  skill: ({ input }) => ({ title: `Use the skill ${str(input.id) ?? str(input.name) ?? ""}`, kind: "read" }),
  question: ({ input }) => ({ title: str(list(input.questions)[0]?.question) ?? "Ask a question", kind: "other" }),
}

export function describe(facts: CallFacts, cwd: string): Call {
  const { id, name = "tool", input = {}, metadata = {}, end, result, error } = facts
  const named = str(input.path) ?? str(input.filePath) ?? str(metadata.filepath)
  const path = named === undefined ? undefined : absolute(cwd, named)
  const mcp = untagged(name)
  const description: Description = Object.hasOwn(DESCRIBERS, name)
    ? (DESCRIBERS[name] as (tool: Tool) => Description)({
        input,
        metadata,
        facts,
        cwd,
        path,
        shown: path ? short(cwd, path) : "a file",
      })
    : { title: mcp ? `${mcp.tool} (${mcp.server})` : name, kind: "other" }
  const title = clipped(description.title.trim(), 2000)
  return {
    id,
    name: withoutTags(name),
    status: end ?? "running",
    input: facts.input,
    result,
    error,
    ...description,
    title,
  }
}
