// An X server without a monitor: its keyboard, its clipboard and pictures of it.
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { promisify } from "node:util"
import { write } from "../../test/lab/home.ts"
import { eventually } from "../../test/lab/processes.ts"

const FILL_THE_SCREEN = `<openbox_config xmlns="http://openbox.org/3.4/rc"><applications>
  <application class="*"><decor>no</decor><maximized>yes</maximized></application>
</applications></openbox_config>`

export async function startScreen(home: string, [width, height]: number[]) {
  // Without a socket file only the abstract socket is left, which belongs to our network namespace.
  const flags = ["-displayfd", "1", "-nolisten", "unix", "-noreset", "-screen", "0", `${width}x${height}x24`]
  const server = spawn("Xvfb", flags, { stdio: ["ignore", "pipe", "ignore"] })
  let number = ""
  server.stdout.on("data", (text) => (number += text))
  await eventually(() => number.endsWith("\n"), "Xvfb has started")
  const env = { PATH: process.env.PATH, HOME: home, LANG: "C.UTF-8", DISPLAY: `:${number.trim()}` }
  const run = async (program: string, ...args: string[]) =>
    (await promisify(execFile)(program, args, { env, maxBuffer: Infinity, timeout: 60_000 })).stdout
  const orNothing = (output: Promise<string>) => output.catch(() => "")

  // Without a window manager no window gets the keyboard.
  write(join(home, "openbox.xml"), FILL_THE_SCREEN)
  const manager = spawn("openbox", ["--config-file", join(home, "openbox.xml")], { env, stdio: "ignore" })
  await eventually(() => orNothing(run("xdotool", "get_num_desktops")), "openbox has started")
  // The pointer starts in the middle, where it would raise tooltips.
  await run("xdotool", "mousemove", `${width / 2}`, "0")

  const clipboard = () => run("xclip", "-selection", "clipboard", "-out").catch(() => undefined)

  const screen = {
    display: env.DISPLAY,
    /** Keys in xdotool's names, such as `ctrl+Home`. */
    press: (...keys: string[]) => run("xdotool", "key", ...keys),
    type(text: string, msPerKey = 12) {
      // For other characters xdotool remaps a key for a moment, and Zed sometimes misses that.
      if (/[^ -~\n]/.test(text)) throw new Error("Only ASCII can be typed. Set the clipboard and press ctrl+v.")
      return run("xdotool", "type", "--delay", `${msPerKey}`, "--", text.replaceAll("\n", "\r"))
    },
    title: () => orNothing(run("xdotool", "getactivewindow", "getwindowname")),
    /** Equal for equal pictures. */
    signature: () => run("import", "-silent", "-window", "root", "-format", "%#", "info:"),
    picture: (path: string) => run("import", "-silent", "-window", "root", path),

    /** Gives the process that holds the text. It exits when another program copies. */
    async setClipboard(text: string) {
      const holder = spawn("xclip", ["-selection", "clipboard", "-quiet"], { env, stdio: ["pipe", "ignore", "pipe"] })
      holder.stdin.end(text)
      await once(holder.stderr, "data")
      await eventually(async () => (await clipboard()) === text, "the clipboard is set")
      return holder
    },

    /** What these keys copy, or `undefined` if they copy nothing in time. Until then the clipboard holds `before`. */
    async copied(keys: string[], ms = 15_000, before = "nothing yet") {
      const holder = await screen.setClipboard(before)
      await screen.press(...keys)
      return eventually(() => holder.exitCode !== null, "something is copied", ms).then(clipboard, () => undefined)
    },

    close() {
      manager.kill()
      server.kill()
    },
  }
  return screen
}
