import assert from "node:assert/strict"
import { join } from "node:path"
import { test } from "node:test"
import { setTimeout as sleep } from "node:timers/promises"
import { RICH } from "./lab/editor.ts"
import { PIXEL, write } from "./lab/home.ts"
import { eventually, POSIX } from "./lab/processes.ts"
import { Relay } from "./lab/relay.ts"
import { onEachMajor } from "./lab/suite.ts"

const numbered = (lines: number) => Array.from({ length: lines }, (_, n) => `line ${n + 1} of a long file\n`).join("")

onEachMajor(
  "tools",
  { models: ["one", "gpt-5"], files: { "notes.txt": "alpha\nbeta\ngamma\n", "dot.png": Buffer.from(PIXEL, "base64") } },
  (lab) => {
    const at = (path: string) => join(lab.cwd, path)

    async function run(steps: object[][], { model = "lab/one", cwd = lab.cwd, ...launch } = {} as any) {
      const editor = await lab.editor({ ...launch, cwd })
      const session = await editor.newSession()
      await editor.set(session, "model", model)
      const turn = await editor.prompt(session, lab.model.script(...(steps as any), "Done").tag)
      assert.equal(turn.stopReason, "end_turn", turn.error?.message)
      return { editor, session, turn, calls: turn.calls }
    }

    test("titles say what happens, with kinds, places and images", async () => {
      const { read } = lab.tools
      const searches = [
        { tool: "grep", input: { pattern: "bet+a" } },
        { tool: "glob", input: { pattern: "*.txt" } },
      ]
      const { calls } = await run([
        [read("notes.txt", { offset: 2, limit: 2 })],
        searches,
        [read("dot.png")],
        [read("missing.txt")],
      ])
      assert.deepEqual(
        calls.map(({ title, kind, status, locations }) => [title, kind, status, locations]),
        [
          ["Read notes.txt (lines 2–3)", "read", "completed", [{ path: at("notes.txt"), line: 2 }]],
          ["Search for bet+a", "search", "completed", undefined],
          ["Find *.txt", "search", "completed", undefined],
          ["Read dot.png", "read", "completed", [{ path: at("dot.png") }]],
          ["Read missing.txt", "read", "failed", [{ path: at("missing.txt") }]],
        ],
      )
      assert.match(calls[0].words, /beta/)
      assert.equal(calls[3].content.find(({ content }) => content.type === "image").content.mimeType, "image/png")
      assert.match(calls[4].words, /not found/i)
    })

    const terminals = {
      terminal_output: RICH,
      terminal_output_delta: { _meta: { terminal_output: true, terminal_output_delta: true } },
    }
    for (const [key, capabilities] of Object.entries(terminals))
      test(`output streams live as ${key}, each byte once, and a non-zero exit fails`, { skip: !POSIX }, async () => {
        const editor = await lab.editor({ capabilities })
        const command = `printf 'pri''mo\\n'; until [ -e ${key} ]; do sleep 0.02; done; echo sécond; exit 3`
        const answer = editor.prompt(
          await editor.newSession(),
          lab.model.script([lab.tools.shell(command)], "Done").tag,
        )
        assert.ok((await editor.sees("primo")).params.update._meta[key])
        write(at(key), "")
        const [call] = (await answer).calls
        assert.deepEqual(
          [call.title, call.kind, call.output, call.exit, call.status],
          [command, "execute", "primo\nsécond\n", 3, "failed"],
        )
      })

    test("without terminals, output is fenced text that its own backticks cannot end", { skip: !POSIX }, async () => {
      const { calls } = await run([[lab.tools.shell("printf '```\\n# no heading\\n'; exit 2")]])
      assert.equal(calls[0].words, "````\n```\n# no heading\n````\nExit code 2")
    })

    test(
      "long output arrives whole, also where a page ends inside a character",
      { skip: lab.major === 1 },
      async () => {
        write(at("print.js"), 'process.stdout.write("a€🌍\\n".repeat(150000))')
        const { calls } = await run([[lab.tools.shell("node print.js")]], { capabilities: RICH })
        assert.ok(calls[0].output === "a€🌍\n".repeat(150_000), `got ${calls[0].output.length} characters`)
      },
    )

    test(
      "output past the memory bound waits in opencode while the editor is not reading",
      { skip: lab.major === 1 },
      async (t) => {
        write(at("flood.js"), 'process.stdout.write("0123456789\\n".repeat(1.4e6))')
        const relay = await Relay.to((await lab.server()).url)
        const editor = await lab.editor({ capabilities: RICH, server: relay.url })
        const session = await editor.newSession()
        const pages = () => relay.requests.filter((line) => line.endsWith("/output")).length
        const script = lab.model.script([lab.tools.shell("node flood.js")], "Done")
        editor.process.stdout!.pause()
        const answer = editor.prompt(session, script.tag)
        t.after(() => relay.close())
        await eventually(() => script.requests.length === 2 && pages() >= 16, "the turn is over and 4 MiB are paged")
        await sleep(500)
        const paged = pages()
        editor.process.stdout!.resume()
        const { calls, text } = await answer
        assert.deepEqual([paged < 30, calls[0].output.length, text], [true, 15.4e6, "Done"])
      },
    )

    test("one changed line in a large file is a small diff at the right place", async () => {
      write(at("big.txt"), numbered(40_000))
      const { calls, editor } = await run([
        [lab.tools.read("big.txt", { limit: 1 })],
        [lab.tools.edit("big.txt", "line 20000 of", "LINE 20000 of")],
      ])
      const [{ path, oldText, newText }] = calls[1].diffs
      assert.deepEqual([path, calls[1].locations], [at("big.txt"), [{ path: at("big.txt"), line: 20_000 }]])
      assert.equal(oldText.replace("line 20000", "LINE 20000"), newText)
      assert.notEqual(oldText, newText)
      assert.ok(JSON.stringify(editor.frames).length < 20_000)
    })

    test("a new file has no old text, and an overwrite has its own, live and on load", async () => {
      write(at("old.txt"), "before\n")
      const { write: put, read } = lab.tools
      const { calls, editor, session } = await run([
        [put("new.txt", "fresh")],
        [read("old.txt")],
        [put("old.txt", "after\n")],
        [put("old.txt", "again\n")],
      ])
      const sides = (shown) => shown.flatMap(({ diffs }) => diffs).map(({ oldText, newText }) => [oldText, newText])
      const expected = [
        [null, "fresh"],
        ["before\n", "after\n"],
        ["after\n", "again\n"],
      ]
      assert.deepEqual(sides(calls), expected)
      assert.deepEqual(sides((await editor.load(session)).calls), expected)
    })

    test("an overwrite with no snapshot says so, and is never shown as a new file", async () => {
      const cwd = lab.project({ files: { "old.txt": "before\n" } })
      const { calls } = await run([[lab.tools.read("old.txt")], [lab.tools.write("old.txt", "after\n")]], { cwd })
      assert.deepEqual(calls[1].diffs, [])
      assert.match(calls[1].words, /earlier text is not known/)
    })

    const PATCH =
      "*** Begin Patch\n*** Add File: p/new.txt\n+made\n*** Update File: p/a.txt\n*** Move to: p/b.txt\n@@\n-one\n+two\n*** Delete File: p/gone.txt\n*** End Patch"
    for (const protocol of [1, 2])
      test(`a patch shows each of its files in ACP ${protocol}`, async () => {
        const cwd = lab.project({ files: { "p/a.txt": "one\n", "p/gone.txt": "bye\n" } })
        const { calls } = await run([[lab.tools.patch(PATCH)]], { model: "lab/gpt-5", protocol, cwd })
        const [made, from, to, deleted] = ["new", "a", "b", "gone"].map((name) => join(cwd, "p", `${name}.txt`))
        const { diffs } = calls[0]
        if (protocol === 1)
          return assert.deepEqual(
            diffs.map(({ path, oldText, newText }) => [path, oldText, newText]),
            [
              [made, null, "made\n"],
              [to, "one\n", "two\n"],
              [deleted, "bye\n", ""],
            ],
          )
        assert.deepEqual(
          diffs.flatMap(({ changes }) => changes),
          [
            { operation: "add", path: made },
            { operation: "move", path: to, oldPath: from },
            { operation: "delete", path: deleted },
          ],
        )
        assert.match(
          diffs[1].patch.text,
          /^diff --git ".*a\.txt" ".*b\.txt"\nrename from .*\nrename to .*\n--- .*a\.txt"?\n\+\+\+ .*b\.txt"?\n@@ -1,1 \+1,1 @@\n-one\n\+two\n$/,
        )
      })

    test("todos show as the plan, live and on load", { skip: lab.major === 2 }, async () => {
      const todos = [
        { content: "Look", status: "completed", priority: "high" },
        { content: "Leap", status: "in_progress", priority: "low" },
      ]
      const { turn, editor, session } = await run([[{ tool: "todowrite", input: { todos } }]])
      for (const shown of [turn, await editor.load(session)])
        assert.deepEqual(
          shown.of("plan").map(({ entries }) => entries),
          [todos],
        )
    })
  },
)
