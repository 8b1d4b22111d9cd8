// Goes the way that an editor's first request would, one step at a time, and sends no prompt.
import * as Effect from "effect/Effect"
import { majorOf, SUPPORTED } from "../opencode/server/identify.ts"
import { failureOf } from "../opencode/connection/connection.ts"
import { INSTALL_HINT, locate, versionOf } from "../opencode/server/locate.ts"
import { opencodeLayer, type ServerOptions } from "../opencode/server/supervisor.ts"
import { configuredProblems } from "../session/mcp.ts"
import { Opencode, type Task } from "../session/ports/backend.ts"
import { providersOf } from "../session/ports/catalog.ts"
import { failure, LOGIN_HINT, type Failure } from "../session/model/failure.ts"
import { redact } from "../session/model/secrets.ts"
import { withDefaults } from "../session/settings.ts"

const NAMES = ["node", "opencode", "server", "password", "config", "login", "models"] as const
type Name = (typeof NAMES)[number]

interface Check {
  readonly name: Name
  readonly status: "ok" | "failed" | "skipped"
  readonly detail: string
  readonly fix?: string
}

export async function doctor(options: ServerOptions, json: boolean): Promise<boolean> {
  const found: Check[] = []
  const pass = (name: Name, detail: string): void => void found.push({ name, status: "ok", detail })
  const fail = (name: Name, detail: string, fix?: string): void =>
    void found.push({ name, status: "failed", detail: redact(detail), fix })
  const { attach } = options

  // The launcher has refused an older one.
  pass("node", process.version)

  const program: Task = Effect.try({ try: () => pass("opencode", describeBinary(options.opencode)), catch: failureOf })
  const server = Effect.gen(function* () {
    const backend = yield* Opencode.use(({ connect }) => connect)
    const where = { attached: `at ${attach?.url}`, shared: "as the background service", private: "as a private server" }
    const missed = options.shared && backend.kind === "private" ? ", since no background service answers" : ""
    pass("server", `opencode ${backend.version} ${where[backend.kind]}${missed}`)
    pass(
      "password",
      !attach
        ? "managed for you"
        : attach.password
          ? "accepted"
          : "none needed; the server is open to all who can reach it",
    )
    const cwd = backend.local ? process.cwd() : undefined
    const catalog = yield* backend.catalog(cwd)
    const silent = cwd === undefined ? [] : yield* configuredProblems(backend, { id: "", cwd }, catalog.servers)
    const problems = [...catalog.warnings, ...silent]
    if (problems.length > 0) fail("config", problems.join(" "), "Correct or remove that in opencode.json.")
    else pass("config", "its files, plugins and MCP servers load")
    const { models } = catalog
    const { model } = withDefaults(catalog, {})
    if (models.length === 0) return fail("login", "No provider has a model.", LOGIN_HINT)
    pass("login", providersOf(catalog).join(", "))
    if (models.some(({ id }) => id === model)) pass("models", `${models.length}, with ${model} as the default`)
    else
      fail(
        "models",
        `The default model ${model} is not available.`,
        `Set "model" in opencode.json to one such as ${models[0]?.id}.`,
      )
  })
  const explain = ({ errorName, message }: Failure): void => {
    const binary = !attach && !found.some(({ name }) => name === "opencode")
    if (binary) return fail("opencode", message.replace(` ${INSTALL_HINT}`, ""), INSTALL_HINT)
    if (errorName === "server.password") {
      pass("server", `answers at ${attach?.url}`)
      return fail("password", "The server refused it.", "Set OPENCODE_PASSWORD to the server's password.")
    }
    const own = errorName === "server.blocked" || errorName === "server.certificate"
    const reach = own
      ? undefined
      : attach
        ? "Start it with `opencode serve`, and check the URL."
        : "Run `opencode serve` to see why it does not start."
    if (!found.some(({ name }) => name === "server"))
      fail("server", message, errorName === "server.unsupported" && !attach ? INSTALL_HINT : reach)
    else
      fail(
        "config",
        message,
        errorName === "config.invalid" ? undefined : "Check opencode.json, and run again with --print-logs.",
      )
  }
  await Effect.andThen(attach ? Effect.void : program, server).pipe(
    Effect.scoped,
    Effect.provide(opencodeLayer(options)),
    Effect.catch((cause) => Effect.sync(() => explain(cause))),
    Effect.runPromise,
  )

  const checks = NAMES.map((name): Check => {
    const detail = name === "opencode" && attach ? "not needed with --server" : "not reached"
    return found.find((check) => check.name === name) ?? { name, status: "skipped", detail }
  })
  const ok = checks.every(({ status }) => status !== "failed")
  const lines = checks.map(
    ({ name, status, detail, fix }) =>
      `${status.padEnd(9)}${name.padEnd(10)}${detail}${fix ? `\n${" ".repeat(19)}${fix}` : ""}`,
  )
  console.log(json ? JSON.stringify({ ok, checks }, null, 2) : lines.join("\n"))
  return ok
}

function describeBinary(named: string | undefined): string {
  const binary = locate(named)
  const version = versionOf(binary)
  if (!version) throw failure("server.unsupported", `${binary} does not tell its version. Supported are ${SUPPORTED}.`)
  majorOf(version)
  return `${version} at ${binary}`
}
