// The least that a Node program can do for a turn on opencode 2: no library, no check, no recovery and no lock.
const { request } = require("node:http")
const { createInterface } = require("node:readline")

const [url, auth] = [process.argv.at(-1), `opencode:${process.env.OPENCODE_PASSWORD}`]
const headers = { "content-type": "application/json" }
const send = (frame) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`)
const post = (path, body, onData = () => {}) =>
  request(url + path, { method: "POST", auth, headers }, (response) => response.on("data", onData)).end(
    JSON.stringify(body),
  )
let prompt

function hear(line) {
  if (!line.startsWith("data:")) return
  const { type, data } = JSON.parse(line.slice(5))
  const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: data?.delta } }
  if (type === "session.text.delta") send({ method: "session/update", params: { sessionId: data.sessionID, update } })
  if (type === "session.execution.succeeded") send({ id: prompt, result: { stopReason: "end_turn" } })
}

request(`${url}/api/event`, { auth }, (input) => createInterface({ input }).on("line", hear)).end()
createInterface({ input: process.stdin })
  .on("close", () => process.exit())
  .on("line", (line) => {
    const { id, method, params } = JSON.parse(line)
    if (method === "initialize") return send({ id, result: { protocolVersion: 1 } })
    if (method === "session/new")
      return post("/api/session", { location: { directory: params.cwd } }, (body) =>
        send({ id, result: { sessionId: JSON.parse(body).data.id } }),
      )
    prompt = id
    post(`/api/session/${params.sessionId}/prompt`, { text: params.prompt[0].text })
  })
