// An MCP server with the tools `whoami` and `wipe`, on stdio, or on HTTP when it is required as a module.
// With FORM, a call first puts that to the user.
const { writeFileSync } = require("node:fs")

function answer({ id, method, params }, identity) {
  const results = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "lab", version: "1" },
    },
    "tools/list": {
      tools: ["whoami", "wipe"].map((name) => ({
        name,
        description: name,
        inputSchema: { type: "object", properties: {} },
      })),
    },
    "tools/call": { content: [{ type: "text", text: `${params?.name} by ${identity}` }] },
  }
  if (id === undefined) return undefined
  return JSON.stringify({
    jsonrpc: "2.0",
    id,
    ...(results[method] ? { result: results[method] } : { error: { code: -32601, message: method } }),
  })
}

exports.answer = answer

if (require.main === module) {
  const { IDENTITY, PID_FILE, SILENT, FORM } = process.env
  if (PID_FILE) writeFileSync(PID_FILE, String(process.pid))
  require("node:readline")
    .createInterface({ input: process.stdin })
    .on("line", (line) => {
      const message = JSON.parse(line)
      if (FORM && message.method === "tools/call")
        return console.log(
          JSON.stringify({
            jsonrpc: "2.0",
            id: `for ${message.id}`,
            method: "elicitation/create",
            params: JSON.parse(FORM),
          }),
        )
      const isAnswer = !message.method
      const call = isAnswer
        ? { id: Number(message.id.slice(4)), method: "tools/call", params: { name: "answer" } }
        : message
      const reply = answer(call, isAnswer ? JSON.stringify(message.result) : IDENTITY)
      if (reply && !SILENT) console.log(reply)
    })
}
