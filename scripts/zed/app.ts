// Zed's process.
import { execFile, spawn, type ChildProcess } from "node:child_process"
import { closeSync, openSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { family, gone } from "../../test/lab/processes.ts"
import { installZed } from "./install.ts"

export function zedApp(labEnv: Record<string, string>, display: string) {
  const folder = installZed()
  const drivers = join(folder, "share", "vulkan", "icd.d")
  const env = {
    ...labEnv,
    DISPLAY: display,
    LANG: "C.UTF-8",
    VK_ICD_FILENAMES: join(drivers, readdirSync(drivers)[0]),
    XKB_CONFIG_ROOT: join(folder, "share", "X11", "xkb"),
    ZED_ALLOW_EMULATED_GPU: "1",
    // In the user namespace everyone is root.
    ZED_ALLOW_ROOT: "true",
  }
  const log = join(labEnv.HOME, "zed.log")
  let child: ChildProcess

  return {
    log,
    start(cwd: string) {
      const output = openSync(log, "a")
      child = spawn(join(folder, "lib", "zed", "zed-editor"), [cwd], { env, cwd, stdio: ["ignore", output, output] })
      closeSync(output)
    },
    /** Zed's command hands the path to the running Zed. */
    open: (path: string) => promisify(execFile)(join(folder, "bin", "zed"), ["--add", path], { env, timeout: 30_000 }),
    /** Waits for the agent and its server too, which would otherwise go on writing to the lab's home. */
    async stop(how: () => unknown = () => child.kill("SIGKILL")) {
      const pids = family(child?.pid).map(({ pid }) => pid)
      if (pids.length === 0) return
      await how()
      await gone(...pids)
    },
  }
}
