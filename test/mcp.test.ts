import assert from "node:assert/strict"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import { join } from "node:path"
import { json } from "node:stream/consumers"
import { test } from "node:test"
import { answer } from "./lab/mcp-server.cjs"
import { callTool, serversIn, stdioServer } from "./lab/mcp.ts"
import { gone } from "./lab/processes.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("MCP", { permissions: { notes_wipe: "deny" } }, (lab) => {
  async function call(editor, session, tool = "whoami", server?: string) {
    const script = lab.model.script(callTool(lab, tool, server), "Done")
    const { calls } = await editor.prompt(session, script.tag)
    return { ...calls[0], servers: serversIn(script.requests[0]) }
  }

  test("servers belong to their session, also under one name, and stop on close", async () => {
    const editor = await lab.editor()
    const without = await editor.newSession()
    const pidFile = join(lab.home, "mcp.pid")
    const a = await editor.newSession({ mcpServers: [stdioServer("notes", { IDENTITY: "A", PID_FILE: pidFile })] })
    const b = await editor.newSession({ mcpServers: [stdioServer("notes", { IDENTITY: "B" })] })
    const [inA, inB] = await Promise.all([call(editor, a), call(editor, b)])
    assert.deepEqual(
      [inA.title, inA.status, inA.servers.length, inB.servers.length],
      ["whoami (notes)", "completed", 1, 1],
    )
    assert.match(inA.words, /whoami by A/)
    assert.match(inB.words, /whoami by B/)
    for (const session of [b, without])
      assert.doesNotMatch((await call(editor, session, "whoami", inA.servers[0])).words, /by A/)
    assert.doesNotMatch((await call(editor, a, "wipe")).words, /wipe by/, "the user's deny rule holds")

    const fork = await editor.request("session/fork", {
      sessionId: b,
      cwd: lab.cwd,
      mcpServers: [stdioServer("forked", { IDENTITY: "F" })],
    })
    const asked = lab.model.script("ok")
    await editor.prompt(fork.sessionId, asked.tag)
    const own = serversIn(asked.requests[0]).find((name) => name.startsWith("fork"))
    assert.match((await call(editor, fork.sessionId, "whoami", own)).words, /whoami by F/)

    await editor.request("session/close", { sessionId: a })
    await gone(Number(readFileSync(pidFile, "utf8")))
  })

  test("an HTTP server gets its headers", async (t) => {
    const server = createServer(async (request, response) => {
      if (request.method !== "POST") return response.writeHead(405).end()
      const reply = answer(await json(request), request.headers["x-who"])
      return response.writeHead(reply ? 200 : 202, { "content-type": "application/json" }).end(reply)
    })
    await once(server.listen(0, "127.0.0.1"), "listening")
    t.after(() => server.close().closeAllConnections())
    const editor = await lab.editor()
    const web = {
      type: "http",
      name: "web",
      url: `http://127.0.0.1:${(server.address() as any).port}/mcp`,
      headers: [{ name: "x-who", value: "Web" }],
    }
    assert.match((await call(editor, await editor.newSession({ mcpServers: [web] }))).words, /whoami by Web/)
  })

  test("a broken or silent server is named once, and fails nothing", async () => {
    const editor = await lab.editor()
    const broken = { name: "broken", command: join(lab.home, "no-such-program"), args: [], env: [] }
    const session = await editor.newSession({ mcpServers: [broken, stdioServer("silent", { SILENT: "1" })] })
    const [first, second] = [await editor.prompt(session, "Hello"), await editor.prompt(session, "Again")]
    assert.deepEqual([first.stopReason, second.stopReason, second.notices], ["end_turn", "end_turn", []])
    assert.match(first.notices.join("\n"), /"broken", as it failed.*\n.*"silent", as it did not answer within 5 s/)
  })
})
