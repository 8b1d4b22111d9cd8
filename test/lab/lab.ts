// Real opencode, offline, with a scripted model and scripted editors. Tests, faults, the benchmark and the demo share it.
import { execFileSync, spawn, type ChildProcess } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, rmSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { text } from "node:stream/consumers"
import { Editor, OURS, type EditorOptions } from "./editor.ts"
import { makeHome, permissionsOf, write, type HomeOptions } from "./home.ts"
import { opencodeBinary, type Major } from "./install.ts"
import { startModel } from "./model.ts"
import { eventually } from "./processes.ts"
import { PASSWORD, startServer, type Server } from "./server.ts"

export interface Launch extends Partial<EditorOptions> {
  args?: string[]
  /** The server's URL; the lab's own by default, and none for `false`. */
  server?: string | false
  command?: string[]
}

export async function startLab(major: Major, options: HomeOptions = {}) {
  const model = await startModel()
  const home = makeHome(major, model.url, options)
  const editors: Editor[] = []
  let server: Promise<Server> | undefined
  const services: ChildProcess[] = []
  let projects = 0

  const openDatabase = () => new DatabaseSync(home.env.OPENCODE_DB, { timeout: 10_000 })

  function sql(statement: string) {
    using database = openDatabase()
    database.exec(statement)
  }

  const lab = {
    major,
    model,
    ...home,
    tools: toolsOf(major),
    server: () => (server ??= startServer(major, home)),

    /** Starts opencode 2's background service, and waits until it has registered itself. */
    async service() {
      const child = spawn(opencodeBinary(2), ["serve", "--service", "--port", "0"], {
        env: home.env,
        cwd: home.home,
        stdio: "ignore",
      })
      services.push(child)
      await eventually(
        () => existsSync(join(home.env.XDG_STATE_HOME, "opencode", "service.json")),
        "the service has registered",
      )
      return child
    },

    /** Starts an agent and sends it nothing. */
    async launch({ args = [], server: url, command, env, ...rest }: Launch = {}) {
      const attach = command || url === false ? [] : ["--server", url ?? (await lab.server()).url]
      const own = {
        ACP_OPENCODE_OPENCODE: opencodeBinary(major),
        ...(url !== false && { OPENCODE_PASSWORD: PASSWORD }),
      }
      const trace = process.env.LAB_TRACE && { ACP_OPENCODE_TRACE: process.env.LAB_TRACE }
      const editor = new Editor([...(command ?? OURS), ...attach, ...args], {
        cwd: home.cwd,
        ...rest,
        env: { ...home.env, ...own, ...trace, ...env },
      })
      editors.push(editor)
      return editor
    },

    async editor(launch: Launch = {}) {
      const editor = await lab.launch(launch)
      await editor.initialize()
      return editor
    },

    /** Another project folder, with rules of its own. `git` gives it snapshots. */
    project({ permissions = {}, config = {}, files = {}, git = false }: HomeOptions & { git?: boolean } = {}) {
      const cwd = join(home.home, `projét ${++projects}`)
      mkdirSync(cwd)
      write(join(cwd, "opencode.json"), JSON.stringify({ ...permissionsOf(major, permissions), ...config }))
      for (const [path, content] of Object.entries(files)) write(join(cwd, path), content)
      if (git) execFileSync("git", ["init", "--quiet"], { cwd })
      return cwd
    },

    /** Makes a session's durable writes fail as on a full disk, until the returned function is called. */
    breakWrites(session: string, which: "all" | "delivery" = "all") {
      const places = {
        2: {
          all: [["event_sequence", "NEW.aggregate_id"]],
          delivery: [["session_message", "NEW.session_id", "AND NEW.type = 'user'"]],
        },
        1: {
          all: [
            ["message", "NEW.session_id"],
            ["part", "NEW.session_id"],
          ],
          delivery: [["part", "NEW.session_id"]],
        },
      }[major][which]
      const triggers = places.flatMap(([table, column, more = ""]) =>
        ["INSERT", "UPDATE"].map((verb) => ({
          name: `"${session} ${table} ${verb}"`,
          body: `BEFORE ${verb} ON ${table} WHEN ${column} = '${session}' ${more} BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END`,
        })),
      )
      sql(triggers.map(({ name, body }) => `CREATE TRIGGER IF NOT EXISTS ${name} ${body};`).join(""))
      return () => sql(triggers.map(({ name }) => `DROP TRIGGER IF EXISTS ${name};`).join(""))
    },

    /** Whether any of a session's messages holds this text. */
    hasStored(session: string, text: string) {
      using database = openDatabase()
      const query = `SELECT 1 FROM ${major === 2 ? "session_message" : "part"} WHERE session_id = ? AND instr(data, ?)`
      return database.prepare(query).all(session, JSON.stringify(text)).length > 0
    },

    /** Runs the command to its end. */
    async run(args: string[], { input = "" as string | Buffer, env = {}, cwd = home.cwd, attach = true } = {}) {
      const agent = await lab.start(args, { env, cwd, attach })
      agent.process.stdin.end(input)
      return agent.ended
    },

    async start(args: string[], { env = {}, cwd = home.cwd, attach = true } = {}) {
      const attached = attach && { ACP_OPENCODE_SERVER: (await lab.server()).url, OPENCODE_PASSWORD: PASSWORD }
      const child = spawn(OURS[0], [OURS[1], ...args], {
        cwd,
        env: { ...home.env, ACP_OPENCODE_OPENCODE: opencodeBinary(major), ...attached, ...env },
      })
      child.stdin.on("error", () => {})
      const all = Promise.all([once(child, "exit"), text(child.stdout), text(child.stderr)])
      return { process: child, ended: all.then(([[status], stdout, stderr]) => ({ status, stdout, stderr })) }
    },

    /** Ends the agents that were started since the last call, and checks what they sent. */
    async closeEditors() {
      const closing = editors.splice(0)
      await Promise.all(closing.map((editor) => editor.kill()))
      return closing.flatMap(({ problems }) => problems)
    },

    async close() {
      await lab.closeEditors()
      await (await server)?.stop()
      for (const service of services) service.kill("SIGKILL")
      model.close()
      rmSync(home.home, { recursive: true, force: true, maxRetries: 5 })
    },
  }
  return lab
}

export type Lab = Awaited<ReturnType<typeof startLab>>

/** Tool calls for the scripted model, in each major's names. */
function toolsOf(major: Major) {
  const file = (path: string) => ({ [major === 2 ? "path" : "filePath"]: path })
  return {
    shell: (command: string, more = {}) => ({ tool: major === 2 ? "shell" : "bash", input: { command, ...more } }),
    read: (path: string, more = {}) => ({ tool: "read", input: { ...file(path), ...more } }),
    write: (path: string, content: string) => ({ tool: "write", input: { ...file(path), content } }),
    edit: (path: string, oldString: string, newString: string) => ({
      tool: "edit",
      input: { ...file(path), oldString, newString },
    }),
    patch: (patchText: string) => ({ tool: major === 2 ? "patch" : "apply_patch", input: { patchText } }),
    question: (...questions: object[]) => ({ tool: "question", input: { questions } }),
    subagent: (description: string, prompt: string, more = {}) =>
      major === 2
        ? { tool: "subagent", input: { agent: "general", description, prompt, ...more } }
        : { tool: "task", input: { subagent_type: "general", description, prompt, ...more } },
  }
}

/** A point at which the scripted model waits. */
export function gate() {
  const [reached, opened] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()]
  return { reached: reached.promise, open: opened.resolve, wait: () => (reached.resolve(), opened.promise) }
}
