// Checks an agent's frames against the SDK's JSON Schemas.
import { createRequire } from "node:module"
import { Ajv2020 } from "ajv/dist/2020.js"

const ajv = new Ajv2020({ strict: false, validateFormats: false, discriminator: false, code: { optimize: false } })
const definitions = {}

function definitionsOf(protocol: number) {
  if (!definitions[protocol]) {
    const { $defs } = createRequire(import.meta.url)(
      `@agentclientprotocol/sdk/schema/v${protocol}/schema.unstable.json`,
    )
    ajv.addSchema({ $defs }, `v${protocol}`)
    definitions[protocol] = Object.entries<any>($defs)
  }
  return definitions[protocol]
}

/** `answers` is the method of the request that a response belongs to. */
export function problemWith(protocol: number, frame, answers?: string): string | undefined {
  if (frame.jsonrpc !== "2.0") return "not JSON-RPC 2.0"
  const method = frame.method ?? answers
  const suffix = frame.method ? ("id" in frame ? "Request" : "Notification") : "Response"
  const named = definitionsOf(protocol).find(([name, schema]) => schema["x-method"] === method && name.endsWith(suffix))
  const name = frame.error ? "Error" : named?.[0]
  // Responses to extensions have no schema; all that the agent itself starts must have one.
  if (!name) return frame.method && frame.method !== "_acp-opencode/exit" ? `${method} is not in the schema` : undefined
  const validate = ajv.getSchema(`v${protocol}#/$defs/${name}`)!
  return validate(frame.error ?? frame.params ?? frame.result)
    ? undefined
    : `${name}: ${ajv.errorsText(validate.errors?.slice(0, 3))}`
}
