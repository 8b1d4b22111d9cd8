import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { choose, never, RICH } from "./lab/editor.ts"
import { write } from "./lab/home.ts"
import { eventually } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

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
      assert.match(params.options[1].name, /^Always allow \w+ `git status \*` in this (project|folder)/)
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
      assert.deepEqual(
        [turn.text, turn.calls[0].status, turn.calls[0].diffs.map(({ newText }) => newText)],
        ["Done", "failed", ["x"]],
      )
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
          Array(3).fill(undefined),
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

    test("an editor that hides options' names gets a dialog for each choice", async () => {
      const pick = ({ toolCall }) => choose(toolCall.title.includes("Blue") ? "once" : "reject")
      const { editor, heard } = await run([[lab.tools.question(COLOUR)]], pick, { name: "CodeCompanion.nvim" })
      assert.deepEqual(
        editor.asks.map(({ params }) => params.toolCall.title),
        ["Choose “Red”? Which colour?", "Choose “Blue”? Which colour?"],
      )
      assert.match(heard, /Blue/)
    })

    test("an ask that is already open is put to an editor that resumes the session", async () => {
      const [first, editor, server] = [await lab.editor(), await lab.editor(), await lab.server()]
      const sessionId = await first.newSession()
      await first.close()
      await server.prompt(sessionId, lab.model.script([lab.tools.shell("echo theirs")], "Went on").tag)
      await eventually(async () => (await server.asks(sessionId, lab.cwd)).length > 0, "it asks")
      editor.betweenTurns = true
      await editor.request("session/resume", { sessionId, cwd: lab.cwd })
      await editor.sees("Went on")
      assert.match(JSON.stringify(editor.asks[0].params.toolCall), /echo theirs/)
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
