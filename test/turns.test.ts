import assert from "node:assert/strict"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { never, RICH } from "./lab/editor.ts"
import { API_KEY } from "./lab/home.ts"
import { gate } from "./lab/lab.ts"
import { textOf } from "./lab/model.ts"
import { eventually, gone, POSIX } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("turns", { permissions: { shell: "ask" } }, (lab) => {
  async function start(launch = {}) {
    const editor = await lab.editor(launch)
    return { editor, session: await editor.newSession() }
  }

  async function assertClean(editor, session) {
    assert.deepEqual(await (await lab.server()).leftovers(session, lab.cwd), [])
    const next = await editor.prompt(session, lab.model.script("next").tag)
    assert.deepEqual([next.stopReason, next.text], ["end_turn", "next"])
  }

  test("text and reasoning stream before the model has finished, and usage sums the steps", async () => {
    const { editor, session } = await start()
    const pause = gate()
    const first = [
      { reasoning: "Let me see" },
      "Héllo 🌍",
      pause.wait,
      " there",
      lab.tools.shell("echo hi"),
      { tokens: 200 },
    ]
    const answer = editor.prompt(session, lab.model.script(first, [". Done", { tokens: 300 }]).tag)
    await editor.sees("Héllo 🌍")
    pause.open()
    const turn = await answer
    assert.deepEqual([turn.stopReason, turn.thoughts, turn.text], ["end_turn", "Let me see", "Héllo 🌍 there. Done"])
    assert.deepEqual([turn.usage.inputTokens, turn.usage.outputTokens, turn.usage.totalTokens], [500, 20, 520])
    assert.deepEqual(
      turn.of("usage_update").map(({ used, size }) => [used, size]),
      [
        [210, 100_000],
        [310, 100_000],
      ],
    )
    assert.equal(turn.of("usage_update")[1].cost.amount.toFixed(5), "0.00054")
  })

  test("many sessions run at once, and each gets only its own text", async () => {
    const editor = await lab.editor()
    const pauses = Array.from({ length: 5 }, gate)
    const turns = pauses.map(async ({ wait }, n) =>
      editor.prompt(await editor.newSession(), lab.model.script([`a${n}`, wait, `b${n}`]).tag),
    )
    await Promise.all(pauses.map(({ reached }) => reached))
    for (const { open } of pauses) open()
    assert.deepEqual(
      (await Promise.all(turns)).map(({ text }) => text),
      ["a0b0", "a1b1", "a2b2", "a3b3", "a4b4"],
    )
  })

  test("twenty turns at the output limit never pass for finished", async () => {
    const { editor, session } = await start()
    for (let n = 0; n < 20; n++) {
      const script = lab.model.script([`cut ${n};`, { finish: "length" }])
      const turn = await editor.prompt(session, script.tag)
      assert.equal(turn.text, `cut ${n};`.repeat(script.requests.length))
      if (lab.major === 1) assert.equal(turn.stopReason, "max_tokens")
      else
        assert.deepEqual(
          [turn.error.code, turn.error.data.errorName, turn.error.data.sessionId, turn.error.data.promptAccepted],
          [-32603, "output-limit", session, true],
        )
    }
  })

  test("a content filter is a refusal", async () => {
    const { editor, session } = await start()
    assert.equal(
      (await editor.prompt(session, lab.model.script(["No", { finish: "content_filter" }]).tag)).stopReason,
      "refusal",
    )
  })

  test("a refused login names the provider and the fix, and neither the key nor the raw body", async () => {
    const { editor, session } = await start()
    const { error } = await editor.prompt(session, lab.model.script({ status: 401, message: `Bad key ${API_KEY}` }).tag)
    assert.deepEqual([error.code, error.data.errorName, error.data.promptAccepted], [-32000, "provider.auth", true])
    assert.match(error.message, /"lab".*Bad key.*opencode auth login/)
    assert.doesNotMatch(JSON.stringify(editor.frames), new RegExp(`${API_KEY}|RAW-PROVIDER-BODY`))
    await assertClean(editor, session)
  })

  test("a provider's error is an error, whatever came before it", async () => {
    const { editor, session } = await start()
    const turn = await editor.prompt(
      session,
      lab.model.script(["So far", lab.tools.shell("echo hi")], { status: 400, message: "No such thing" }).tag,
    )
    assert.deepEqual([turn.text, turn.error.code], ["So far", -32603])
    assert.match(turn.error.message, /No such thing/)
  })

  for (const [client, capabilities] of Object.entries({ "as a notice": RICH, "in a plain client": {} }))
    test(`a retry shows its reason and its wait ${client}, as it happens`, async () => {
      const { editor, session } = await start({ capabilities })
      const limited = { status: 429, message: "Slow down", headers: { "retry-after": "20" } }
      const answer = editor.prompt(session, lab.model.script(limited).tag)
      await editor.sees("Slow down")
      editor.cancel(session)
      const turn = await answer
      assert.match(turn.notices[0], /^Retrying in (19|20) s.*Slow down/)
      assert.deepEqual(
        [turn.stopReason, turn.text, turn.of("notice").length],
        ["cancelled", "", capabilities === RICH ? 1 : 0],
      )
      await assertClean(editor, session)
    })

  test("a blank answer gets one hidden follow-up, and a second blank is an error", async () => {
    const { editor, session } = await start()
    const once = lab.model.script([], "There")
    assert.equal((await editor.prompt(session, once.tag)).text, "There")
    assert.match(textOf(once.requests[1].messages.at(-1)), /empty/)
    const twice = lab.model.script([" "])
    assert.equal((await editor.prompt(session, twice.tag)).error.data.errorName, "session.empty-response")
    assert.equal(twice.requests.length, 2)
    assert.deepEqual(
      (await editor.load(session)).said.map(({ text }) => text),
      [once.tag, twice.tag],
    )
  })

  test("cancel during start-up", async () => {
    const editor = await lab.editor({ server: false })
    const opening = editor.newSession({ _meta: { sessionId: "early" } })
    const script = lab.model.script("never")
    const answer = editor.prompt("early", script.tag)
    editor.cancel("early")
    assert.equal(await Promise.race([answer.then(({ stopReason }) => stopReason), opening]), "cancelled")
    assert.equal((await editor.prompt("early", lab.model.script("next").tag)).text, "next")
    assert.equal(script.requests.length, 0)
  })

  test("cancel in the same write as the prompt, and at every moment soon after", async () => {
    const { editor, session } = await start()
    for (const delay of [0, 0, 1, 2, 4, 8, 16, 32]) {
      editor.process.stdin!.cork()
      const answer = editor.prompt(session, lab.model.script([never]).tag)
      if (delay === 0) editor.cancel(session)
      else setTimeout(() => editor.cancel(session), delay)
      editor.process.stdin!.uncork()
      assert.equal((await answer).stopReason, "cancelled")
      await assertClean(editor, session)
    }
  })

  test("cancel mid-text keeps the text, and a repeated or idle cancel does nothing", async () => {
    const { editor, session } = await start()
    const answer = editor.prompt(session, lab.model.script(["Half", never]).tag)
    await editor.sees("Half")
    editor.cancel(session)
    editor.cancel(session)
    const turn = await answer
    assert.deepEqual([turn.stopReason, turn.text], ["cancelled", "Half"])
    editor.cancel(session)
    await assertClean(editor, session)
  })

  test("cancel in a command ends it and keeps its output", { skip: !POSIX }, async () => {
    const { editor, session } = await start({ capabilities: RICH })
    const file = join(lab.cwd, "pid")
    const answer = editor.prompt(
      session,
      lab.model.script([lab.tools.shell("echo so far; sleep 0.05; echo $$ > pid; exec sleep 600")]).tag,
    )
    const pid = await eventually(() => existsSync(file) && Number(readFileSync(file, "utf8")), "the command runs")
    editor.cancel(session)
    const { stopReason, calls } = await answer
    assert.deepEqual([stopReason, calls[0].status, calls[0].output], ["cancelled", "failed", "so far\n"])
    await gone(pid)
    await assertClean(editor, session)
  })

  test("cancel during an ask withdraws it on both sides", async () => {
    const { editor, session } = await start()
    editor.onAsk = () => (editor.cancel(session), never())
    const turn = await editor.prompt(session, lab.model.script([lab.tools.shell("touch made")]).tag)
    assert.deepEqual([turn.stopReason, turn.calls[0].status, editor.asks[0].withdrawn], ["cancelled", "failed", true])
    assert.equal(existsSync(join(lab.cwd, "made")), false)
    await assertClean(editor, session)
  })

  test("another client's turn streams as it comes, and cancel stops it", async () => {
    const { editor, session } = await start()
    editor.betweenTurns = true
    const theirs = lab.model.script(["Theirs", never])
    await (await lab.server()).prompt(session, theirs.tag)
    await editor.sees("Theirs")
    editor.cancel(session)
    await editor.sees("Cancelled.")
    assert.deepEqual(editor.shown(session).said, [{ type: "text", text: theirs.tag }])
    await assertClean(editor, session)
  })

  async function waitBehindAnotherClient() {
    const { editor, session } = await start()
    const [server, pause, ours] = [await lab.server(), gate(), lab.model.script("Ours")]
    editor.betweenTurns = true
    await server.prompt(session, lab.model.script(["Theirs", pause.wait, " whole", { tokens: 5000 }]).tag)
    await editor.sees("Theirs")
    const answer = editor.prompt(session, ours.tag)
    await editor.request("session/status", { sessionId: session })
    return { editor, session, server, pause, ours, answer }
  }

  test("a prompt waits behind another client's turn, and its answer is its own", async () => {
    const { pause, answer } = await waitBehindAnotherClient()
    pause.open()
    const { stopReason, text, usage } = await answer
    assert.deepEqual([stopReason, text, usage.inputTokens], ["end_turn", " wholeOurs", 100])
  })

  test("cancelling a prompt that waits behind another client's turn leaves that turn alone", async () => {
    const { editor, session, pause, ours, answer } = await waitBehindAnotherClient()
    editor.cancel(session)
    assert.equal((await answer).stopReason, "cancelled")
    pause.open()
    await editor.sees(" whole")
    assert.equal((await editor.prompt(session, lab.model.script("next").tag)).text, "next")
    assert.equal(ours.requests.length, 0)
  })

  test("a waiting prompt runs when another client interrupts its own turn", async () => {
    const { session, server, answer } = await waitBehindAnotherClient()
    await server.interrupt(session)
    assert.equal((await answer).text, "Ours")
  })

  test("a prompt during a turn waits for its own answer, and cancel ends the waiting ones too", async () => {
    const { editor, session } = await start()
    const [first, second] = ["one", "two"].map((text) => editor.prompt(session, lab.model.script(text).tag))
    assert.deepEqual([(await first).text, (await second).text], ["one", "onetwo"])
    const waiting = lab.model.script("never")
    const turns = [lab.model.script(["stuck", never]), waiting].map(({ tag }) => editor.prompt(session, tag))
    await editor.sees("stuck")
    editor.cancel(session)
    assert.deepEqual(
      (await Promise.all(turns)).map(({ stopReason }) => stopReason),
      ["cancelled", "cancelled"],
    )
    await assertClean(editor, session)
    assert.equal(waiting.requests.length, 0)
  })

  test("$/cancel_request ends the one prompt that it names, waiting, running or just sent", async () => {
    const { editor, session } = await start()
    const scripts = [["stuck", never], "never", "last"].map((step) => lab.model.script(step))
    const sent = scripts.map(({ tag }) => ({ answer: editor.prompt(session, tag), requestId: editor.lastId }))
    await editor.sees("stuck")
    for (const { answer, requestId } of [sent[1], sent[0]]) {
      editor.write({ method: "$/cancel_request", params: { requestId } })
      assert.equal((await answer).stopReason, "cancelled")
    }
    const { stopReason, text } = await sent[2].answer
    assert.deepEqual([stopReason, text, scripts[1].requests.length], ["end_turn", "stucklast", 0])

    editor.process.stdin!.cork()
    const hasty = editor.prompt(session, lab.model.script("too late").tag)
    editor.write({ method: "$/cancel_request", params: { requestId: editor.lastId } })
    editor.process.stdin!.uncork()
    assert.equal((await hasty).stopReason, "cancelled")
  })

  const steer = (editor, sessionId, text) =>
    editor.request("_session/steering", { sessionId, prompt: [{ type: "text", text }] })
  const NO_TURN = { outcome: "promptRequired", reason: "noRunningTurn" }

  async function steerMidStep(editor, session, pause) {
    await pause.reached
    const steered = steer(editor, session, "Turn left")
    await (await lab.server()).holds(session, "Turn left")
    return { steered }
  }

  test("a steer joins the running turn and never starts one", async () => {
    const { editor, session } = await start()
    assert.deepEqual(await steer(editor, session, "Nobody home"), NO_TURN)
    const pause = gate()
    const script = lab.model.script(["Going", pause.wait], " left")
    const answer = editor.prompt(session, script.tag)
    const { steered } = await steerMidStep(editor, session, pause)
    pause.open()
    assert.deepEqual([await steered, (await answer).text], [{ outcome: "injected" }, "Going left"])
    assert.match(JSON.stringify(script.requests[1].messages), /Turn left/)
    assert.doesNotMatch(JSON.stringify(script.requests), /Nobody home/)
  })

  test("a steer that was not taken up is removed, and not reported as injected", async () => {
    const { editor, session } = await start()
    const pause = gate()
    const answer = editor.prompt(session, lab.model.script(["Going", pause.wait]).tag)
    const { steered } = await steerMidStep(editor, session, pause)
    editor.cancel(session)
    assert.deepEqual([await steered, (await answer).stopReason], [NO_TURN, "cancelled"])
    const next = lab.model.script("next")
    await editor.prompt(session, next.tag)
    assert.doesNotMatch(JSON.stringify(next.requests), /Turn left/)
  })
})
