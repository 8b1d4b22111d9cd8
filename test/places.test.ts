import assert from "node:assert/strict"
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { pathToFileURL } from "node:url"
import { POSIX } from "./lab/processes.ts"
import { Relay } from "./lab/relay.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("places", { permissions: { edit: "ask" } }, (lab) => {
  const onlyOn2 = { skip: lab.major === 1 }
  const listed = async (editor, cwd) =>
    (await editor.request("session/list", { cwd })).sessions.map((each) => [each.sessionId, each.cwd])

  function repository() {
    const cwd = lab.project({ git: true, files: { "a.txt": "one\n" } })
    const git = (...args) =>
      execFileSync("git", ["-c", "user.name=Lab", "-c", "user.email=lab@localhost", ...args], { cwd, stdio: "ignore" })
    git("add", ".")
    git("commit", "-m", cwd)
    return { cwd, worktree: () => (git("worktree", "add", "-b", "other", `${cwd} tree`), `${cwd} tree`) }
  }

  test("a folder is the same under a symlink, and with any character in its name", { skip: !POSIX }, async () => {
    const cwd = join(lab.project(), "50% a+b #1 [x]? 日本")
    mkdirSync(cwd)
    symlinkSync(cwd, `${cwd} link`)
    const editor = await lab.editor()
    const session = await editor.newSession({ cwd: `${cwd} link` })
    await editor.prompt(session, lab.model.script([lab.tools.write(join(cwd, "a.txt"), "one")], "Done.").tag)
    assert.deepEqual(
      editor.asks.map(({ params }) => params.toolCall.title),
      ["Write a.txt"],
    )
    const other = await lab.editor()
    for (const spelling of [cwd, `${cwd} link`]) {
      assert.deepEqual(await listed(other, spelling), [[session, spelling]])
      assert.equal((await other.load(session, { cwd: spelling })).calls[0].locations[0].path, join(spelling, "a.txt"))
    }
  })

  test(
    "a session that moves to a worktree names its files there, and still loads where it began",
    onlyOn2,
    async () => {
      const { cwd, worktree } = repository()
      const [editor, server, tree] = [await lab.editor(), await lab.server(), worktree()]
      const session = await editor.newSession({ cwd })
      const move = () => server.api("POST", `${server.session(session)}/move`, { directory: tree })
      const script = lab.model.script([move, lab.tools.read("a.txt")], [lab.tools.edit("a.txt", "one", "two")], "Done.")
      assert.equal((await editor.prompt(session, script.tag)).stopReason, "end_turn")
      assert.deepEqual(
        [editor.asks[0].params.toolCall.locations[0].path, readFileSync(join(tree, "a.txt"), "utf8")],
        [join(tree, "a.txt"), "two\n"],
      )
      const other = await lab.editor()
      assert.deepEqual(await listed(other, cwd), [[session, cwd]])
      assert.equal((await other.load(session, { cwd })).calls[1].locations[0].path, join(tree, "a.txt"))
    },
  )

  test("a renamed folder's sessions are found and go on there, and a fork goes into a worktree", onlyOn2, async () => {
    const { cwd, worktree } = repository()
    const [editor, tree] = [await lab.editor(), worktree()]
    const session = await editor.newSession({ cwd })
    await editor.prompt(session, "Hi")
    const writing = (name: string) => lab.model.script([lab.tools.write(name, "1")], "Done.").tag
    const { sessionId: fork } = await editor.request("session/fork", { sessionId: session, cwd: tree, mcpServers: [] })
    await editor.prompt(fork, writing("fork.txt"))
    await editor.close()
    const renamed = `${cwd} renamed`
    renameSync(cwd, renamed)
    const other = await lab.editor()
    assert.deepEqual(await listed(other, renamed), [[session, renamed]])
    assert.equal((await other.load(session, { cwd: renamed })).text, "ok")
    await other.prompt(session, writing("next.txt"))
    assert.deepEqual([join(tree, "fork.txt"), join(renamed, "next.txt"), cwd].map(existsSync), [true, true, false])
  })

  test("--map translates folders, mentions, locations and diffs", { skip: !POSIX }, async () => {
    const [remote, local] = [lab.project({ files: { "a.txt": "one\n", "b.txt": "mentioned\n" } }), "/on my laptop/shop"]
    const editor = await lab.editor({ args: ["--map", `${local}=${remote}`] })
    const session = await editor.newSession({ cwd: local })
    const script = lab.model.script([lab.tools.edit("a.txt", "one", "two")], "Done.")
    const link = { type: "resource_link", uri: pathToFileURL(`${local}/b.txt`).href, name: "b.txt" }
    const { calls } = await editor.prompt(session, [{ type: "text", text: script.tag }, link])
    assert.match(JSON.stringify(script.requests[0].messages), /mentioned/)
    assert.deepEqual([calls[0].locations[0].path, calls[0].diffs[0].path], [`${local}/a.txt`, `${local}/a.txt`])
    assert.deepEqual(await listed(editor, local), [[session, local]])
  })

  test("--header reaches a proxy and stays out of the trace, and a proxy's refusal is named", async (t) => {
    const relay = await Relay.to((await lab.server()).url)
    t.after(() => relay.close())
    const trace = join(lab.home, "header.jsonl")
    const env = { GATE: "open-sesame-123", ACP_OPENCODE_SERVER: relay.url }
    relay.onRequest = (_, headers) => (headers["x-gate"] === `Token ${env.GATE}` ? undefined : 403)
    const passed = await lab.run(["--header", "X-Gate: Token $GATE", "--trace", trace, "run", `Say ${env.GATE}`], {
      env,
    })
    assert.deepEqual([passed.stdout, readFileSync(trace, "utf8").includes(env.GATE)], ["ok\n", false])
    for (const status of [403, 404, 302]) {
      relay.onRequest = () => status
      assert.match((await lab.run(["doctor"], { env })).stdout, new RegExp(`failed +server .*HTTP ${status}`))
    }
  })
})
