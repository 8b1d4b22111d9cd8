// The model server's tools: asks, reviewed edits, subagents and background shells.
import { fileURLToPath } from "node:url"
import type { Call } from "./records.ts"
import type { FileRequest, Input, Server, Session, Work } from "./server.ts"

export type Tool =
  "plain" | "asks" | "edits" | "subagent" | "background subagent" | "nested background" | "background shell"

/** It is only ever read. */
export const FILE = fileURLToPath(new URL("../../LICENSE", import.meta.url))

/** As our plugin does, which repeats a request until it has the answer. */
function* edit(server: Server, session: Session, work: Work, call: string): Generator<"wait"> {
  for (const step of ["edit", "save"]) {
    const id = `file${++server.ids}`
    const open: FileRequest = { session, work, writes: 0 }
    server.files.set(id, open)
    while (!open.answer && !session.interrupted) {
      server.plugin?.({ id, session: session.id, call, step, path: FILE, text: id, commands: [] })
      const callOff = server.time.after(1000, () => session.resume?.())
      yield "wait"
      callOff()
    }
    if (!open.answer?.reviewed) return
  }
}

export function callsFor(tool: Tool): Call[] {
  const name =
    tool === "plain" || tool === "asks" || tool === "edits"
      ? "glob"
      : tool === "background shell"
        ? "shell"
        : "subagent"
  return (tool === "asks" ? ["a", "b"] : ["c"]).map((id) => ({
    id,
    name,
    input: { description: "task", command: "serve" },
  }))
}

export function* use(
  server: Server,
  session: Session,
  tool: Tool,
  calls: Call[],
  work: Work,
  message: string,
): Generator<"wait" | void> {
  const { record } = session
  const [call] = calls
  if (tool === "asks") {
    const asks = calls.map((each) => {
      const id = `ask${++server.ids}`
      const ask = { session, request: record.ask(id, each), reply: undefined as string | undefined }
      server.asks.set(id, ask)
      server.hasAsked = true
      return ask
    })
    while (!session.interrupted && asks.some(({ reply }) => !reply)) yield "wait"
    return calls.forEach((each, n) =>
      record.endTool(
        each,
        { once: undefined, reject: "permission.rejected", none: "aborted" }[asks[n].reply ?? "none"],
      ),
    )
  }
  yield
  if (session.interrupted || session.toolsDenied)
    return record.endTool(call, session.interrupted ? "aborted" : "denied")
  work.starts.push(server.time.now)
  const report = (kind: Input["kind"], source: string, metadata: object) =>
    server.time.after(1 + server.stallMs + (server.delay() % 40), () =>
      server.admit(session, { id: `report${++server.ids}`, kind, work, source, tools: [] }, metadata),
    )
  if (tool === "edits" && server.major === 2 && server.plugin)
    yield* edit(server, session, work, `${message}:${call.id}`)
  if (tool === "plain" || tool === "edits" || (server.major === 1 && tool === "background shell"))
    return record.endTool(call)
  if (tool === "background shell") {
    const shell = `sh${++server.ids}`
    const end = (state: string) =>
      server.shells.delete(shell) && report("shell's report", shell, { source: "shell", shellID: shell, state })
    server.shells.set(shell, { work, end })
    server.time.after(server.delay() * 40, () => end("completed"))
    return record.endTool(call, undefined, { shell, background: true })
  }

  const child = server.create(`child${++server.ids}`, session)
  record.born(child.id, call)
  const tools: Tool[] = tool === "nested background" ? ["background subagent"] : session.parent ? ["plain"] : ["asks"]
  server.admit(child, { id: `task${++server.ids}`, kind: "task", work, tools })
  if (tool !== "subagent" && server.major === 2) {
    const state = () => (child.outcome === "succeeds" ? "completed" : "cancelled")
    child.onIdle.push(() =>
      report("subagent's report", child.id, { source: "subagent", childID: child.id, state: state() }),
    )
    return record.endTool(call, undefined, { child: child.id, background: true })
  }
  child.onIdle.push(() => session.resume?.())
  while (child.busy) {
    if (session.interrupted) server.interrupt(child)
    yield "wait"
  }
  record.endTool(call, child.outcome === "succeeds" ? undefined : "aborted", { child: child.id })
}
