#!/usr/bin/env node
// Runs the bundle, from the code cache that the build made if that is there and fits.
const { createHash } = require("node:crypto")
const { existsSync, readFileSync } = require("node:fs")
const { join } = require("node:path")
const { setFlagsFromString } = require("node:v8")
const { Script } = require("node:vm")

// Node's own modules come precompiled only for V8's default flags, so they are loaded first.
for (const name of ["child_process", "fs/promises", "http", "os", "perf_hooks", "stream/web", "timers/promises", "tty"])
  require(`node:${name}`)

// A small young generation. It saves 11 MB after 60 turns and 32 MB on a load of 20,000 messages, for a tenth more CPU there.
setFlagsFromString("--semi-space-growth-factor=1")
// No optimising compiler. It saves 8 MB and a tenth of the CPU after 60 turns; that load saves 6 MB, at the same CPU.
setFlagsFromString("--max-optimized-bytecode-size=0")

const filename = join(__dirname, "..", "dist", "main.cjs")
const source = readFileSync(filename)
// V8 itself checks only the length of the source.
const cache = `${filename}.${createHash("sha1").update(source).digest("hex")}.cache`
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined
const bundle = new Script(source.toString(), { filename, cachedData })
bundle.runInThisContext()(require)
module.exports = { bundle, cache }
