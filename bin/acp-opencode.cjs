#!/usr/bin/env node
// Runs the bundle from the code cache that the build made. Another version of Node ignores that and compiles it.
const { readFileSync } = require("node:fs")
const { join } = require("node:path")
const { setFlagsFromString } = require("node:v8")
const { Script } = require("node:vm")

// Node's own modules come precompiled only for V8's default flags, so they are loaded first.
for (const name of [
  "child_process",
  "crypto",
  "fs/promises",
  "http",
  "os",
  "perf_hooks",
  "stream/web",
  "timers/promises",
  "tty",
])
  require(`node:${name}`)

// This program mostly waits and passes text on. A small young generation and no optimiser save a third of its memory.
setFlagsFromString("--semi-space-growth-factor=1")
setFlagsFromString("--max-optimized-bytecode-size=0")

const filename = join(__dirname, "..", "dist", "main.cjs")
const bundle = new Script(readFileSync(filename, "utf8"), { filename, cachedData: readFileSync(`${filename}.cache`) })
bundle.runInThisContext()(require)
module.exports = bundle
