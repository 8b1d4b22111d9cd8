// How opencode is found and how its processes are ended. What only Windows can show is in `npm run check:wine`.
import assert from "node:assert/strict"
import { spawnSync } from "node:child_process"
import { chmodSync, existsSync, mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { describe, test, type TestContext } from "node:test"
import { packagedVersion } from "../src/opencode/server/locate.ts"
import { behindShim } from "../src/opencode/server/program.ts"
import { OURS } from "./lab/editor.ts"
import { write } from "./lab/home.ts"
import { POSIX } from "./lab/processes.ts"

function folder(t: TestContext) {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "acp-lab-")))
  t.after(() => rmSync(path, { recursive: true, force: true }))
  return path
}

function script(path: string, text: string) {
  write(path, `#!/bin/sh\n${text}\n`)
  chmodSync(path, 0o755)
  return path
}

describe("finding opencode", { skip: !POSIX }, () => {
  const login = (cwd: string, env: object, ...args: string[]) =>
    spawnSync(OURS[0], [OURS[1], "--login", ...args], { cwd, env: { HOME: "", ...env }, encoding: "utf8" })

  test("no program of the project is run, whatever PATH and HOME hold", (t) => {
    const [project, bin] = [folder(t), folder(t)]
    for (const name of ["opencode", "bin/opencode", ".opencode/bin/opencode", "helper"])
      script(join(project, name), ": > planted")
    script(join(bin, "opencode"), "helper; echo installed")
    for (const PATH of [`:${bin}`, `.:${bin}`, `bin:${bin}`, `${bin}:`])
      assert.equal(login(project, { PATH }).stdout, "installed\n", PATH)
    assert.equal(login(project, { PATH: `.:${bin}` }, "--opencode", "opencode").stdout, "installed\n")
    assert.equal(login(project, { PATH: "" }, "--opencode", join(bin, "opencode")).stdout, "installed\n")
    for (const PATH of ["", undefined]) assert.match(login(project, { PATH }).stderr, /not installed/)
    assert.equal(existsSync(join(project, "planted")), false)
  })

  test("one in the project is run when a path names it", (t) => {
    const project = folder(t)
    script(join(project, "opencode"), "echo named")
    assert.equal(login(project, {}, "--opencode", "./opencode").stdout, "named\n")
  })

  test("a package manager's shim stands for its program, and the user's own wrapper for itself", (t) => {
    const prefix = folder(t)
    const [shim, program] = [join(prefix, "opencode.cmd"), join(prefix, "node_modules/opencode-ai/bin/opencode.exe")]
    write(program, "")
    write(join(program, "../../package.json"), '{"name":"opencode-ai","version":"1.19.5"}')
    for (const here of ["%dp0%", "%~dp0"]) {
      write(shim, `@ECHO off\r\n"${here}\\node_modules\\opencode-ai\\bin\\opencode.exe"   %*\r\n`)
      assert.deepEqual([behindShim(shim), packagedVersion(shim)], [program, "1.19.5"])
    }
    write(shim, '@set KEY=1\r\n"%~dp0\\real\\opencode.exe" %*\r\n')
    assert.equal(behindShim(shim), shim)
  })
})
