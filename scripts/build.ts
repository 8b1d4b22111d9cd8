// Builds what ships: the plugin, and the program as one file. That is a script, so that it can run from a code cache.
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { build, type BuildOptions } from "esbuild"

const root = fileURLToPath(new URL("..", import.meta.url))

rmSync(join(root, "dist"), { recursive: true, force: true })

const shared = {
  absWorkingDir: root,
  bundle: true,
  platform: "node",
  target: "node26",
  legalComments: "none",
  // jsonc-parser's CommonJS build loads its parts in a way that a bundler cannot follow.
  mainFields: ["module", "main"],
} satisfies BuildOptions

await build({
  ...shared,
  entryPoints: ["src/opencode/plugin/index.ts"],
  outfile: "dist/plugin/index.js",
  format: "esm",
})

const { metafile } = await build({
  ...shared,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/main.cjs",
  format: "cjs",
  sourcemap: "external",
  sourcesContent: false,
  minify: !process.env.BUILD_READABLE,
  // The launcher runs it as a script, which gets `require` as an argument and has no `import()`.
  banner: { js: "(function (require) {" },
  footer: { js: "})" },
  supported: { "dynamic-import": false },
  metafile: true,
})

// The cache is taken after a short run, so that it holds the functions that every start needs.
const launcher = join(root, "bin/acp-opencode.cjs")
const warmUp = `const { bundle, cache } = require(${JSON.stringify(launcher)})
  process.on("exit", () => require("node:fs").writeFileSync(cache, bundle.createCachedData()))`
const requests = [
  { method: "initialize", params: { protocolVersion: 1, clientCapabilities: {} } },
  { method: "session/new", params: { cwd: root, mcpServers: [] } },
]
execFileSync(process.execPath, ["-e", warmUp], {
  input: requests.map((request, id) => JSON.stringify({ jsonrpc: "2.0", id, ...request })).join("\n"),
  env: { ACP_OPENCODE_OPENCODE: join(root, "dist", "no opencode"), SystemRoot: process.env.SystemRoot },
})

const bundled = Object.keys(metafile.outputs["dist/main.cjs"].inputs).map(
  (path) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0],
)
const notices = [...new Set(bundled.filter(Boolean))].toSorted().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"))
  const file = readdirSync(join(root, folder)).find((entry) => /^licen[cs]e/i.test(entry))
  return `${name} ${version} (${license})\n\n${file ? readFileSync(join(root, folder, file), "utf8") : ""}`
})
writeFileSync(join(root, "dist/THIRD-PARTY.txt"), notices.join(`\n${"-".repeat(80)}\n`))
