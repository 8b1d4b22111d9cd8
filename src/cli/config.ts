// Each client's setting, with absolute paths, since an editor started from the desktop lacks the shell's PATH.
import { realpathSync } from "node:fs"
import { resolve } from "node:path"
import type { Command } from "commander"
import { locate } from "../opencode/server/locate.ts"
import type { Flags } from "./options.ts"
import { addressOf, VARIABLE } from "./setup.ts"

const NAME = "acp-opencode"
const json = (value: unknown): string => JSON.stringify(value, null, 2)
/** A string that Lua and Emacs Lisp both read as it is. */
const quoted = (word: string): string => `"${word.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`

const SETTINGS = {
  zed: {
    place: "Zed's settings.json",
    text: ([command, ...args]: string[]) =>
      json({ agent_servers: { [NAME]: { type: "custom", command, args, env: {} } } }),
  },
  jetbrains: {
    place: "~/.jetbrains/acp.json",
    text: ([command, ...args]: string[]) => json({ agent_servers: { [NAME]: { command, args, env: {} } } }),
  },
  neovim: {
    place: "your CodeCompanion set-up",
    text: (words: string[]) => `require("codecompanion").setup({
  adapters = {
    acp = {
      opencode = function()
        return require("codecompanion.adapters").extend("opencode", {
          commands = { default = { ${words.map(quoted).join(", ")} } },
        })
      end,
    },
  },
  interactions = { chat = { adapter = "opencode" } },
})`,
  },
  emacs: {
    place: "your init file, for agent-shell",
    text: (words: string[]) => `(setq agent-shell-opencode-acp-command\n      '(${words.map(quoted).join(" ")}))`,
  },
  acpx: {
    place: "~/.acpx/config.json",
    text: (argv: string[]) => json({ agents: { [NAME]: { argv } } }),
  },
}

export type Client = keyof typeof SETTINGS
export const CLIENTS = Object.keys(SETTINGS)

const PATH_FLAGS = new Set(["cwd", "trace"])

const REVIEW_HINT = "To keep or reject the agent's edits in Zed, add --review, or pick Review in a thread."

export function printConfig(client: Client, program: Command): void {
  const flags = program.opts<Flags>()
  const given = program.options.flatMap((option) => {
    const name = option.attributeName()
    if (program.getOptionValueSource(name) !== "cli" || name === "opencode" || name === "login") return []
    if (option.isBoolean()) return [`--${option.name()}`]
    const values: unknown[] =
      name === "map"
        ? (flags.map ?? []).map(({ editor, server }) => `${editor}=${server}`)
        : [program.getOptionValue(name)].flat()
    return values.flatMap((value) => [
      `--${option.name()}`,
      PATH_FLAGS.has(name) ? resolve(String(value)) : String(value),
    ])
  })
  // A password in the URL or in a header would end up in the setting.
  const attached = addressOf({ ...flags, header: undefined })
  if (given.includes("--header") && flags.header?.some((header) => header.search(VARIABLE) < 0))
    throw new Error("A setting should hold no secret. Write --header 'Name: $VARIABLE', in single quotes.")
  const binary = attached ? [] : ["--opencode", locate(flags.opencode)]
  const { place, text } = SETTINGS[client]
  console.error(`Add this to ${place}:`)
  console.log(text([process.execPath, realpathSync(process.argv[1] ?? ""), ...binary, ...given]))
  if (client === "zed" && !flags.review && !attached && !flags.shared) console.error(REVIEW_HINT)
}
