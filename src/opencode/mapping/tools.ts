// A small describer for each of opencode's tools. The majors differ here only in a few names.
import {
  clipped,
  textOf,
  type Block,
  type Call,
  type Change,
  type Fields,
  type Todo,
} from "../../session/model/content.ts"
import type { CallFacts } from "../../session/model/events.ts"
import { hunksBetween, hunksOf } from "../../session/transcript/hunks.ts"
import { absolute, respell, within, type Places } from "../../session/model/paths.ts"
import { withoutAdvice } from "../../session/model/rejects.ts"
import { untagged, withoutTags } from "./mcp-names.ts"

interface Tool {
  readonly input: Fields
  readonly metadata: Fields
  readonly facts: CallFacts
  readonly places: Places
  /** The file or folder that it is about, absolute and as a person would write it. */
  readonly path?: string
  readonly shown: string
}

type Description = Pick<Call, "title" | "kind"> & Partial<Call>

const str = (value: unknown): string | undefined => (typeof value === "string" && value ? value : undefined)
const num = (value: unknown): number | undefined => (Number.isInteger(value) ? (value as number) : undefined)
const list = (value: unknown): Fields[] =>
  Array.isArray(value) ? value.filter((item) => item && typeof item === "object") : []
/** As the editor names it. */
const placed = ({ cwd, spellings }: Places, path: string): string => respell(absolute(cwd, path), spellings, "editor")
const short = ({ root }: Places, path: string): string => within(root, path) || path

function shell({ input, metadata, facts, places }: Tool): Description {
  const line = str(input.command) ?? str(metadata.command) ?? "Run a command"
  const command = { line, cwd: placed(places, str(input.workdir) ?? "."), exit: num(metadata.exit), shell: facts.shell }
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

function changeOf(file: Fields, places: Places): Change {
  const patch = str(file.patch) ?? str(file.diff) ?? ""
  const named = str(file.filePath) ?? str(file.file) ?? ""
  // 2.x names a moved file by its new path, and its patch by the old one.
  const indexed = file.file === undefined ? undefined : /^Index: (.*)/.exec(patch)?.[1]
  const [oldPath, path] = [placed(places, indexed ?? named), placed(places, str(file.movePath) ?? named)]
  const state = str(file.status) ?? str(file.type) ?? ""
  const operation = state.startsWith("add") ? "add" : state.startsWith("delete") ? "delete" : "modify"
  const hunks = hunksOf(patch)
  return operation === "modify" && oldPath !== path
    ? { path, oldPath, operation: "move", hunks }
    : { path, operation, hunks }
}

function changesOf({ metadata, input, places }: Tool): Change[] {
  const files = list(metadata.files)
  if (files.length > 0) return files.map((file) => changeOf(file, places))
  const filePath = input.path ?? input.filePath ?? metadata.filepath
  return str(metadata.diff) ? [changeOf({ filePath, patch: metadata.diff }, places)] : []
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
  // A rejected change keeps its diff, beside the words that say so. One that failed must not look as if it had been made.
  const made = facts.end === undefined || facts.end === "completed" || facts.rejected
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
  // Our plugin notes what a write replaced. Of a rejected one, only the new text is stored.
  const before = created || (facts.rejected && !asked) ? "" : metadata.replaced
  const hunks = typeof before === "string" && written !== undefined ? hunksBetween(before, written) : asked?.hunks
  const known = path !== undefined && (asked !== undefined || hunks !== undefined || facts.end === "completed")
  return editing(`Write ${shown}`, known ? [{ path, operation, hunks, written }] : asked ? [asked] : [], tool)
}

function patch(tool: Tool): Description {
  const changes = changesOf(tool)
  const headers = [...(str(tool.input.patchText) ?? "").matchAll(/^\*\*\* (?:Add|Update|Delete) File: (.+)$/gm)]
  const names = (
    changes.length > 0 ? changes.map(({ path }) => path) : headers.map((header) => placed(tool.places, header[1] ?? ""))
  ).map((path) => short(tool.places, path))
  return editing(`Patch ${names.length > 3 ? `${names.length} files` : names.join(", ") || "files"}`, changes, tool)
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
  const task = str(input.description) ?? ""
  return { title: task ? `Subagent · ${task}` : "Subagent", kind: "think", task, result }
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

function edit(tool: Tool): Description {
  const { input, facts, path, shown } = tool
  const changes = changesOf(tool)
  // A rejected edit's patch is not stored.
  if (changes.length === 0 && facts.rejected && path) {
    const hunks = hunksBetween(`${str(input.oldString) ?? ""}\n`, `${str(input.newString) ?? ""}\n`)
    return { ...editing(`Edit ${shown}`, [{ path, operation: "modify", hunks }], tool), locations: [{ path }] }
  }
  return editing(`Edit ${shown}`, changes, tool)
}

/** 1.x runs this in place of a call that it cannot make sense of. */
const malformed = ({ input, facts }: Tool): Description => ({
  title: `Malformed call of ${withoutTags(str(input.tool) ?? "a tool")}`,
  kind: "other",
  ...(facts.end && { status: "failed", result: [], error: str(input.error) }),
})

function question({ input, metadata, facts }: Tool): Description {
  const asked = list(input.questions).map((each) => str(each.question) ?? "")
  const given: unknown[] = Array.isArray(metadata.answers) ? metadata.answers : []
  const lines = asked.map((text, index) => `${text}\n→ ${[given[index] ?? []].flat().join(", ") || "no answer"}`)
  const result: readonly Block[] | undefined =
    given.length > 0 ? [{ type: "text", text: lines.join("\n\n") }] : facts.result
  return { title: asked[0] || "Ask a question", kind: "other", result }
}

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
  question,
  invalid: malformed,
}

export function describe(facts: CallFacts, places: Places): Call {
  const { id, name = "tool", input = {}, metadata = {}, end, result, error } = facts
  const named = str(input.path) ?? str(input.filePath) ?? str(metadata.filepath)
  const path = named === undefined ? undefined : placed(places, named)
  const mcp = untagged(name)
  const description: Description = Object.hasOwn(DESCRIBERS, name)
    ? (DESCRIBERS[name] as (tool: Tool) => Description)({
        input,
        metadata,
        facts,
        places,
        path,
        shown: path ? short(places, path) : "a file",
      })
    : { title: mcp ? `${mcp.tool} (${mcp.server})` : name, kind: "other" }
  const title = clipped(description.title.trim(), 2000)
  return {
    id,
    name: withoutTags(name),
    status: end ?? (facts.input ? "running" : "pending"),
    background: end && facts.background,
    endedAt: facts.endedAt,
    input: facts.input,
    result,
    error: error && withoutAdvice(error),
    ...description,
    title,
  }
}
