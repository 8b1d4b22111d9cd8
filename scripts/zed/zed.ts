// Drives real Zed, with our built command as its agent. Importing this file restarts the script without a network.
import { execFileSync } from "node:child_process"
import { copyFileSync, existsSync, mkdirSync, readFileSync, statSync } from "node:fs"
import { basename, join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { OURS } from "../../test/lab/editor.ts"
import { write, type HomeOptions } from "../../test/lab/home.ts"
import { opencodeBinary, root } from "../../test/lab/install.ts"
import { startLab } from "../../test/lab/lab.ts"
import type { Step } from "../../test/lab/model.ts"
import { eventually } from "../../test/lab/processes.ts"
import { Shown } from "../../test/lab/shown.ts"
import { zedApp } from "./app.ts"
import { installZed, requirePrograms } from "./install.ts"
import { goOffline } from "./offline.ts"
import { startScreen } from "./screen.ts"
import { KEYS, writeSettings } from "./settings.ts"
import { followTrace } from "./trace.ts"
import { startUntagged } from "./untagged.ts"

await goOffline(() => {
  requirePrograms()
  installZed()
  opencodeBinary(2)
})

export const PICTURES = join(root, ".lab", "pictures")

export interface ZedOptions extends HomeOptions {
  /** The agent's flags. */
  args?: string[]
  /** Another agent, such as another checkout's. It must write the trace that `ACP_OPENCODE_TRACE` names. */
  command?: string[]
  env?: Record<string, string>
  /** Zed's settings. */
  settings?: object
  /** The name of the project's folder. */
  project?: string
  /** The name of the files that a failure leaves. */
  failure?: string
  size?: [number, number]
}

type Steps = (Step | ((request) => Step))[]

/** Starts Zed on a new project, with no thread yet. If `use` fails, a picture, Zed's log and the trace are kept. */
export async function withZed(options: ZedOptions, use: (zed: Zed) => unknown) {
  const zed = await prepare(options)
  try {
    await zed.start()
    await use(zed)
  } catch (error) {
    console.error(`See ${await zed.keepEvidence(options.failure ?? "failure")}, and the log and trace beside it.`)
    throw error
  } finally {
    await zed.close()
  }
}

export type Zed = Awaited<ReturnType<typeof prepare>>

async function prepare(options: ZedOptions) {
  const { args = [], command = OURS, env, settings = {}, project, size = [1280, 800], files } = options
  const lab = await startLab(2, { ...options, files: undefined })
  const cwd = project ? join(lab.home, project) : lab.cwd
  mkdirSync(cwd, { recursive: true })
  for (const [path, content] of Object.entries(files ?? {})) write(join(cwd, path), content)
  execFileSync("git", ["init", "--quiet", "--initial-branch=main"], { cwd, env: lab.env })

  const tracePath = join(lab.home, "trace.jsonl")
  // Zed gives an agent a login shell's PATH, on which opencode would miss ripgrep.
  const agentEnv = { ...lab.env, ACP_OPENCODE_OPENCODE: opencodeBinary(2), ACP_OPENCODE_TRACE: tracePath, ...env }
  writeSettings(lab.env.XDG_CONFIG_HOME, [...command, ...args], agentEnv, settings)
  const trace = followTrace(tracePath)
  const model = await startUntagged(lab)
  const screen = await startScreen(lab.home, size)
  const app = zedApp(lab.env, screen.display)

  const inPanel = (...keys: string[]) => screen.press(KEYS.focusFile, KEYS.togglePanelFocus, ...keys)
  const openAsk = () => trace.calls("session/request_permission").findLast((ask) => !trace.responseTo(ask))

  /** Does something in Zed, and gives the request that Zed sends for it. */
  async function causing(method: string, act: () => unknown) {
    const from = trace.frames().length
    await act()
    return trace.call(method, from)
  }

  /** Repeats an act until it works. Zed drops the keys for what it has yet to load, and gives no sign of loading. */
  function insist(act: () => Promise<unknown>, worked: () => unknown, what: string) {
    return eventually(() => act().then(() => eventually(worked, what, 5000).catch(() => false)), what, 30_000)
  }

  async function resultOf(request) {
    const { result, error } = await trace.response(request)
    if (error) throw new Error(`${request.method}: ${error.message}`)
    return result
  }

  async function shownFor(request) {
    const { result, error, index } = await trace.response(request)
    const frames = trace.frames().slice(request.index, index)
    const paramsOf = (name: string) => frames.filter(({ method }) => method === name).map(({ params }) => params)
    const updates = paramsOf("session/update").filter(({ sessionId }) => sessionId === request.params.sessionId)
    const [asks, writes] = ["session/request_permission", "fs/write_text_file"].map(paramsOf)
    return Object.assign(new Shown(updates.map(({ update }) => update)), result, { error, asks, writes })
  }

  /** The agent hears nothing of the bar, so only the screen tells when Zed has worked out a diff or undone it. */
  async function onReviewBar(key: string) {
    await zed.still()
    await inPanel(key)
    await zed.still()
  }

  const zed = {
    lab,
    cwd,
    screen,
    trace,

    async start() {
      app.start(cwd)
      await eventually(async () => (await screen.title()).includes(basename(cwd)), "Zed shows the project", 60_000)
      await zed.still()
    },

    async restart() {
      await app.stop(() => screen.press(KEYS.quit))
      await zed.start()
    },

    /** Gives the session's id. */
    async newThread(): Promise<string> {
      const from = trace.frames().length
      await insist(
        () => screen.press(KEYS.newThread),
        () => trace.frames().length > from,
        "the agent has started",
      )
      return (await resultOf(await trace.call("session/new", from))).sessionId
    },

    /** Sends a prompt, for which the model plays the steps, and does not wait for the turn. */
    async send(text: string, ...steps: Steps) {
      const { requests } = model.script(text, ...(steps.length > 0 ? steps : ["ok"]))
      // The message box appears some time after the session does.
      const pasteAndCopy = [KEYS.focusFile, KEYS.togglePanelFocus, "ctrl+a", KEYS.paste, "ctrl+a", "ctrl+c"]
      const isPasted = async () => (await screen.copied(pasteAndCopy, 5000, text)) === text
      await eventually(isPasted, "the prompt is in the message box", 30_000)
      const request = await causing("session/prompt", () => screen.press("Return"))
      return { requests, ended: async () => Object.assign(await shownFor(request), { requests }) }
    },

    /** Gives the whole turn: what was shown, `stopReason` or `error`, `asks`, `writes` and the model's `requests`. */
    prompt: async (text: string, ...steps: Steps) => (await zed.send(text, ...steps)).ended(),

    /** Waits for an open permission request, and gives its params. */
    ask: async () => (await eventually(openAsk, "the agent asks for permission", 30_000)).params,

    /** Presses the dialog's button, and gives the outcome that Zed sent. */
    async answer(button: "once" | "always" | "reject") {
      const ask = await eventually(openAsk, "the agent asks for permission", 30_000)
      await insist(
        () => inPanel(KEYS[button]),
        () => trace.responseTo(ask),
        "Zed answers the request",
      )
      return (await resultOf(ask)).outcome
    },

    cancel: () => causing("session/cancel", () => inPanel("Escape")),

    /** Picks a thread from Zed's history, by default the last one prompted, and gives what the agent replayed. */
    async reopenThread(sessionId = trace.calls("session/prompt").at(-1).params.sessionId) {
      // Only a thread of our agent leads to its history, and Zed does not load a thread that it still holds.
      await zed.newThread()
      await zed.still()
      await inPanel(KEYS.history)
      await zed.still()
      const { sessions } = await resultOf(trace.calls("session/list").at(-1))
      const row = sessions.findIndex((session) => session.sessionId === sessionId)
      if (row < 0) throw new Error(`${sessionId} is not in Zed's history`)
      const request = await causing("session/load", () => screen.press(...Array(row).fill("Down"), "Return"))
      if (request.params.sessionId !== sessionId) throw new Error(`Zed opened ${request.params.sessionId} instead`)
      await resultOf(request)
      return shownFor(request)
    },

    keepAll: () => onReviewBar(KEYS.keepAll),
    rejectAll: () => onReviewBar(KEYS.rejectAll),
    /** Opens the diff of the edits that await review. */
    review: () => onReviewBar(KEYS.review),
    toggleFileTree: () => screen.press(KEYS.toggleFileTree),

    /** Makes a file the active tab, with the keyboard in it. */
    async open(path: string) {
      await app.open(join(cwd, path))
      const isActive = async () => (await screen.copied([KEYS.focusFile, KEYS.copyPath], 2000)) === join(cwd, path)
      await eventually(isActive, `${path} is the active tab`)
    },

    /** Types at the end of a file, and does not save. Zed starts a new line with the indentation of the last. */
    async type(path: string, text: string) {
      await zed.open(path)
      await screen.press("ctrl+End")
      await screen.type(text)
      // Zed takes keys in order, so once it has copied it has typed.
      await zed.buffer(path)
    },

    /** A file's text in Zed, saved or not. It moves the cursor to the start. */
    async buffer(path: string) {
      await zed.open(path)
      const text = await screen.copied(["ctrl+a", "ctrl+c", "ctrl+Home"])
      if (text === undefined) throw new Error(`Zed did not copy the text of ${path}`)
      if (text !== "\n") return text
      // With nothing to select Zed copies an empty line.
      return (await screen.copied(["ctrl+End", KEYS.copyLocation]))?.endsWith(":1") ? "" : text
    },

    disk: (path: string) => readFileSync(join(cwd, path), "utf8"),

    async save(path: string) {
      await zed.open(path)
      const stamp = () => statSync(join(cwd, path)).mtimeMs
      const before = stamp()
      await screen.press("ctrl+s")
      await eventually(() => stamp() !== before, `${path} is saved`)
    },

    /** Waits until the screen stops changing. A spinner never does, so this gives up quietly. */
    async still(ms = 3000) {
      for (let end = Date.now() + ms, last; Date.now() < end; await sleep(300)) {
        const now = await screen.signature()
        if (now === last) return
        last = now
      }
    },

    /** Gives the path of the picture. */
    async picture(name: string) {
      mkdirSync(PICTURES, { recursive: true })
      await zed.still()
      await screen.picture(join(PICTURES, `${name}.png`))
      return join(PICTURES, `${name}.png`)
    },

    async keepEvidence(name: string) {
      const picture = await zed.picture(name)
      if (existsSync(app.log)) copyFileSync(app.log, join(PICTURES, `${name}.log`))
      if (existsSync(tracePath)) copyFileSync(tracePath, join(PICTURES, `${name}.jsonl`))
      return picture
    },

    async close() {
      await app.stop()
      screen.close()
      model.close()
      await lab.close()
    },
  }
  return zed
}
