#!/usr/bin/env node
// Runs the bundle, from the code cache that the build made if that is there and fits.
const { createHash } = require("node:crypto")
const { existsSync, readFileSync } = require("node:fs")
const { join } = require("node:path")
const { setFlagsFromString } = require("node:v8")
const { Script } = require("node:vm")

// An editor may well find an older Node than the user's shell does, which would fail only in the middle of a turn.
if (parseInt(process.versions.node) < 26) {
  console.error(`acp-opencode needs Node 26 or later, and ${process.execPath} is ${process.version}.`)
  process.exit(1)
}

// Node's own modules come precompiled only for V8's default flags, so they are loaded first.
for (const name of ["child_process", "fs/promises", "http", "os", "perf_hooks", "stream/web", "timers/promises", "tty"])
  require(`node:${name}`)

// A small young generation. It saves 12 MB after 60 turns, and with the next flag 65 MB on a load of 20,000 messages.
setFlagsFromString("--semi-space-growth-factor=1")
// No TurboFan, so that Maglev is the last compiler. It saves 5 MB and a tenth of the CPU over 60 turns.
setFlagsFromString("--max-optimized-bytecode-size=0")

const filename = join(__dirname, "..", "dist", "main.cjs")
const source = readFileSync(filename)
// V8 itself checks only the length of the source.
const cache = `${filename}.${createHash("sha1").update(source).digest("hex")}.cache`
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined
const bundle = new Script(source.toString(), { filename, cachedData })
bundle.runInThisContext()(require)
module.exports = { bundle, cache }
