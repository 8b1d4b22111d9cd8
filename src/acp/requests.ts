// What the editor sends, in the session's own types. Both protocol versions fit the shapes here.
import type { ContentBlock } from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Task } from "../session/ports/backend.ts"
import type { McpServer } from "../session/ports/mcp.ts"
import type { Block } from "../session/model/content.ts"
import { Failure, invalid } from "../session/model/failure.ts"
import type { Budget, Setup } from "../session/ports/requests.ts"
import { absolute, isAbsolute } from "../session/model/paths.ts"
import { keepMcpSetting, keepSecret, keepSecretsOf } from "../session/model/secrets.ts"

export type Meta = Readonly<Record<string, unknown>> | null | undefined
export type Typed = { readonly type: string }
type Pairs = readonly { readonly name: string; readonly value: string }[]

interface WireServer {
  readonly type?: string
  readonly name?: unknown
  readonly command?: unknown
  readonly url?: unknown
}

export interface SetupParams {
  readonly cwd: string
  readonly additionalDirectories?: readonly string[]
  readonly mcpServers?: readonly WireServer[]
  readonly systemPrompt?: { readonly mode: string; readonly content: readonly Typed[] } | null
  readonly configOptions?: readonly { readonly configId: string; readonly type?: string; readonly value: unknown }[]
  readonly _meta?: Meta
}

const MAX_SYSTEM_PROMPT_KIB = 250

/** Runs checks that throw a `Failure`. */
export const checked = <A>(check: () => A): Task<A> =>
  Effect.try({ try: check, catch: (cause) => (cause instanceof Failure ? cause : invalid(String(cause))) })

export function folderOf(path: string, field = "cwd"): string {
  if (!isAbsolute(path)) throw invalid(`${field} must be an absolute path, and ${JSON.stringify(path)} is not.`)
  return absolute(path, ".")
}

export function blocksOf(prompt: readonly Typed[]): Block[] {
  const blocks = prompt.map((block) => blockOf(block as ContentBlock))
  if (blocks.every((block) => block.type === "text" && block.text.trim() === "")) throw invalid("The prompt is empty.")
  return blocks
}

function blockOf(block: ContentBlock): Block {
  switch (block.type) {
    case "text":
      return { type: "text", text: block.text }
    case "resource_link":
      return { type: "link", uri: block.uri, name: block.name }
    case "audio":
      return { type: "media", mime: block.mimeType, base64: block.data }
    case "image":
      if (!block.data && block.uri) return { type: "link", uri: block.uri, name: "image" }
      return { type: "media", mime: block.mimeType, base64: block.data, uri: block.uri ?? undefined }
    case "resource": {
      const { resource } = block
      if ("text" in resource) return { type: "excerpt", uri: resource.uri, text: resource.text }
      return {
        type: "media",
        mime: resource.mimeType ?? "application/octet-stream",
        base64: resource.blob,
        uri: resource.uri,
      }
    }
    default:
      throw invalid(`A prompt cannot hold content of type "${(block as Typed).type}".`)
  }
}

export function contentOf(block: Block): ContentBlock {
  switch (block.type) {
    case "text":
      return block
    case "link":
      return { type: "resource_link", uri: block.uri, name: block.name }
    case "excerpt":
      return { type: "resource", resource: { uri: block.uri, text: block.text } }
    case "media":
      if (block.mime.startsWith("image/"))
        return { type: "image", mimeType: block.mime, data: block.base64, uri: block.uri }
      return {
        type: "resource",
        resource: { uri: block.uri ?? "attachment:", mimeType: block.mime, blob: block.base64 },
      }
  }
}

export function setupOf({
  cwd,
  additionalDirectories = [],
  mcpServers = [],
  configOptions = [],
  ...rest
}: SetupParams): Setup {
  const servers = mcpServers.map(serverOf)
  const twice = servers.find(({ name }, index) => servers.findIndex((other) => other.name === name) < index)
  if (twice) throw invalid(`Two MCP servers are named "${twice.name}".`)
  const repeated = configOptions.find(
    ({ configId }, index) => configOptions.findIndex((other) => other.configId === configId) < index,
  )
  if (repeated) throw invalid(`configOptions sets "${repeated.configId}" twice.`)
  // acpx sends --max-turns and --allowed-tools under the names of Claude's adapter.
  const { maxTurns, allowedTools } = Object(Object(rest._meta?.claudeCode).options) as Record<string, unknown>
  if (
    allowedTools !== undefined &&
    !(Array.isArray(allowedTools) && allowedTools.every((tool) => typeof tool === "string"))
  )
    throw invalid("allowedTools must be a list of tools' names.")
  return {
    budget: budgetOf({ maxSteps: maxTurns }),
    tools: allowedTools && { deny: [], only: allowedTools },
    cwd: folderOf(cwd),
    directories: additionalDirectories.map((path) => folderOf(path, "additionalDirectories")),
    servers,
    systemPrompt: systemPromptOf(rest),
    choices: configOptions.map(({ configId, type = "id", value }) => ({
      option: configId,
      value: type === "id" ? value : { type, value },
    })),
  }
}

function serverOf(server: WireServer): McpServer {
  const {
    name,
    command,
    url,
    args = [],
    env = [],
    headers = [],
  } = server as WireServer & { args?: string[]; env?: Pairs; headers?: Pairs }
  const named = (pairs: Pairs): Record<string, string> =>
    Object.fromEntries(pairs.map((pair) => [pair.name, pair.value]))
  keepSecretsOf(named(env))
  for (const { value } of env) keepMcpSetting(value)
  for (const { value } of headers) keepSecret(value)
  if (typeof command === "string")
    return { type: "local", name: String(name), command: [command, ...args], environment: named(env) }
  if (typeof url === "string") return { type: "remote", name: String(name), url, headers: named(headers) }
  throw invalid(
    `The MCP server "${String(name)}" has the transport "${server.type}", and only stdio, http and sse work.`,
  )
}

function systemPromptOf({ systemPrompt, _meta }: Pick<SetupParams, "systemPrompt" | "_meta">): string | undefined {
  if (systemPrompt && systemPrompt.mode !== "append") throw invalid('systemPrompt.mode must be "append".')
  // acpx sends `{ append }`. Its plain string asks for a replacement, which opencode cannot do, and is added too.
  const appended = (_meta?.systemPrompt as { append?: unknown } | undefined)?.append ?? _meta?.systemPrompt
  const texts =
    systemPrompt?.content.map((block) => block.type === "text" && (block as { text?: unknown }).text) ??
    [appended ?? []].flat()
  if (texts.some((text) => typeof text !== "string")) throw invalid("A system prompt can hold only text.")
  const text = texts.join("\n\n")
  if (Buffer.byteLength(JSON.stringify(text)) > MAX_SYSTEM_PROMPT_KIB * 1024)
    throw invalid(`The system prompt is longer than ${MAX_SYSTEM_PROMPT_KIB} KiB.`)
  return texts.length > 0 ? text : undefined
}

export function budgetOf(meta: Meta): Budget {
  const limit = (key: keyof Budget, whole: boolean, most = Number.MAX_SAFE_INTEGER): number | undefined => {
    const value = meta?.[key] ?? undefined
    if (
      value === undefined ||
      (typeof value === "number" && value > 0 && value <= most && (!whole || Number.isInteger(value)))
    )
      return value
    throw invalid(`_meta.${key} must be a ${whole ? "whole " : ""}number above 0.`)
  }
  return {
    timeout: limit("timeout", true, 2 ** 31 - 1),
    maxSteps: limit("maxSteps", true),
    maxCost: limit("maxCost", false),
  }
}

export function aliasOf(meta: Meta): string | undefined {
  const alias = meta?.sessionId ?? undefined
  if (alias === undefined || (typeof alias === "string" && alias !== "" && alias.length <= 255)) return alias
  throw invalid("_meta.sessionId must be a string of 1 to 255 characters.")
}
