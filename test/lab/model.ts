// An OpenAI-compatible model on loopback that says what a test tells it to.
import { once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"

/** One piece of a reply. A function is awaited, so a test can act or pause mid-stream. */
export type Piece =
  | string
  | { reasoning: string }
  | { tool: string; input: object; pause?(): unknown }
  | { finish: string }
  | { tokens: number }
  | { make(): string }
  | (() => unknown)

/** One model call: a streamed reply, or an HTTP error. */
export type Step = string | Piece[] | { status: number; message: string; headers?: Record<string, string> }

export interface Script {
  /** Put this in a prompt, and the model plays the script: a step per call, repeating the last. */
  readonly tag: string
  readonly requests: any[]
}

const SUMMARY_HEADING = /^#{2,3} .+$/gm

export const textOf = (message) =>
  typeof message.content === "string"
    ? message.content
    : (message.content ?? []).map((part) => part.text ?? "").join("")

export async function startModel() {
  const scripts: { steps: (Step | ((request) => Step))[]; requests: any[] }[] = []
  const model = {
    url: "",
    /** Replaces the summary that compaction gets. */
    summary: undefined as Step | undefined,
    script(...steps: (Step | ((request) => Step))[]): Script {
      const requests = []
      return { tag: `[script ${scripts.push({ steps, requests }) - 1}]`, requests }
    },
    close() {
      server.closeAllConnections()
      server.close()
    },
  }

  function stepFor(request): Step {
    const asked = textOf(request.messages.at(-1))
    const headings = asked.match(SUMMARY_HEADING)
    // After a compaction the last message is the summary itself, which has the same headings.
    const resumed = request.tools?.length && asked.includes("- SUMMARY")
    if (headings && /summar/i.test(asked) && !asked.startsWith("[script") && !resumed)
      return model.summary ?? headings.map((heading) => `${heading}\n- SUMMARY\n`).join("\n")
    if (!request.tools?.length) return "Lab title"
    const said = request.messages.filter((message) => message.role === "user").map(textOf)
    const script = scripts[Number([...said.join("\n").matchAll(/\[script (\d+)\]/g)].at(-1)?.[1])]
    if (!script) return "ok"
    const step = script.steps[Math.min(script.requests.push(request), script.steps.length) - 1]
    return typeof step === "function" ? step(request) : step
  }

  const server = createServer((request, response) => {
    json(request).then(
      (body) => play(stepFor(body), response),
      () => response.destroy(),
    )
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  model.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`
  return model
}

let calls = 0

async function play(step: Step, response: ServerResponse) {
  if (typeof step === "object" && "status" in step) {
    response.writeHead(step.status, { "content-type": "application/json", ...step.headers })
    return void response.end(JSON.stringify({ error: { message: step.message }, raw: "RAW-PROVIDER-BODY" }))
  }
  response.writeHead(200, { "content-type": "text/event-stream" })
  const send = (delta, finish_reason: string | null = null, usage?) =>
    response.write(`data: ${JSON.stringify({ id: "lab", choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`)
  let finish = "stop"
  let tools = 0
  let tokens = 100
  send({ role: "assistant" })
  for (const piece of typeof step === "string" ? [step] : step) {
    if (response.destroyed) return
    if (typeof piece === "function") await piece()
    else if (typeof piece === "string") send({ content: piece })
    else if ("make" in piece) send({ content: piece.make() })
    else if ("reasoning" in piece) send({ reasoning_content: piece.reasoning })
    else if ("finish" in piece) finish = piece.finish
    else if ("tokens" in piece) tokens = piece.tokens
    else {
      const call = { name: piece.tool, arguments: JSON.stringify(piece.input) }
      const start = piece.pause ? { ...call, arguments: "{" } : call
      send({ tool_calls: [{ index: tools, id: `call_${++calls}`, type: "function", function: start }] })
      await piece.pause?.()
      if (piece.pause) send({ tool_calls: [{ index: tools, function: { arguments: call.arguments.slice(1) } }] })
      tools++
      finish = "tool_calls"
    }
  }
  send({}, finish, { prompt_tokens: tokens, completion_tokens: 10, total_tokens: tokens + 10 })
  response.end("data: [DONE]\n\n")
}
