// A throwaway home and project in which opencode runs offline on the scripted model.
import { execFileSync } from "node:child_process"
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import { rgPath } from "@vscode/ripgrep"
import type { Major } from "./install.ts"

export const API_KEY = "sk-lab-0123456789abcdef"

export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="

/** A server that lives for seconds gains nothing from its runtime's top compiler and collector threads. */
const LIGHT = { BUN_JSC_useFTLJIT: "0", BUN_JSC_numberOfGCMarkers: "1", BUN_JSC_useConcurrentGC: "0" }

export interface HomeOptions {
  /** Effects by tool, with `shell` standing for 1.x's `bash` too. */
  permissions?: Record<string, "allow" | "ask" | "deny">
  models?: string[]
  config?: object
  /** Files of the project, by relative path. */
  files?: Record<string, string | Buffer>
}

export function write(path: string, content: string | Buffer) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
}

export function permissionsOf(major: Major, effects: NonNullable<HomeOptions["permissions"]>) {
  if (major === 2)
    return { permissions: Object.entries(effects).map(([action, effect]) => ({ action, resource: "*", effect })) }
  const { shell, ...others } = effects
  return { permission: { ...others, ...(shell && { bash: shell }) } }
}

function configuration(major: Major, baseURL: string, { permissions = {}, models = ["one", "two"] }: HomeOptions) {
  const limit = { context: 100_000, output: 10_000 }
  const each = (model) => Object.fromEntries(models.map((id) => [id, model]))
  const cost = { input: 1, output: 2 }
  const input = ["text", "image"]
  const efforts = ["low", "high"]
  if (major === 1) {
    const variants = Object.fromEntries(efforts.map((id) => [id, { reasoningEffort: id }]))
    const model = { tool_call: true, attachment: true, modalities: { input, output: ["text"] }, limit, cost, variants }
    const lab = { npm: "@ai-sdk/openai-compatible", options: { apiKey: API_KEY, baseURL }, models: each(model) }
    return { model: "lab/one", enabled_providers: ["lab"], provider: { lab }, ...permissionsOf(major, permissions) }
  }
  const variants = efforts.map((id) => ({ id, body: { reasoning_effort: id } }))
  const model = { capabilities: { tools: true, input, output: ["text"] }, limit, cost, variants }
  const lab = {
    package: "aisdk:@ai-sdk/openai-compatible",
    settings: { apiKey: API_KEY, baseURL },
    models: each(model),
  }
  return { model: "lab/one", providers: { lab }, ...permissionsOf(major, permissions) }
}

export function makeHome(major: Major, modelUrl: string, options: HomeOptions = {}) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "acp-lab-")))
  const cwd = join(home, "my projét")
  const configFolder = join(home, "config", "opencode")
  const config = { ...configuration(major, modelUrl, options), ...options.config }
  write(join(configFolder, "opencode.json"), JSON.stringify(config))
  write(join(home, "models.json"), "{}")
  if (major === 1) {
    // These make 1.x believe that its plugin package is installed, so it downloads nothing.
    const dependencies = { "@opencode-ai/plugin": "*" }
    mkdirSync(join(configFolder, "node_modules"))
    write(join(configFolder, "package.json"), JSON.stringify({ dependencies }))
    write(join(configFolder, "package-lock.json"), JSON.stringify({ packages: { "": { dependencies } } }))
  }
  mkdirSync(cwd)
  for (const [path, content] of Object.entries(options.files ?? {})) write(join(cwd, path), content)
  // opencode keeps snapshots only in a Git repository, and only tests with files need them.
  if (options.files) execFileSync("git", ["init", "--quiet"], { cwd })

  const disabled = ["MODELS_FETCH", "AUTOUPDATE", "FREE_MODELS", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"]
  const env: Record<string, string> = {
    // Without ripgrep on PATH opencode would download it.
    PATH: [dirname(rgPath), dirname(process.execPath), process.env.PATH].join(delimiter),
    ...(process.env.SystemRoot && { SystemRoot: process.env.SystemRoot }),
    HOME: home,
    USERPROFILE: home,
    ...Object.fromEntries(
      ["CONFIG", "DATA", "STATE", "CACHE"].map((x) => [`XDG_${x}_HOME`, join(home, x.toLowerCase())]),
    ),
    ...(process.env.LAB_LIGHT && LIGHT),
    OPENCODE_DB: join(home, "opencode.db"),
    OPENCODE_MODELS_PATH: join(home, "models.json"),
    ...Object.fromEntries(disabled.map((name) => [`OPENCODE_DISABLE_${name}`, "true"])),
  }
  return { home, cwd, configFolder, env }
}

/** Commands ask, and subagents may start subagents. */
export const nesting = (major: Major) => ({
  permissions: { shell: "ask" } as const,
  config:
    major === 2
      ? {
          experimental: { subagent_depth: 3 },
          agents: { general: { permissions: [{ action: "subagent", resource: "*", effect: "allow" }] } },
        }
      : { subagent_depth: 3, agent: { general: { permission: { task: "allow" } } } },
})
