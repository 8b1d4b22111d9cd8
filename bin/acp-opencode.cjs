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

if (!process.env.XF1) setFlagsFromString("--semi-space-growth-factor=1")
if (!process.env.XF2) setFlagsFromString("--max-optimized-bytecode-size=0")

const filename = join(__dirname, "..", "dist", "main.cjs")
const source = readFileSync(filename)
// V8 itself checks only the length of the source.
const cache = `${filename}.${createHash("sha1").update(source).digest("hex")}.cache`
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined
const bundle = new Script(source.toString(), { filename, cachedData })
bundle.runInThisContext()(require)
module.exports = { bundle, cache }
