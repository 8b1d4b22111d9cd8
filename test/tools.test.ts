import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { choose, never, RICH } from "./lab/editor.ts"
import { PIXEL, write } from "./lab/home.ts"
import { POSIX } from "./lab/processes.ts"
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
          /^diff --git .*\n--- .*a\.txt"?\n\+\+\+ .*b\.txt"?\n@@ -1,1 \+1,1 @@\n-one\n\+two\n$/,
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

onEachMajor(
  "asks",
  { permissions: { shell: "ask", edit: "ask", external_directory: "ask", webfetch: "deny" } },
  (lab) => {
    async function run(steps: object[][], onAsk, { setup = {}, ...launch } = {} as any) {
      const editor = await lab.editor(launch)
      editor.onAsk = onAsk
      const session = await editor.newSession(setup)
      const script = lab.model.script(...(steps as any), "Done")
      const turn = await editor.prompt(session, script.tag)
      assert.equal(turn.stopReason, "end_turn", turn.error?.message)
      assert.deepEqual(await (await lab.server()).leftovers(session, launch.cwd ?? lab.cwd), [])
      return {
        editor,
        session,
        turn,
        heard: JSON.stringify(script.requests.at(-1).messages.filter(({ role }) => role === "tool")),
      }
    }

    test("an ask carries its command, and always says what it allows and where", async () => {
      const [cwd, { shell }] = [lab.project({ git: true }), lab.tools]
      const { editor, turn } = await run(
        [[shell("git status")], [shell("git status --short")]],
        () => choose("always"),
        { cwd },
      )
      const [{ params }, ...others] = editor.asks
      assert.deepEqual(
        [params.toolCall.title, params.toolCall.toolCallId, others],
        ["git status", turn.calls[0].toolCallId, []],
      )
      assert.deepEqual(
        params.options.map(({ optionId }) => optionId),
        ["once", "always", "reject"],
      )
      assert.match(params.options[1].name, /^Always allow \w+ git status \* in this (project|folder)/)
    })

    test("an ask about a file carries its diff first, and the finished call keeps it", async () => {
      write(join(lab.cwd, "a.txt"), "one\n")
      const { read, edit, write: put } = lab.tools
      const { editor, turn } = await run(
        [[read("a.txt")], [edit("a.txt", "one", "two")], [put("a.txt", "three\n")], [put("b.txt", "new\n")]],
        () => choose("once"),
      )
      const expected = [
        ["one\n", "two\n"],
        ["two\n", "three\n"],
        [null, "new\n"],
      ]
      const sides = ({ oldText, newText }) => [oldText, newText]
      assert.deepEqual(
        editor.asks.map(({ params }) => sides(params.toolCall.content[0])),
        expected,
      )
      assert.deepEqual(turn.calls.flatMap(({ diffs }) => diffs).map(sides), expected)
      assert.equal(readFileSync(join(lab.cwd, "a.txt"), "utf8"), "three\n")
    })

    test("reject is no cancel: the model hears of it and goes on", async () => {
      const { turn, heard } = await run([[lab.tools.write("no.txt", "x")]], () => choose("reject"))
      assert.deepEqual([turn.text, turn.calls[0].status, turn.calls[0].diffs], ["Done", "failed", []])
      assert.match(heard, /user rejected/)
      assert.equal(existsSync(join(lab.cwd, "no.txt")), false)
    })

    for (const [answer, status] of [
      ["once", "completed"],
      ["reject", "failed"],
    ])
      test(`parallel asks answered with ${answer} leave no dialog behind`, async () => {
        const server = await lab.server()
        const whenAllAreAsked = async ({ sessionId }, { id }) => {
          if (id === 0) while ((await server.asks(sessionId, lab.cwd)).length < 3);
          return choose(answer)
        }
        const { editor, turn } = await run([[1, 2, 3].map((n) => lab.tools.shell(`echo ${n}`))], whenAllAreAsked)
        assert.deepEqual(
          turn.calls.map((call) => call.status),
          [status, status, status],
        )
        assert.deepEqual(
          editor.asks.map(({ withdrawn }) => withdrawn),
          Array(answer === "once" ? 3 : 1).fill(undefined),
        )
      })

    test("approval auto answers asks, and the user's deny rules still hold", async () => {
      const cwd = lab.project({ permissions: { edit: "deny" } })
      const setup = { configOptions: [{ configId: "approval", value: "auto" }] }
      const { editor, turn } = await run([[lab.tools.shell("echo hi")], [lab.tools.write("no.txt", "x")]], never, {
        setup,
        cwd,
      })
      assert.deepEqual([editor.asks, turn.calls[0].status, existsSync(join(cwd, "no.txt"))], [[], "completed", false])
    })

    test("additional directories need no ask, and other folders do", async () => {
      const [granted, other] = [1, 2].map(() => lab.project({ files: { "f.txt": "far away" } }))
      const reads = [granted, other].map((folder) => [lab.tools.read(join(folder, "f.txt"))])
      const { editor, turn } = await run(reads, () => choose("reject"), { setup: { additionalDirectories: [granted] } })
      assert.deepEqual(
        turn.calls.map(({ status }) => status),
        ["completed", "failed"],
      )
      assert.equal(editor.asks.length, 1)
      assert.ok(editor.asks[0].params.toolCall.title.includes(`outside the project to ${other}`))
    })

    const options = (...labels) => labels.map((label) => ({ label, description: `About ${label}` }))
    const COLOUR = { header: "Colour", question: "Which colour?", options: options("Red", "Blue") }
    const SIZES = {
      header: "Sizes",
      question: "Which sizes?",
      options: options("Small", "Large", "Huge"),
      multiple: true,
    }

    test("questions become a form", async () => {
      const content = { q0: "Blue", q1: ["Small"], q1_other: "Tiny" }
      const { editor, heard } = await run(
        [[lab.tools.question(COLOUR, SIZES)]],
        () => ({ action: "accept", content }),
        { capabilities: RICH },
      )
      const { q0, q1 } = editor.asks[0].params.requestedSchema.properties
      assert.deepEqual(
        [q0.description, q0.oneOf.map((choice) => choice.const), q1.type],
        ["Which colour?", ["Red", "Blue"], "array"],
      )
      assert.match(heard, /Blue.*Small, Tiny/)
    })

    test("a declined form lets the model go on", async () => {
      const { turn, heard } = await run([[lab.tools.question(COLOUR)]], () => ({ action: "decline" }), {
        capabilities: RICH,
      })
      assert.equal(turn.text, "Done")
      assert.match(heard, /did not answer/)
    })

    test("without forms the choices come as permission requests, and only free text is declined", async () => {
      const picks = ["Blue", "Huge", "Small", "No more"]
      const pick = (params, { id }) => choose(params.options.find(({ name }) => name === picks[id]).optionId)
      const free = { header: "Name", question: "What name?", options: [] }
      const { editor, turn, heard } = await run([[lab.tools.question(COLOUR, SIZES)], [lab.tools.question(free)]], pick)
      assert.deepEqual(
        editor.asks.map(({ params }) => params.toolCall.title),
        ["Which colour?", "Which sizes?", "Which sizes?", "Which sizes?"],
      )
      assert.match(heard, /Blue.*Huge, Small.*cannot take a typed answer/)
      assert.match(turn.notices[0], /What name\?/)
    })

    test("an ask from between turns is put again when the next prompt arrives", async () => {
      const editor = await lab.editor()
      const session = await editor.newSession()
      editor.betweenTurns = true
      editor.onAsk = (_, { id }) => (id === 0 ? never() : choose("once"))
      await (await lab.server()).prompt(session, lab.model.script([lab.tools.shell("echo theirs")], "Done").tag)
      await editor.sees("session/request_permission")
      const turn = await editor.prompt(session, lab.model.script("Ours").tag)
      assert.deepEqual(
        [turn.stopReason, editor.asks.map(({ withdrawn }) => withdrawn)],
        ["end_turn", [true, undefined]],
      )
      assert.match(turn.text, /Ours$/)
    })
  },
)
