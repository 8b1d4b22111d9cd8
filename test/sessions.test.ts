import assert from "node:assert/strict"
import { test } from "node:test"
import { never, RICH } from "./lab/editor.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("sessions", {}, (lab) => {
  async function start(launch = {}) {
    const editor = await lab.editor(launch)
    return { editor, session: await editor.newSession() }
  }
  const reopen = (editor, method, sessionId, more = {}) =>
    editor.request(method, { sessionId, cwd: lab.cwd, mcpServers: [], ...more })
  const listed = async (editor, cwd) =>
    (await editor.request("session/list", { cwd })).sessions.map(({ sessionId }) => sessionId)

  for (const protocol of [1, 2] as const)
    test(`load looks as it did live in ACP ${protocol}`, async () => {
      const launch = { protocol, capabilities: protocol === 1 ? RICH : {} }
      const { editor, session } = await start(launch)
      const script = lab.model.script(
        [{ reasoning: "Hm" }, "First. ", lab.tools.shell("echo out")],
        [lab.tools.write(`${protocol}.txt`, "x\n")],
        "Last.",
      )
      const live = await editor.prompt(session, script.tag)
      const loaded = await (await lab.editor(launch)).load(session)
      for (const view of ["text", "thoughts", "calls"]) assert.deepEqual(loaded[view], live[view])
      assert.deepEqual([loaded.said, live.calls[0].output.trim()], [[{ type: "text", text: script.tag }], "out"])
      assert.deepEqual(
        loaded.of("usage_update").map(({ used }) => used),
        [110],
      )
    })

  test("a session with notes of format 1 loads whole, by its name and with its mentions", async () => {
    const [server, cwd] = [await lab.server(), lab.project()]
    const notes = (content: object) => ({ "acp-opencode": content })
    const made = { metadata: notes({ alias: "stored" }), ...(lab.major === 2 && { location: { directory: cwd } }) }
    const { id } = await server.api("POST", lab.major === 2 ? "/api/session" : `/session${server.at(cwd)}`, made)
    const spans = [
      { start: 0, end: 4 },
      { start: 4, end: 10, uri: "file:///a.txt", name: "a.txt" },
    ]
    const prompt = { text: "See @a.txt\n\nOur framing", metadata: notes({ spans }) }
    if (lab.major === 2) await server.api("POST", `${server.session(id)}/prompt`, prompt)
    await (lab.major === 2
      ? server.api("POST", `/api/experimental/session/${id}/wait`)
      : server.api("POST", `${server.session(id)}/message`, { parts: [{ type: "text", ...prompt }] }))
    const { said, text } = await (await lab.editor()).load("stored", { cwd })
    assert.deepEqual(
      [said, text],
      [
        [
          { type: "text", text: "See " },
          { type: "resource_link", uri: "file:///a.txt", name: "a.txt" },
        ],
        "ok",
      ],
    )
  })

  test("load reads all pages", async () => {
    const { editor, session } = await start()
    const server = await lab.server()
    await editor.prompt(session, "the first")
    const said = Array.from({ length: 230 }, (_, n) => `note ${n}`)
    editor.betweenTurns = true
    for (const text of said)
      await (lab.major === 2
        ? server.api("POST", `/api/session/${session}/prompt`, { text, resume: false })
        : server.api("POST", `/session/${session}/message`, { parts: [{ type: "text", text }], noReply: true }))
    await editor.prompt(session, "the last")
    const loaded = await (await lab.editor()).load(session)
    assert.deepEqual(
      loaded.said.map(({ text }) => text),
      ["the first", ...said, "the last"],
    )
  })

  test("resume replays nothing, also of a session that was never prompted", async () => {
    const { editor, session } = await start()
    await editor.close()
    for (const expected of ["one", "two"]) {
      const later = await lab.editor()
      await reopen(later, "session/resume", session)
      await later.prompt(session, lab.model.script(expected).tag)
      assert.equal(later.shown(session).text, expected)
      await later.close()
    }
  })

  test("a session that a script named can be loaded by that name", async () => {
    const editor = await lab.editor()
    assert.equal(await editor.newSession({ _meta: { sessionId: "nightly" } }), "nightly")
    await editor.prompt("nightly", lab.model.script("Remembered").tag)
    assert.match(
      (await editor.refusal("session/new", { cwd: lab.cwd, mcpServers: [], _meta: { sessionId: "nightly" } })).message,
      /in use/,
    )
    assert.equal((await (await lab.editor()).load("nightly")).text, "Remembered")
  })

  test("a fork has the history, the model and the mode, and goes its own way", async () => {
    const { editor, session } = await start()
    await editor.set(session, "mode", "plan")
    await editor.prompt(session, lab.model.script("Shared. ").tag)
    await editor.set(session, "model", "lab/two")
    const forked = await reopen(editor, "session/fork", session)
    const fork = forked.sessionId
    const later = await lab.editor()
    const resumed = await reopen(later, "session/resume", fork)
    await later.close()
    for (const { models, modes } of [forked, resumed])
      assert.deepEqual([models.currentModelId, modes.currentModeId], ["lab/two", "plan"])
    const own = lab.model.script("Own.")
    assert.deepEqual([(await editor.prompt(fork, own.tag)).text, own.requests[0].model], ["Own.", "two"])
    assert.deepEqual([(await editor.load(fork)).text, (await editor.load(session)).text], ["Shared. Own.", "Shared. "])
  })

  test("the list has titles, no blank sessions from earlier runs, and no cursor on its last page", async () => {
    const cwd = lab.project()
    const { editor, session } = await start({ cwd })
    const blank = await editor.newSession()
    await editor.prompt(session, "Hello")
    await editor.sees("Lab title")
    assert.deepEqual((await listed(editor, cwd)).toSorted(), [session, blank].toSorted())
    await editor.request("session/set_title", { sessionId: session, title: "Renamed é" })
    assert.deepEqual(
      editor
        .shown(session)
        .of("session_info_update")
        .map(({ title }) => title),
      ["Lab title", "Renamed é"],
    )
    const { sessions, nextCursor } = await (await lab.editor()).request("session/list", { cwd })
    assert.deepEqual(
      [sessions.map((info) => [info.sessionId, info.cwd, info.title]), nextCursor],
      [[[session, cwd, "Renamed é"]], undefined],
    )
  })

  test("the list pages", async () => {
    const [cwd, server, editor] = [lab.project(), await lab.server(), await lab.editor()]
    const create = (title?) =>
      lab.major === 2
        ? server.api("POST", "/api/session", { title, location: { directory: cwd } })
        : server.api("POST", `/session${server.at(cwd)}`, { title })
    for (let n = 0; n < 15; n++) await create()
    // At once, so that many share a millisecond.
    await Promise.all(Array.from({ length: 395 }, (_, n) => create(`Session ${n}`)))
    const pagesFrom = async (cursor?) => {
      const { sessions, nextCursor } = await editor.request("session/list", { cwd, cursor })
      return [
        { cursor, ids: sessions.map(({ sessionId }) => sessionId) },
        ...(nextCursor ? await pagesFrom(nextCursor) : []),
      ]
    }
    const pages = await pagesFrom()
    const all = pages.flatMap(({ ids }) => ids)
    assert.deepEqual([all.length, new Set(all).size, pages.every(({ ids }) => ids.length > 0)], [395, 395, true])

    await server.remove(pages[1].ids[0])
    const rest = (await pagesFrom(pages[1].cursor)).flatMap(({ ids }) => ids)
    assert.deepEqual(rest.toSorted(), all.slice(pages[0].ids.length + 1).toSorted())
    assert.match((await editor.send("session/list", { cwd, cursor: "nonsense" })).error.message, /cursor/)
  })

  for (const method of ["session/close", "session/delete"])
    test(`${method} ends the running turn first`, async () => {
      const { editor, session } = await start()
      const answer = editor.prompt(session, lab.model.script(["stuck", never]).tag)
      await editor.sees("stuck")
      await editor.request(method, { sessionId: session })
      assert.equal((await answer).stopReason, "cancelled")
      assert.equal((await editor.prompt(session, "Hello")).error.code, -32002)
      assert.deepEqual(await (await lab.server()).leftovers(session, lab.cwd), [])
      assert.equal((await listed(editor, lab.cwd)).includes(session), method === "session/close")
    })

  test("a session is not loaded into another folder", async () => {
    const { editor, session } = await start()
    const { code, message } = await editor.refusal("session/load", {
      sessionId: session,
      cwd: lab.home,
      mcpServers: [],
    })
    assert.deepEqual([code, message.includes(lab.cwd)], [-32602, true])
  })
})

const agents = (major) =>
  major === 2
    ? { config: { model: "lab/two#high", agents: { cheap: { mode: "primary", model: "lab/one#low" } } } }
    : { config: { model: "lab/two", agent: { cheap: { mode: "primary", model: "lab/one", variant: "low" } } } }

onEachMajor("settings", agents, (lab) => {
  const values = ({ configOptions }) =>
    Object.fromEntries(configOptions.map(({ id, currentValue }) => [id, currentValue]))
  const configuredEffort = lab.major === 2 ? "high" : undefined

  async function used(editor, session) {
    const script = lab.model.script("ok")
    await editor.prompt(session, script.tag)
    return [script.requests[0].model, script.requests[0].reasoning_effort]
  }

  test("the user's defaults hold from a cold start, in both the new and the old form", async () => {
    const editor = await lab.editor({ server: false })
    const opened = await editor.request("session/new", { cwd: lab.cwd, mcpServers: [] })
    assert.deepEqual(values(opened), {
      model: "lab/two",
      effort: configuredEffort ?? "default",
      mode: "build",
      approval: "ask",
    })
    assert.deepEqual(
      [opened.models.currentModelId, opened.modes.availableModes.map(({ id }) => id).toSorted()],
      ["lab/two", ["build", "cheap", "plan"]],
    )
    assert.deepEqual(await used(editor, opened.sessionId), ["two", configuredEffort])
  })

  test("a change holds for the prompt right behind it, and not for the one before", async () => {
    const editor = await lab.editor()
    const session = await editor.newSession()
    const steps = [
      used(editor, session),
      editor.set(session, "model", "lab/one"),
      used(editor, session),
      editor.set(session, "effort", "low"),
      used(editor, session),
      editor.request("session/set_model", { sessionId: session, modelId: "lab/two/high" }),
      used(editor, session),
      editor.set(session, "effort", "default"),
      used(editor, session),
      editor.request("session/set_mode", { sessionId: session, modeId: "cheap" }),
      used(editor, session),
    ]
    assert.deepEqual((await Promise.all(steps)).filter(Array.isArray), [
      ["two", configuredEffort],
      ["one", undefined],
      ["one", "low"],
      ["two", "high"],
      ["two", undefined],
      ["one", "low"],
    ])
    const { response } = await (await lab.editor()).load(session)
    assert.deepEqual(values(response), { model: "lab/one", effort: "low", mode: "cheap", approval: "ask" })
  })

  test("a bad value is refused and changes nothing", async () => {
    const editor = await lab.editor()
    const sessionId = await editor.newSession()
    for (const [configId, hint] of [
      ["model", "lab/one"],
      ["effort", "low"],
      ["mode", "plan"],
      ["approval", "auto"],
      ["colour", "model"],
    ]) {
      const { code, message } = await editor.refusal("session/set_config_option", {
        sessionId,
        configId,
        value: "nope",
      })
      assert.deepEqual([code, message.includes(hint)], [-32602, true], message)
    }
    assert.deepEqual(await used(editor, sessionId), ["two", configuredEffort])
  })

  test("a change from another client shows", async () => {
    const [editor, other] = [await lab.editor(), await lab.editor()]
    const session = await editor.newSession()
    editor.betweenTurns = true
    await other.load(session)
    await other.set(session, "mode", "plan")
    await other.set(session, "model", "lab/one")
    await other.prompt(session, "Hello")
    const { params } = await editor.until(
      (frame) => frame.params?.update?.configOptions?.[0].currentValue === "lab/one",
    )
    assert.deepEqual(values(params.update), { model: "lab/one", effort: "default", mode: "plan", approval: "ask" })
  })
})
