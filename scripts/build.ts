// Builds the one file that ships. CommonJS, because Node 20 starts it sooner than a module.
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { build, type Plugin } from "esbuild"

const root = fileURLToPath(new URL("..", import.meta.url))

const LAZY = `const lazy = (make) => {
  let made
  const it = () => (made ??= make())
  return new Proxy({}, {
    get: (_, key) => { const value = it()[key]; return typeof value === "function" ? value.bind(made) : value },
    has: (_, key) => key in it(),
    getPrototypeOf: () => Object.getPrototypeOf(it()),
  })
};`

/** The ACP SDK builds some 600 zod schemas as it loads, and a session uses a few dozen. This builds each on first use. */
const lazySchemas: Plugin = {
  name: "lazy-schemas",
  setup(bundler) {
    bundler.onLoad({ filter: /agentclientprotocol.*zod\.gen\.js$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8").replace(/\/\*\*[^]*?\*\/|^\/\/.*/gm, "")
      const [imports, ...schemas] = source.split(/^export const /m)
      const wrapped = schemas.map((text) =>
        text.replace(/^(\w+) =([^]*);\s*$/, "export const $1 = /* @__PURE__ */ lazy(() => ($2));\n"),
      )
      return { contents: [imports, LAZY, ...wrapped].join("\n") }
    })
  },
}

const { metafile } = await build({
  absWorkingDir: root,
  entryPoints: ["src/cli/main.ts"],
  outfile: "dist/main.cjs",
  bundle: true,
  platform: "node",
  target: "node20",
  format: "cjs",
  minify: !process.env.BUILD_READABLE,
  // The launcher runs it as a script, which gets `require` as an argument and has no `import()`.
  banner: { js: "(function (require) {" },
  footer: { js: "})" },
  supported: { "dynamic-import": false },
  legalComments: "none",
  metafile: true,
  // jsonc-parser's CommonJS build loads its parts in a way that a bundler cannot follow.
  mainFields: ["module", "main"],
  plugins: [lazySchemas],
})

// The cache is taken after a short run, so that it holds the functions that every start needs.
const cache = join(root, "dist/main.cjs.cache")
const launcher = join(root, "bin/acp-opencode.cjs")
const warmUp = `const bundle = require(${JSON.stringify(launcher)})
  process.on("exit", () => require("node:fs").writeFileSync(${JSON.stringify(cache)}, bundle.createCachedData()))`
const requests = [
  { method: "initialize", params: { protocolVersion: 1, clientCapabilities: {} } },
  { method: "session/new", params: { cwd: root, mcpServers: [] } },
]
writeFileSync(cache, "")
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
