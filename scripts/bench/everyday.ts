// One round of what an editor does every day.
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { never, type Editor } from "../../test/lab/editor.ts"
import { root } from "../../test/lab/install.ts"
import { gate, type Lab } from "../../test/lab/lab.ts"
import {
  answered,
  cpuMs,
  cpuOf,
  familyMegabytes,
  launch,
  megabytes,
  quantile,
  timed,
  type Agent,
  type Note,
} from "./measure.ts"

const SHORT = ["A short ", "answer in ", "a few chunks."]

function arrives(editor: Editor, text: string) {
  return new Promise<void>((resolve) => {
    const look = (frame) => JSON.stringify(frame).includes(text) && (editor.off("frame", look), resolve())
    editor.on("frame", look)
  })
}

export async function everyday(lab: Lab, agent: Agent, note: Note) {
  const start = performance.now()
  const editor = await launch(lab, agent)
  await editor.initialize()
  note("launch to the initialize answer (ms)", performance.now() - start)
  const session = await editor.newSession()
  const turn = () => answered(editor, session, lab.model.script(SHORT).tag)
  await turn()
  note("cold launch to the first answer (ms)", performance.now() - start)

  const cpu = cpuMs(lab, editor)
  const turns: number[] = []
  for (let n = 0; n < 60; n++) turns.push(await timed(turn))
  note("CPU over 60 short turns (ms)", cpuMs(lab, editor) - cpu)
  note("resident memory after them (MB)", megabytes(lab, editor))
  note("warm turn (ms)", quantile(turns, 0.5))

  for (let n = 0; n < 4; n++) await turn()
  const loads: number[] = []
  for (let n = 0; n < 9; n++) {
    await editor.send("session/close", { sessionId: session })
    loads.push(await timed(() => editor.load(session)))
  }
  note("load of 65 turns (ms)", quantile(loads, 0.5))

  const cancels: number[] = []
  for (let n = 0; n < 15; n++) {
    const shown = arrives(editor, "Stuck")
    const answer = answered(editor, session, lab.model.script(["Stuck", never]).tag, "cancelled")
    await shown
    cancels.push(await timed(() => (editor.cancel(session), answer)))
  }
  note("cancel (ms)", quantile(cancels, 0.5))

  await editor.kill()
}

/** What no adapter in Node that talks to a server can go below. */
export async function floor(lab: Lab, note: Note) {
  const server = await lab.server()
  const relay = [process.execPath, join(root, "scripts/bench/floor.cjs"), server.url]
  const editor = await lab.editor({ lean: true, ...(lab.major === 2 && { command: relay }) })
  const session = await editor.newSession()
  const turn = () => answered(editor, session, lab.model.script(SHORT).tag)
  for (let n = 0; n < 5; n++) await turn()
  const cpu = cpuOf(editor.process.pid!)
  for (let n = 0; n < 60; n++) await turn()
  if (lab.major === 2) {
    note("floor: CPU of a bare relay over 60 turns (ms)", cpuOf(editor.process.pid!) - cpu)
    note("floor: its memory (MB)", familyMegabytes(editor))
  }
  const reads: number[] = []
  for (let n = 0; n < 9; n++)
    reads.push(await timed(() => server.api("GET", `${server.session(session)}/message?limit=200`)))
  note("floor: one request for the 65 turns (ms)", quantile(reads, 0.5))
  await editor.kill()
}

/** The built-in adapter cannot attach, so each of its windows brings a server. */
export async function oneMoreWindow(lab: Lab, agent: Agent, note: Note, shared: boolean) {
  const start = performance.now()
  const attached = shared ? { server: false as const, args: ["--shared"] } : {}
  const editor = agent === "ours" ? await lab.launch({ lean: true, ...attached }) : await launch(lab, agent)
  await editor.initialize()
  await editor.newSession()
  const flag = shared ? "--shared" : "--server"
  note(`one more window, ${flag}: time to a session (ms)`, performance.now() - start)
  note(`one more window, ${flag}: added memory (MB)`, familyMegabytes(editor))
  await editor.kill()
}

/** The built-in adapter never answers here. */
export async function lostOutcome(lab: Lab, note: Note) {
  const [editor, server, half] = [await lab.editor({ lean: true }), await lab.server(), gate()]
  const session = await editor.newSession()
  const shown = arrives(editor, "Half")
  const answer = editor.prompt(session, lab.model.script(["Half", half.wait, " more"]).tag)
  await shown
  const idle = server.api("POST", `/api/experimental/session/${session}/wait`)
  const mend = lab.breakWrites(session)
  half.open()
  await idle
  note("idle to a lost outcome's report (ms)", await timed(() => answer))
  mend()
  await editor.kill()
}

/** The built-in adapter never rests. */
export async function atRest(lab: Lab, agent: Agent, note: Note) {
  const editor = await launch(lab, agent, { ACP_OPENCODE_IDLE_TIMEOUT: "2000" })
  await editor.initialize()
  const session = await editor.newSession()
  const turn = () => answered(editor, session, lab.model.script(SHORT).tag)
  for (let n = 0; n < 10; n++) await turn()
  note("a working window, whole tree (MB)", familyMegabytes(editor))
  // Both runtimes give memory back after some seconds without work.
  await sleep(15_000)
  note("a window at rest, whole tree (MB)", familyMegabytes(editor))
  note("first prompt after a rest (ms)", await timed(turn))
  await editor.kill()
}

/** The same edit with review off and on, in an editor that answers at once. */
export async function review(lab: Lab, note: Note) {
  const capabilities = { fs: { readTextFile: true, writeTextFile: true } }
  const editor = await lab.editor({ server: false, lean: true, name: "zed", capabilities })
  editor.onAsk = ({ path, content }) =>
    content === undefined ? { content: readFileSync(path, "utf8") } : (writeFileSync(path, content), {})
  const cwd = lab.project({ files: { "a.txt": `count 0\n${"a line of the file\n".repeat(1000)}` } })
  const session = await editor.newSession({ cwd })
  const times = { off: [] as number[], on: [] as number[] }
  for (let n = 0; n < 30; n++) {
    const state = n % 2 ? "on" : "off"
    await editor.set(session, "review", state)
    const { tag } = lab.model.script([lab.tools.edit("a.txt", `count ${n}`, `count ${n + 1}`)], "Done.")
    times[state].push(await timed(() => answered(editor, session, tag)))
  }
  note("review: added to a clean edit (ms)", quantile(times.on, 0.5) - quantile(times.off, 0.5))
  await editor.kill()
}
