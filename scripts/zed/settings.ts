// Zed's settings and key bindings for a driven run.
import { join } from "node:path"
import { write } from "../../test/lab/home.ts"

const AGENT = "acp-opencode"

/** Zed's own bindings are used where they serve, since its buttons show them in pictures. */
const BOUND = {
  togglePanelFocus: "ctrl+question",
  history: "ctrl+shift+h",
  paste: "ctrl+shift+v",
  keepAll: "shift+alt+y",
  rejectAll: "shift+alt+z",
  review: "ctrl+shift+r",
  toggleFileTree: "ctrl+b",
  quit: "ctrl+q",
}

const ACTIONS = {
  once: "agent::AllowOnce",
  always: "agent::AllowAlways",
  reject: "agent::RejectOnce",
  focusFile: ["workspace::ActivatePane", 0],
  newThread: ["agent::NewExternalAgentThread", { agent: { custom: { name: AGENT } } }],
  copyPath: "workspace::CopyPath",
  copyLocation: "editor::CopyFileLocation",
}

/** Each action gets a chord that Zed leaves free. Zed and xdotool spell it differently. */
const chord = (index: number) => ["ctrl", "alt", "super", String.fromCharCode(97 + index)]

export const KEYS: Record<string, string> = {
  ...BOUND,
  ...Object.fromEntries(Object.keys(ACTIONS).map((name, index) => [name, chord(index).join("+")])),
}

const OFFLINE = {
  telemetry: { diagnostics: false, metrics: false },
  auto_update: false,
  auto_install_extensions: { html: false },
  enable_language_server: false,
  prettier: { allowed: false },
  edit_predictions: { provider: "none" },
}

const TYPE_AS_TOLD = {
  use_autoclose: false,
  auto_indent: false,
  extend_comment_on_newline: false,
  extend_list_on_newline: false,
  show_completions_on_input: false,
}

const STILL_AND_PLAIN = {
  session: { trust_all_worktrees: true },
  cursor_blink: false,
  theme: "One Dark",
  diff_view_style: "unified",
  title_bar: { show_sign_in: false, show_onboarding_banner: false },
  git: { inline_blame: { enabled: false } },
}

export function writeSettings(configHome: string, [command, ...args]: string[], env: object, more: any) {
  const settings = {
    ...OFFLINE,
    ...TYPE_AS_TOLD,
    ...STILL_AND_PLAIN,
    ...more,
    // A notification is a window of its own, and would take the keyboard.
    agent: { notify_when_agent_waiting: "never", default_width: 560, ...more.agent },
    agent_servers: { [AGENT]: { type: "custom", command, args, env } },
  }
  const bindings = Object.fromEntries(Object.values(ACTIONS).map((action, index) => [chord(index).join("-"), action]))
  write(join(configHome, "zed", "settings.json"), JSON.stringify(settings))
  write(join(configHome, "zed", "keymap.json"), JSON.stringify([{ bindings }]))
}
