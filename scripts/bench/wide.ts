// Large inputs at their usual size. Running them at other sizes too shows what grows faster than the job.
import { randomBytes } from "node:crypto"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { crc32, deflateSync } from "node:zlib"
import { never, type Editor } from "../../test/lab/editor.ts"
import { write, type HomeOptions } from "../../test/lab/home.ts"
import type { Lab } from "../../test/lab/lab.ts"
import { runOnce } from "./jobs.ts"
import { answered, quantile, timed, type Agent } from "./measure.ts"

export interface WideCase {
  name: string
  size: number
  home?(size: number): HomeOptions
  /** Fills the database, through a server of the lab's. */
  seed?(lab: Lab, size: number): Promise<string | void>
  /** Only we can attach to a server that others use. */
  attached?: boolean
  oursOnly?: boolean
  /** The work is done by other processes than the agent. */
  timeOnly?: boolean
  /** What is not timed. */
  prepare?(lab: Lab, editor: Editor, session: string): Promise<unknown>
  /** May return more figures. */
  run(
    lab: Lab,
    editor: Editor,
    session: string,
    size: number,
    seeded: string | undefined,
    agent: Agent,
  ): Promise<Record<string, number> | void>
}

const times = <T>(count: number, make: (n: number) => T) => Array.from({ length: count }, (_, n) => make(n))

function noisyPng(bytes: number) {
  const side = Math.round(Math.sqrt(bytes / 3))
  const chunk = (type: string, data: Buffer) => {
    const [body, framed] = [Buffer.concat([Buffer.from(type), data]), Buffer.alloc(data.length + 12)]
    framed.writeUInt32BE(data.length)
    framed.writeUInt32BE(crc32(body), 4 + body.copy(framed, 4))
    return framed
  }
  const header = Buffer.from([0, 0, side >> 8, side & 255, 0, 0, side >> 8, side & 255, 8, 2, 0, 0, 0])
  const rows = Buffer.concat(times(side, () => randomBytes(side * 3 + 1).fill(0, 0, 1)))
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(rows, { level: 0 })),
    chunk("IEND", Buffer.alloc(0)),
  ])
}

async function create(lab: Lab, title: string): Promise<string> {
  const server = await lab.server()
  const made =
    lab.major === 2
      ? server.api("POST", "/api/session", { title, location: { directory: lab.cwd } })
      : server.api("POST", `/session${server.at(lab.cwd)}`, { title })
  return (await made).id
}

async function longSession(lab: Lab, size: number) {
  const [server, id] = [await lab.server(), await create(lab, "Long")]
  for (const text of times(size, (n) => `Message ${n}. ${"Some words. ".repeat(20)}`))
    await (lab.major === 2
      ? server.api("POST", `/api/session/${id}/prompt`, { text, resume: false })
      : server.api("POST", `/session/${id}/message`, { parts: [{ type: "text", text }], noReply: true }))
  if (lab.major === 1) return id
  await server.prompt(id, "Deliver them")
  await server.api("POST", `/api/experimental/session/${id}/wait`)
  return id
}

const paced = (count: number, piece: () => string) => times(count, () => [() => sleep(50), { make: piece }]).flat()

export const WIDE: WideCase[] = [
  {
    name: "sessions streaming at once",
    size: 50,
    async run(lab, editor, _, size) {
      const delays: number[] = []
      editor.on("frame", ({ params }) => {
        for (const [, sent] of params?.update?.content?.text?.matchAll(/@([\d.]+);/g) ?? [])
          delays.push(performance.now() - sent)
      })
      const sessions = await Promise.all(times(size, () => editor.newSession()))
      await Promise.all(
        sessions.map((session) =>
          answered(editor, session, lab.model.script(paced(60, () => `@${performance.now()};`)).tag),
        ),
      )
      return { "model to editor, p50 (ms)": quantile(delays, 0.5), "model to editor, p99 (ms)": quantile(delays, 0.99) }
    },
  },
  {
    name: "chunks in one answer",
    size: 100_000,
    run: (lab, editor, session, size) =>
      answered(editor, session, lab.model.script(times(size, (n) => `word${n} `)).tag),
  },
  {
    name: "MB printed by a command",
    size: 100,
    async run(lab, editor, session, size) {
      let shown = 0
      editor.on("frame", ({ params }) => (shown += params?.update?._meta?.terminal_output?.data.length ?? 0))
      await answered(
        editor,
        session,
        lab.model.script([lab.tools.shell(`yes "a line of a long build log" | head -c ${size}000000`)], "Done").tag,
      )
      return { "streamed to the editor (MB)": shown / 1e6 }
    },
  },
  {
    name: "MB in an image",
    size: 10,
    run: (lab, editor, session, size) =>
      answered(editor, session, [
        { type: "text", text: "Look" },
        { type: "image", mimeType: "image/png", data: noisyPng(size * 1e6).toString("base64") },
      ]),
  },
  {
    name: "KB in an edited file",
    size: 5000,
    async run(lab, editor, session, size) {
      write(
        join(lab.cwd, "big.txt"),
        times(size * 40, (n) => `line ${String(n).padStart(9, "0")} of a file\n`).join(""),
      )
      const { read, edit } = lab.tools
      await answered(
        editor,
        session,
        lab.model.script([read("big.txt", { limit: 1 })], [edit("big.txt", "line 000001000", "changed")], "Done").tag,
      )
    },
  },
  {
    name: "messages loaded",
    size: 2000,
    seed: longSession,
    run: async (_, editor, _session, _size, seeded) => void (await editor.load(seeded!)),
  },
  {
    name: "sessions listed",
    size: 5000,
    async seed(lab, size) {
      for (let n = 0; n < size; n++) await create(lab, `Session ${n}`)
    },
    async run(lab, editor) {
      let [listed, cursor] = [0, undefined]
      do {
        const page = await editor.request("session/list", { cwd: lab.cwd, cursor })
        listed += page.sessions.length
        cursor = page.nextCursor
      } while (cursor)
      return { "sessions returned": listed }
    },
  },
  {
    name: "models in the catalog",
    size: 2000,
    home: (size) => ({ models: ["one", ...times(size - 1, (n) => `model-${n}`)] }),
    async run(lab, editor) {
      const session = await editor.newSession({ cwd: lab.project() })
      await editor.set(session, "model", "lab/model-7")
      await answered(editor, session, "Hello")
    },
  },
  {
    name: "other clients' sessions streaming",
    size: 50,
    attached: true,
    async run(lab, editor, session, size) {
      const server = await lab.server()
      const streaming = () => lab.model.script(paced(60, () => "words ")).tag
      for (let n = 0; n < size; n++) await server.prompt(await create(lab, "Theirs"), streaming())
      await answered(editor, session, streaming())
    },
  },
  {
    name: "messages in a running session that is reopened",
    size: 2000,
    attached: true,
    async seed(lab, size) {
      const id = await longSession(lab, size)
      const reached = new Promise((resolve) =>
        lab.server().then((server) => server.prompt(id, lab.model.script([resolve as () => void, never]).tag)),
      )
      return reached.then(() => id)
    },
    run: async (_, editor, _session, _size, seeded) => void (await editor.load(seeded!)),
  },
  {
    name: "files in the repository, for /diff and /undo",
    size: 5000,
    oursOnly: true,
    home: (size) => ({ files: Object.fromEntries(times(size, (n) => [`${n % 500}/${n}.txt`, `File ${n}\n`])) }),
    prepare: (lab, editor, session) =>
      answered(
        editor,
        session,
        lab.model.script(
          times(20, (n) => lab.tools.edit(`${n}/${n}.txt`, "File", "Changed")),
          "Done",
        ).tag,
      ),
    run: async (_, editor, session) => ({
      "/diff (ms)": await timed(() => answered(editor, session, "/diff")),
      "/undo (ms)": await timed(() => answered(editor, session, "/undo")),
    }),
  },
  {
    name: "attached runs at once",
    size: 3,
    timeOnly: true,
    seed: (lab) => runOnce(lab, "ours", true),
    run: async (lab, _editor, _session, size, _seeded, agent) =>
      void (await Promise.all(times(size, () => runOnce(lab, agent, true)))),
  },
]
