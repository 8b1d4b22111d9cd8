import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { heldCommand } from "../scripts/faults/scenario.ts"
import { never } from "./lab/editor.ts"
import { gate } from "./lab/lab.ts"
import { eventually, gone, POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("jobs", { permissions: { shell: "ask" } }, (lab) => {
  const [posix, once] = [{ skip: !POSIX }, { skip: lab.major === 1 }]
  const tagOf = (...steps) => lab.model.script(...steps).tag
  const json = async (args: string[], options = {}) => {
    const { status, stdout } = await lab.run([...args, "--json"], options)
    return { status, ...JSON.parse(stdout) }
  }

  test("run prints the final answer alone, and shows the rest on stderr", async () => {
    const cwd = lab.project()
    const tag = tagOf(["Let me see.", lab.tools.write("a.txt", "1")], [lab.tools.shell("echo hi")], "The answer.")
    const { status, stdout, stderr } = await lab.run(["run", tag], { cwd, attach: false })
    assert.deepEqual([status, stdout], [0, "The answer.\n"])
    assert.match(stderr, /^Let me see\.\n> Write a\.txt\n\$ echo hi\nrefused \((shell|bash)\): echo hi/)
  })

  test("--json has the outcome, and --continue, --file, --schema and --system-prompt reach the model", async () => {
    const cwd = lab.project({
      files: { "my nötes.txt": "attached words", "s.json": '\ufeff{\r\n"type": "object"}\r\n' },
    })
    const first = await json(["run", tagOf([lab.tools.write("a.txt", "1")], [lab.tools.shell("true")], "Done.")], {
      cwd,
    })
    const { stopReason, text, files, usage, model, refused } = first
    assert.deepEqual(
      [stopReason, text, files, usage.inputTokens, first.cost > 0, model, refused.map(({ title }) => title)],
      ["end_turn", "Done.", [join(cwd, "a.txt")], 300, true, "lab/one", ["true"]],
    )
    const script = lab.model.script('Here: {"a":1}')
    const flags = [
      "--continue",
      "--file",
      "my nötes.txt",
      "--schema",
      "s.json",
      "--system-prompt",
      "Be brief.",
      "--model",
      "lab/two",
    ]
    const second = await json(["run", ...flags], { cwd, input: `\ufeff${script.tag}\r\nsecond line\r\n` })
    assert.deepEqual([second.sessionId, second.output, script.requests[0].model], [first.sessionId, { a: 1 }, "two"])
    for (const words of ["attached words", "Be brief.", "]\\nsecond line"])
      assert.ok(JSON.stringify(script.requests[0]).includes(words), words)
    assert.equal((await json(["wait", first.sessionId])).text, 'Here: {"a":1}')
  })

  test("the exit code says what happened", once, async () => {
    const cwd = lab.project({ files: { "bad.json": "{" } })
    const cases: [number, RegExp, ...string[]][] = [
      [1, /provider said no/, "run", tagOf({ status: 400, message: "The provider said no" })],
      [2, /unknown option/, "run", "--nosuch"],
      [2, /no model "lab\/nine"/, "run", "Hi", "--model", "lab/nine"],
      [2, /bad\.json is not JSON \(line 1/, "run", "Hi", "--schema", "bad.json"],
      [2, /gone\.txt does not exist/, "run", "Hi", "--file", "gone.txt"],
      [2, /prompt is empty/, "run"],
      [2, /no session "ses_none"/, "wait", "ses_none"],
      [2, /nobody would enforce/, "run", "Hi", "--detach", "--timeout", "5s"],
      [3, /budget of time/, "run", tagOf([never]), "--timeout", "300"],
      [3, /output token limit/, "run", tagOf(["Half", { finish: "length" }])],
      [75, /out of reach/, "run", "Hi", "--server", "http://127.0.0.1:1"],
    ]
    for (const [code, cause, ...args] of cases) {
      const { status, stderr } = await lab.run(args, { cwd })
      assert.deepEqual([status, cause.test(stderr)], [code, true], `${args.join(" ")}: ${stderr}`)
    }
    assert.match((await lab.run(["--keep-running"], { attach: false })).stderr, /opencode serve/)
  })

  test("a signal stops the turn and its command, and is the exit code", posix, async () => {
    const held = heldCommand({ lab, session: "signal" })
    const job = await lab.start(["run", "--approval", "auto", "--json", tagOf([lab.tools.shell(held.line)])])
    const pid = await held.running()
    job.process.kill("SIGINT")
    const { status, stdout } = await job.ended
    assert.deepEqual([status, JSON.parse(stdout).stopReason], [130, "cancelled"])
    await gone(pid)
  })

  test("a detached turn waits at its ask, and wait follows it to its end, also afterwards", async () => {
    const cwd = lab.project()
    const { status, stdout } = await lab.run(
      ["run", "--detach", tagOf([lab.tools.shell("echo hi > out.txt")], "Finished.")],
      { cwd },
    )
    const [id, server] = [stdout.trim(), await lab.server()]
    await eventually(async () => (await server.asks(id, cwd)).length > 0, "the agent asks")
    for (const flags of [["--approval", "auto"], []]) {
      const waited = await json(["wait", id, ...flags])
      assert.deepEqual([status, waited.status, waited.text, waited.usage.inputTokens], [0, 0, "Finished.", 200])
    }
    assert.equal(readFileSync(join(cwd, "out.txt"), "utf8").trim(), "hi")
  })

  test("cancel stops a detached turn, and wait says so", async () => {
    const half = gate()
    const id = (await lab.run(["run", "--detach", tagOf(["Half", half.wait])])).stdout.trim()
    await half.reached
    assert.deepEqual(await lab.run(["cancel", id]), { status: 0, stdout: "", stderr: "Cancelled.\n" })
    assert.deepEqual(
      [(await lab.run(["wait", id])).status, (await lab.run(["cancel", id])).stderr],
      [3, "No turn is running.\n"],
    )
  })

  test("with --keep-running a turn outlives its editor, and the reopened thread follows the rest", async () => {
    const [first, half] = [await lab.editor({ args: ["--keep-running"] }), gate()]
    const session = await first.newSession()
    void first.prompt(session, tagOf(["One ", half.wait, "two. ", lab.tools.shell("echo hi")], "Three."))
    await first.sees("One ")
    await first.kill()
    half.open()
    const second = await lab.editor()
    second.betweenTurns = true
    await second.load(session)
    await second.sees("Three.")
    assert.deepEqual([second.shown(session).text, second.asks.length], ["One two. Three.", 1])
  })
})
