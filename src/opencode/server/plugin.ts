// Makes a private server load our plugin, beside the user's own configuration.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { homedir, tmpdir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { ancestorsOf, globalFolder, parsed, readConfig } from "../config/files.ts"

export interface PluginLoading {
  readonly env: NodeJS.ProcessEnv
  /** To be called before the server first hears of a folder. */
  beforeFolder?(this: void, cwd: string): void
  end?(): void
}

/** The user's own content stays. If that is broken, opencode should say so and not get ours in its place. */
function withEntry(key: string, entry: unknown): PluginLoading {
  const { content, problem } = parsed("", process.env.OPENCODE_CONFIG_CONTENT ?? "")
  const listed = [content[key] ?? [], [entry]].flat()
  return { env: problem ? {} : { OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...content, [key]: listed }) } }
}

/** With any plugin, opencode 1 waits until it has installed a package of its own into each configuration folder. */
function wouldWait(cwd: string): boolean {
  const found = [...ancestorsOf(cwd), homedir()].map((folder) => join(folder, ".opencode")).filter(existsSync)
  return [globalFolder(), ...found, process.env.OPENCODE_CONFIG_DIR ?? []].flat().some((folder) => {
    const locked = Object(Object(readConfig(join(folder, "package-lock.json"))?.content.packages)[""])
    const wanted = Object(readConfig(join(folder, "package.json"))?.content.dependencies)
    const missing = ["@opencode-ai/plugin", ...Object.keys(wanted)].some((name) => !locked.dependencies?.[name])
    return missing || !existsSync(join(folder, "node_modules"))
  })
}

export function loadPlugin(folder: string | undefined, major: 1 | 2): PluginLoading {
  if (folder === undefined) return { env: {} }
  const alone = !process.env.OPENCODE_CONFIG_CONTENT
  if (major === 2) return withEntry("plugins", { package: folder, options: { alone } })
  const url = pathToFileURL(join(folder, "index.js")).href
  if (process.env.OPENCODE_CONFIG)
    return wouldWait(process.cwd())
      ? { env: {} }
      : withEntry("plugin", [url, { ours: alone ? "OPENCODE_CONFIG_CONTENT" : "" }])

  // opencode 1 reads this file anew for each folder.
  const file = join(mkdtempSync(join(tmpdir(), "acp-opencode-")), "opencode.json")
  const seen = new Set<string>()
  const beforeFolder = (cwd: string): void => {
    if (seen.has(cwd)) return
    const plugin = [...seen.add(cwd)].some(wouldWait) ? [] : [[url, { ours: "OPENCODE_CONFIG" }]]
    writeFileSync(file, JSON.stringify({ $schema: "https://opencode.ai/config.json", plugin }))
  }
  beforeFolder(process.cwd())
  return {
    env: { OPENCODE_CONFIG: file },
    beforeFolder,
    end: () => rmSync(join(file, ".."), { recursive: true, force: true }),
  }
}
