import assert from "node:assert/strict"
import { spawn } from "node:child_process"
import { Readable, Writable } from "node:stream"
import { test } from "node:test"
import { ClientSideConnection, ndJsonStream } from "@zed-industries/agent-client-protocol"
import { OURS } from "./lab/editor.ts"
import { eventually } from "./lab/processes.ts"
import { PASSWORD } from "./lab/server.ts"
import { onEachMajor } from "./lab/suite.ts"

onEachMajor("newer and older protocols", { permissions: { shell: "ask" } }, (lab) => {
  const opening = () => ({ cwd: lab.cwd, mcpServers: [] })
  const words = (text: string) => [{ type: "text", text }]

  test("ACP 2 runs a command with a key once, also after a restart", async () => {
    const script = lab.model.script("Ran.")
    const cwd = lab.project({
      config: { [lab.major === 2 ? "commands" : "command"]: { once: { template: script.tag } } },
    })
    const [first, second] = await Promise.all([1, 2].map(() => lab.editor({ protocol: 2 })))
    const sessionId = await first.newSession({ cwd })
    const { messageId } = (await first.prompt(sessionId, "/once", { idempotencyKey: "k" })) as any
    await second.load(sessionId, { cwd })
    const again = await second.request("session/prompt", {
      sessionId,
      prompt: [{ type: "text", text: "/once" }],
      idempotencyKey: "k",
    })
    assert.deepEqual([again.messageId, script.requests.length], [messageId, 1])
  })

  test("ACP 2 reports its states, and runs a prompt with a key once, also after a restart", async () => {
    const editor = await lab.editor({ protocol: 2 })
    const sessionId = await editor.newSession()
    const script = lab.model.script([lab.tools.shell("echo hi")], "Done")
    const again = (client) =>
      client.request("session/prompt", { sessionId, prompt: words(script.tag), idempotencyKey: "key" })
    const [turn, retry] = await Promise.all([
      editor.prompt(sessionId, script.tag, { idempotencyKey: "key" }),
      again(editor),
    ])
    assert.deepEqual(
      turn.of("state_update").map(({ state }) => state),
      ["running", "requires_action", "running"],
    )
    assert.deepEqual(
      [turn.stopReason, turn.said, turn.of("user_message")[0].messageId],
      ["end_turn", words(script.tag), retry.messageId],
    )
    const later = await lab.editor({ protocol: 2 })
    const replayed = await later.load(sessionId)
    assert.deepEqual(replayed.updates.slice(-2), [
      { sessionUpdate: "replay_complete" },
      { sessionUpdate: "state_update", state: "idle", background: [] },
    ])
    assert.deepEqual([await again(later), script.requests.length], [retry, 2])
  })

  test("an editor built on the SDK's 0.4.5 can set a model, run a turn with an ask, and load it", async (t) => {
    // It logs each kind of update that is newer than itself.
    t.mock.method(console, "error", () => {})
    const child = spawn(OURS[0], [OURS[1], "--server", (await lab.server()).url], {
      env: { ...lab.env, OPENCODE_PASSWORD: PASSWORD },
    })
    t.after(() => child.kill())
    const seen: string[] = []
    const client = {
      requestPermission: async ({ options }) =>
        ({ outcome: { outcome: "selected", optionId: options[0].optionId } }) as const,
      sessionUpdate: async ({ update }) => void seen.push(update.content?.text ?? update.status ?? ""),
    }
    const agent = new ClientSideConnection(
      () => client,
      ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as any),
    )
    await agent.initialize({ protocolVersion: 1, clientCapabilities: {} })
    const { sessionId, models, modes } = await agent.newSession(opening())
    assert.deepEqual([models?.currentModelId, modes?.currentModeId], ["lab/one", "build"])
    await agent.setSessionModel({ sessionId, modelId: "lab/two" })
    const script = lab.model.script([lab.tools.shell("echo hi")], "Done")
    assert.equal((await agent.prompt({ sessionId, prompt: words(script.tag) as any })).stopReason, "end_turn")
    assert.equal(script.requests[0].model, "two")
    await agent.loadSession({ sessionId, ...opening() })
    await eventually(
      () =>
        seen.filter((word) => word && word !== "in_progress" && word !== "pending").join() ===
        `completed,Done,${script.tag},completed,Done`,
      `it has shown the turn twice`,
    )
  })
})
