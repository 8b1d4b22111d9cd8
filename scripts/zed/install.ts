// Zed is over a gigabyte, so it is installed on first use. The small X programs are the system's.
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import which from "which"
import { root } from "../../test/lab/install.ts"

const VERSION = "0.226.4"

const DEBIAN_PACKAGES = {
  unshare: "util-linux",
  ip: "iproute2",
  Xvfb: "xvfb",
  openbox: "openbox",
  xdotool: "xdotool",
  xclip: "xclip",
  import: "imagemagick",
}

const isMissing = (program: string) => !which.sync(program, { nothrow: true })

export function requirePrograms() {
  if (process.platform !== "linux") throw new Error("Zed is driven through X11 and namespaces, so this needs Linux.")
  const missing = Object.keys(DEBIAN_PACKAGES).filter(isMissing)
  if (missing.length === 0) return
  const packages = missing.map((program) => DEBIAN_PACKAGES[program]).join(" ")
  throw new Error(`Not on PATH: ${missing.join(", ")}. On Debian, run: apt-get install ${packages}`)
}

/** Gives the conda environment that holds Zed and a software Vulkan driver. With Debian's driver Zed draws black. */
export function installZed() {
  mkdirSync(join(root, ".lab"), { recursive: true })
  // An environment has its own path written into its files, so it cannot be staged elsewhere or made through a link.
  const folder = join(realpathSync(join(root, ".lab")), `zed-${VERSION}`)
  const complete = join(folder, "complete")
  if (existsSync(complete)) return folder
  if (isMissing("micromamba")) throw new Error("Zed is installed from conda-forge, which needs micromamba on PATH.")
  console.error(`Installing Zed ${VERSION} (first use only)`)
  rmSync(folder, { recursive: true, force: true })
  const from = ["--override-channels", "--channel", "conda-forge"]
  const create = ["create", "--yes", "--quiet", "--prefix", folder, ...from, `zed=${VERSION}`, "mesa-lavapipe"]
  execFileSync("micromamba", create, { stdio: ["ignore", 2, 2] })
  writeFileSync(complete, "")
  return folder
}
