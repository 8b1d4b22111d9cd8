import assert from "node:assert/strict"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { choose, never, type Editor } from "./lab/editor.ts"
import { gate } from "./lab/lab.ts"
import { onEachMajor } from "./lab/suite.ts"

const ZED = { name: "zed", capabilities: { fs: { readTextFile: true, writeTextFile: true } }, args: ["--review"] }
const TEXT = "one\ntwo\nthree\n"

onEachMajor("review", {}, (lab) => {
  const onlyOn2 = { skip: lab.major === 1 }
  const { edit, read, write, shell, subagent } = new Proxy({} as typeof lab.tools, {
    get:
      (_, name) =>
      (...args) =>
        lab.tools[name](...args),
  })

  /** A project in an editor whose buffers follow the disk unless they have unsaved text. */
  async function open(editor: Editor, files = {}, options = {}) {
    const cwd = lab.project({ files: { "a.txt": TEXT, ...files }, ...options })
    const session = await editor.newSession({ cwd })
    const zed = {
      unsaved: new Map<string, string>(),
      writes: [] as string[],
      confirms: 0,
      onWrite: (): unknown => undefined,
      onPermission: (): unknown => choose("once"),
      disk: (name = "a.txt") => readFileSync(join(cwd, name), "utf8"),
      path: join(cwd, "a.txt"),
      async play(...steps) {
        const script = lab.model.script(...steps, "Done.")
        const turn = await editor.prompt(session, script.tag)
        return Object.assign(turn, { told: script.requests.map(({ messages }) => JSON.stringify(messages.at(-1))) })
      },
    }
    editor.onAsk = async ({ path, content }, { method }) => {
      if (method === "session/request_permission") return (zed.confirms++, zed.onPermission())
      const raw = readFileSync(path, "utf8")
      if (method === "fs/read_text_file")
        return { content: zed.unsaved.get(path) ?? raw.replace("\ufeff", "").replaceAll("\r", "") }
      zed.writes.push(content)
      await zed.onWrite()
      writeFileSync(path, raw.includes("\r") ? `\ufeff${content.replaceAll("\n", "\r\n")}` : content)
      zed.unsaved.delete(path)
      return {}
    }
    return Object.assign(zed, { cwd, session })
  }

  test("it is offered only where it works, and one notice says why not", async () => {
    const editor = await lab.editor(ZED)
    const { sessionId, configOptions } = await editor.request("session/new", { cwd: lab.cwd, mcpServers: [] })
    const notices = [
      ...(await editor.prompt(sessionId, "Hi")).notices,
      ...(await editor.prompt(sessionId, "Hi")).notices,
    ]
    assert.deepEqual([configOptions.filter(({ id }) => id === "review"), notices.length], [[], 1])
    assert.match(notices[0], /Review is off, as it needs a private server/)
  })

  test(
    "the editor makes each edit once, with unsaved text kept, and the model hears of a Reject",
    onlyOn2,
    async () => {
      const editor = await lab.editor({ ...ZED, server: false })
      const zed = await open(editor, { "dos.txt": "\ufeffone\r\n", ".gitignore": "built\n", "built/b.txt": "one\n" })
      const child = lab.model.script([edit("a.txt", "three", "3")], "Child.")
      const clean = await zed.play(
        [edit("a.txt", "one", "1"), edit("dos.txt", "one", "1"), edit("built/b.txt", "one", "1")],
        [write("new.txt", "new\n")],
        [subagent("Task", child.tag)],
      )
      assert.deepEqual([zed.writes.toSorted(), clean.notices], [["1\n", "1\ntwo\n3\n", "1\ntwo\nthree\n"], []])
      assert.deepEqual(["dos.txt", "built/b.txt", "new.txt"].map(zed.disk), ["\ufeff1\r\n", "1\n", "new\n"])

      zed.unsaved.set(zed.path, "1\ntwo\n3\nunsaved\n")
      const dirty = await zed.play([write("a.txt", "gone\n")], [read("a.txt")], [edit("a.txt", "two", "2")])
      assert.deepEqual(
        [dirty.calls.map(({ status }) => status), zed.confirms],
        [["failed", "completed", "completed"], 0],
      )
      assert.match(dirty.told[1], /unsaved text in the editor that you have not seen/)
      assert.match(dirty.told[2], /4: unsaved/)
      assert.equal(zed.disk(), "1\n2\n3\nunsaved\n")

      writeFileSync(zed.path, "1\ntwo\n3\nunsaved\n")
      assert.match((await zed.play()).told[0], /has rejected your edits to .*a\.txt/)
      assert.doesNotMatch((await zed.play()).told[0], /rejected/)

      await editor.set(zed.session, "review", "off")
      await zed.play([edit("a.txt", "two", "II")])
      assert.deepEqual([zed.writes.length, zed.disk()], [4, "1\nII\n3\nunsaved\n"])
    },
  )

  test(
    "a save during the ask is merged, unknown unsaved text is asked about, and a conflict refused",
    onlyOn2,
    async () => {
      const editor = await lab.editor({ ...ZED, server: false })
      const asking = await open(editor, {}, { permissions: { edit: "ask" } })
      asking.onPermission = () => (writeFileSync(asking.path, `${TEXT}saved\n`), choose("once"))
      const merged = await asking.play([edit("a.txt", "one", "1")])
      assert.deepEqual(
        [asking.disk(), /now differs from what you wrote/.test(merged.told[1])],
        ["1\ntwo\nthree\nsaved\n", true],
      )

      const zed = await open(editor)
      zed.unsaved.set(zed.path, `${TEXT}unsaved\n`)
      zed.onPermission = () => choose("reject")
      assert.match((await zed.play([edit("a.txt", "one", "1")])).told[1], /does not want their unsaved text/)
      assert.match(
        (await zed.play([shell("echo more >> a.txt")], [edit("a.txt", "one", "1")])).told[2],
        /also been changed on disk/,
      )
      assert.deepEqual([zed.confirms, zed.writes, zed.disk()], [1, [], `${TEXT}more\n`])
    },
  )

  test(
    "an editor that fails, is late or is silent causes no second write, and a cancel ends the wait",
    onlyOn2,
    async () => {
      const editor = await lab.editor({ ...ZED, server: false })
      const zed = await open(editor)
      const late = gate()
      zed.onWrite = () => (editor.cancel(zed.session), late.wait())
      assert.equal((await zed.play([edit("a.txt", "one", "1")], [never])).stopReason, "cancelled")
      assert.match((await zed.play([edit("a.txt", "one", "1")])).told[1], /still busy/)
      late.open()
      await editor.request("session/status", { sessionId: zed.session })

      zed.onWrite = () => Promise.reject({ code: -32603, message: "Read-only" })
      const failed = await zed.play([edit("a.txt", "two", "2")], [edit("a.txt", "three", "3")])
      assert.deepEqual(
        [failed.calls.map(({ status }) => status), zed.writes.length, zed.disk()],
        [["failed", "completed"], 2, "1\ntwo\n3\n"],
      )
      assert.match(failed.notices.join(), /Review is now off/)
    },
  )
})
