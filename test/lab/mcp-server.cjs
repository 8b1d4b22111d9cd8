// An MCP server with the tools `whoami` and `wipe`, on stdio, or on HTTP when it is required as a module.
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
  const { IDENTITY, PID_FILE, SILENT } = process.env
  if (PID_FILE) writeFileSync(PID_FILE, String(process.pid))
  require("node:readline")
    .createInterface({ input: process.stdin })
    .on("line", (line) => {
      const reply = answer(JSON.parse(line), IDENTITY)
      if (reply && !SILENT) console.log(reply)
    })
}
