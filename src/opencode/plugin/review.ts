// Lets acp-opencode see to a call's files. opencode 2's tools use the default export of `fs/promises`, whose functions
// can be replaced. That is not documented, so a write that goes past them is reported.
import { randomUUID } from "node:crypto"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import fs from "node:fs/promises"
import { tmpdir } from "node:os"
import { basename, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { real } from "../../session/model/paths.ts"
import type { FileAnswer, FileRequest } from "../../session/ports/review.ts"
import { callId } from "../mapping/ids.ts"
import type { Context, Result, Tool, ToolCall } from "./context.ts"
import { PLUGIN_ID } from "./protocol.ts"
import type { Target } from "./targets.ts"

type Emit = (request: FileRequest) => Promise<void>

interface Marked {
  /** A file with the unsaved text, which is read in place of the real one. */
  view?: string
  viewed?: boolean
  /** True if opencode has nothing left to write. */
  write?(text: string): Promise<boolean>
}

/** The feed has no replay, so a request is repeated until it is answered. */
const REPEAT_MS = 1000
const COMMAND_WAIT_MS = 2000
const COMMANDS_KEPT = 200

/** opencode loads the plugin anew for each folder. */
const shared = ((globalThis as Record<symbol, unknown>)[Symbol.for(PLUGIN_ID)] ??= {
  on: false,
  marked: new Map(),
  answers: new Map(),
  locks: new Map(),
  writes: new Set(),
  commands: [],
}) as {
  on: boolean
  readonly marked: Map<string, Marked>
  readonly answers: Map<string, (answer: FileAnswer) => void>
  readonly locks: Map<string, Promise<unknown>>
  readonly writes: Set<Promise<unknown>>
  readonly commands: { from: number; to?: number }[]
}

export async function serveReview({ rpc }: Context): Promise<Emit> {
  const method = { input: { type: "object" }, output: { type: "object" } }
  const { events } = await rpc.register(
    { id: PLUGIN_ID, methods: { enable: method, answer: method }, events: { file: { schema: { type: "object" } } } },
    {
      enable: async () => (replaceFunctions(), {}),
      answer: async ({ id, ...answer }: FileAnswer & { id: string }) => (shared.answers.get(id)?.(answer), {}),
    },
  )
  return (request) => events.emit("file", JSON.parse(JSON.stringify(request)))
}

function replaceFunctions(): void {
  if (shared.on) return
  shared.on = true
  const markOf = (path: unknown): Marked | undefined =>
    shared.marked.size > 0 && typeof path === "string" ? shared.marked.get(real(path)) : undefined
  for (const name of ["stat", "open", "readFile"] as const) {
    const original = fs[name] as (...args: unknown[]) => unknown
    const replaced = (path: unknown, ...rest: unknown[]): unknown => {
      const mark = markOf(path)
      if (mark?.view && name !== "stat") mark.viewed = true
      return original(mark?.view ?? path, ...rest)
    }
    Object.assign(fs, { [name]: replaced })
  }
  const { writeFile } = fs
  fs.writeFile = async (path, data, options) =>
    (await markOf(path)?.write?.(Buffer.from(data as string).toString())) ? undefined : writeFile(path, data, options)
}

/** A command and an edit of the same step would otherwise race for one file. */
export const trackCommand =
  (execute: Tool["execute"]): Tool["execute"] =>
  async (input, call) => {
    await Promise.allSettled(shared.writes)
    const command: (typeof shared.commands)[number] = { from: Date.now() }
    if (shared.commands.push(command) > COMMANDS_KEPT) shared.commands.shift()
    return execute(input, call).finally(() => (command.to = Date.now()))
  }

async function commandsEnded(): Promise<void> {
  const end = Date.now() + COMMAND_WAIT_MS
  while (shared.commands.some(({ to }) => to === undefined) && Date.now() < end) await sleep(10)
}

/** Runs a call alone on its files, with the view that acp-opencode gives, and hands over its first write to each. */
export function inReview(
  emit: Emit,
  given: readonly Target[],
  call: ToolCall,
  execute: () => Promise<Result>,
): Promise<Result> {
  if (!shared.on) return execute()
  const targets = new Map(given.map(({ path, use }) => [real(path), use]))
  const paths = [...targets.keys()]
  const done = Promise.allSettled(paths.map((path) => shared.locks.get(path))).then(() =>
    run(emit, targets, call, execute),
  )
  for (const path of paths) shared.locks.set(path, done)
  return done.finally(() => paths.forEach((path) => shared.locks.get(path) === done && shared.locks.delete(path)))
}

async function run(
  emit: Emit,
  targets: ReadonlyMap<string, Target["use"]>,
  { sessionID: session, messageID, id, signal }: ToolCall,
  execute: () => Promise<Result>,
): Promise<Result> {
  const notes: string[] = []
  let refusal: string | undefined
  let folder: string | undefined

  async function ask(about: Omit<FileRequest, "id" | "session" | "call" | "commands">): Promise<FileAnswer> {
    const request = { ...about, id: randomUUID(), session, call: callId(messageID, id), commands: shared.commands }
    const answered = new Promise<FileAnswer>((resolve) => shared.answers.set(request.id, resolve))
    try {
      for (;;) {
        signal?.throwIfAborted()
        await emit(request)
        const answer = await Promise.race([answered, sleep(REPEAT_MS, undefined, { signal })])
        if (answer?.refusal) throw new Error((refusal = answer.refusal))
        if (answer?.note) notes.push(answer.note)
        if (answer) return answer
      }
    } finally {
      shared.answers.delete(request.id)
    }
  }

  try {
    for (const [path, use] of targets) {
      const { reviewed, text } = use === "move" ? ({} as FileAnswer) : await ask({ step: use, path })
      if (!reviewed) continue
      const mark: Marked = {}
      if (text !== undefined) {
        folder ??= mkdtempSync(join(tmpdir(), `${PLUGIN_ID}-`))
        writeFileSync((mark.view = join(folder, `${shared.marked.size}-${basename(path)}`)), text)
      }
      if (use !== "read")
        mark.write = async (written) => {
          shared.marked.delete(path)
          await commandsEnded()
          const saving = ask({ step: "save", path, text: written, viewed: mark.viewed })
          shared.writes.add(saving)
          return (await saving.finally(() => shared.writes.delete(saving))).reviewed === true
        }
      shared.marked.set(path, mark)
    }
    const result = await execute()
    const missed = [...targets.keys()].find((path) => shared.marked.get(path)?.write)
    if (missed !== undefined) await ask({ step: "missed", path: missed })
    const { content = [] } = result
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content
    return notes.length > 0 ? { ...result, content: [...parts, { type: "text", text: notes.join("\n") }] } : result
  } catch (error) {
    throw refusal === undefined ? error : new Error(refusal)
  } finally {
    for (const path of targets.keys()) shared.marked.delete(path)
    if (folder) rmSync(folder, { recursive: true, force: true })
  }
}
