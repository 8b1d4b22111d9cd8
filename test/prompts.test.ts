import assert from "node:assert/strict"
import { join } from "node:path"
import { test } from "node:test"
import { pathToFileURL } from "node:url"
import { PIXEL } from "./lab/home.ts"
import { textOf } from "./lab/model.ts"
import { onEachMajor } from "./lab/suite.ts"

const files = {
  "a b/é 100% #1.txt": "first line\nsecond line\nthird line\n",
  "zed.txt": "from zed\n",
  "docs/inside.md": "x",
}

onEachMajor("prompts", { files }, (lab) => {
  const text = (words: string) => ({ type: "text", text: words })
  const link = (uri: string, name = "name") => ({ type: "resource_link", uri, name })
  const uriOf = (path: string) => pathToFileURL(join(lab.cwd, path)).href

  async function send(blocks: object[], params = {}, steps = ["ok"]) {
    const editor = await lab.editor()
    const session = await editor.newSession()
    const script = lab.model.script(...steps)
    const prompt = [text(`${script.tag} `), ...blocks]
    const turn = await editor.prompt(session, prompt, params)
    const messages = script.requests[0]?.messages.filter(({ role }) => role === "user") ?? []
    return {
      editor,
      session,
      script,
      prompt,
      turn,
      messages,
      heard: messages.map(textOf).join("\n").replaceAll("\\", "/"),
    }
  }

  test("mentions stay in their sentence with path and lines, and load as they were sent", async () => {
    const zed = `zed:///agent/file?path=${encodeURIComponent(join(lab.cwd, "zed.txt"))}`
    const blocks = [
      text("Compare "),
      link(`${uriOf("a b/é 100% #1.txt")}#L2:2`),
      text(" with "),
      link(zed),
      text(", see "),
      link(uriOf("docs")),
      text(" and"),
      link("https://example.com/x", "the page"),
    ]
    const { heard, editor, session, prompt } = await send(blocks)
    assert.match(
      heard,
      /Compare @a b\/é 100% #1\.txt#L2 with @zed\.txt, see @docs and the page \(https:\/\/example\.com\/x\)/,
    )
    for (const content of ["second line", "from zed", "inside.md"]) assert.ok(heard.includes(content), content)
    assert.doesNotMatch(heard, /third line/)
    assert.deepEqual((await editor.load(session)).said, prompt)
  })

  test("unsaved text arrives whole, in place of the file on disk, and images arrive", async () => {
    const unsaved = `unsaved é\n${"filler line\n".repeat(20_000)}the very end`
    const image = { type: "image", mimeType: "image/png", data: PIXEL }
    const { heard, messages, editor, session } = await send([
      { type: "resource", resource: { uri: uriOf("zed.txt"), text: unsaved } },
      image,
    ])
    assert.ok(heard.includes(unsaved) && heard.includes("@zed.txt") && !heard.includes("from zed"))
    assert.match(JSON.stringify(messages), /data:image\/png;base64/)
    assert.deepEqual((await editor.load(session)).said.slice(1), [link(uriOf("zed.txt"), "zed.txt"), image])
  })

  test("an image with no words arrives too", async () => {
    const editor = await lab.editor()
    const session = await editor.newSession()
    const script = lab.model.script("Seen")
    await editor.prompt(session, script.tag)
    assert.equal((await editor.prompt(session, [{ type: "image", mimeType: "image/png", data: PIXEL }])).text, "Seen")
    assert.match(JSON.stringify(script.requests[1].messages.at(-1)), /data:image\/png;base64/)
  })

  test("what cannot be passed on is named to the model and to the user", async () => {
    const { heard, turn } = await send([
      link(uriOf("missing.txt")),
      { type: "audio", mimeType: "audio/wav", data: "AAAA" },
      link("zed:///agent/thread/7", "Old thread"),
    ])
    assert.equal(turn.stopReason, "end_turn")
    for (const name of [/missing\.txt/, /audio\/wav/, /Old thread/])
      for (const side of [heard, turn.notices.join("\n")]) assert.match(side, name)
  })

  test("a system prompt survives compaction and resume, and belongs to one session", async () => {
    const editor = await lab.editor()
    const session = await editor.newSession({
      systemPrompt: { mode: "append", content: [text("Speak like a pirate")] },
    })
    async function systemOf(client, id) {
      const script = lab.model.script("Arr")
      await client.prompt(id, script.tag)
      return script.requests[0].messages
        .filter(({ role }) => role === "system")
        .map(textOf)
        .join("\n")
    }
    assert.match(await systemOf(editor, session), /Speak like a pirate/)
    assert.equal((await editor.prompt(session, "/compact")).stopReason, "end_turn")
    await editor.close()
    const later = await lab.editor()
    assert.doesNotMatch(JSON.stringify((await later.load(session)).said), /pirate/)
    assert.match(await systemOf(later, session), /Speak like a pirate/)
    assert.doesNotMatch(await systemOf(later, await later.newSession()), /pirate/)
  })

  const outputSchema = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] }
  for (const [how, steps] of Object.entries({
    bare: ['{"count":3}'],
    fenced: ['Here {it} is:\r\n```json\r\n{"count":3}\r\n```\r\n'],
    "at the second try": ['{"count":"three"}', '{"count":3}'],
  }))
    test(`outputSchema returns JSON that came ${how}`, async () => {
      const { turn, heard, editor, session, prompt } = await send([text("Count")], { _meta: { outputSchema } }, steps)
      assert.deepEqual(turn._meta.output, { count: 3 })
      assert.ok(heard.includes(JSON.stringify(outputSchema)))
      assert.deepEqual((await editor.load(session)).said, prompt)
    })

  test("outputSchema fails clearly on an answer that does not fit, and on a schema that is none", async () => {
    const { turn, editor, session } = await send([], { _meta: { outputSchema } }, ['{"count":"three"}'])
    assert.deepEqual([turn.error.data.errorName, turn.error.data.promptAccepted], ["output.invalid", true])
    assert.match(turn.error.message, /count/)
    for (const schema of [
      { type: "OBJECT" },
      { properties: { n: { maximum: null } } },
      "object",
      { $ref: "#/nowhere" },
    ])
      assert.equal((await editor.prompt(session, "Go", { _meta: { outputSchema: schema } })).error.code, -32602)
  })
})
