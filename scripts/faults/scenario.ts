// What a fault scenario is, and the bench on which one is run against any ACP agent.
import assert from "node:assert/strict"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { OURS, type Editor, type Turn } from "../../test/lab/editor.ts"
import { nesting } from "../../test/lab/home.ts"
import type { Major } from "../../test/lab/install.ts"
import { startLab, type Lab } from "../../test/lab/lab.ts"
import { eventually, family, gone, POSIX, serversOf } from "../../test/lab/processes.ts"
import { Relay } from "../../test/lab/relay.ts"
import { PASSWORD, startServer, type Server } from "../../test/lab/server.ts"

export interface Scenario {
  name: string
  about: string
  /** `relay`: the agent attaches through one. `own`: it starts its own server. `any`: whichever it can. */
  server: "relay" | "own" | "any"
  /** Runs the relay's server for this scenario alone, so that it can be killed. */
  expendable?: boolean
  majors?: Major[]
  /** About how long it takes, where that is more than a few seconds. */
  seconds?: number
  args?: string[]
  env?(relay: Relay): Record<string, string>
  run(bench: Bench): Promise<void>
}

export interface Bench {
  lab: Lab
  editor: Editor
  session: string
  relay: Relay
  server: Server
  /** False for another agent, which is held to the truth of its answers but not to our error names. */
  ours: boolean
  /** Takes what has been seen of the fault, which must be true. */
  fired(seen: unknown): void
  /** Another agent on the same server, or on one of its own. It is ended with the scenario. */
  another(capabilities?: object): Promise<Editor>
  play(...steps: Parameters<Lab["model"]["script"]>): { answer: Promise<Turn>; requests: any[] }
  assertFailed(turn: Turn, errorName: string | RegExp, accepted?: boolean | "unknown"): void
  /** The next prompt works, and nothing is left open on either side. */
  assertRecovered(): Promise<void>
  ownServer(): number
  restartServer(): Promise<void>
}

export interface Result {
  name: string
  status: "pass" | "miss" | "not applicable"
  detail?: string
  seconds: number
}

export interface Subject {
  /** With `{server}` where the URL of a server to attach to goes. Ours by default. */
  command?: string[]
  protocol?: 1 | 2
}

/** The usual kind of scenario. */
export const relayed = (name: string, about: string, run: Scenario["run"], more: Partial<Scenario> = {}): Scenario => ({
  name,
  about,
  server: "relay",
  run,
  ...more,
})

export class NotApplicable extends Error {}

const PATIENCE_SECONDS = 25

export async function runScenario(scenario: Scenario, shared: Lab, { command, protocol }: Subject): Promise<Result> {
  const start = Date.now()
  const cleanups: (() => unknown)[] = []
  const giveUp = new AbortController()
  const result = (status: Result["status"], detail?: string) => ({
    name: scenario.name,
    status,
    detail,
    seconds: Math.round((Date.now() - start) / 100) / 10,
  })
  try {
    const limit = (scenario.seconds ?? 0) + PATIENCE_SECONDS * (command ? 1 : 2)
    const hang = sleep(limit * 1000, undefined, giveUp).then(() => assert.fail(`no answer within ${limit} s`))
    await Promise.race([onBench(scenario, shared, { command, protocol }, cleanups), hang])
    return result("pass")
  } catch (cause: any) {
    if (cause instanceof NotApplicable) return result("not applicable", cause.message)
    return result("miss", cause.message.replace(/\s+/g, " ").slice(0, 400))
  } finally {
    giveUp.abort()
    for (const cleanup of cleanups.toReversed()) await cleanup()
  }
}

async function onBench(scenario: Scenario, shared: Lab, { command, protocol }: Subject, cleanups: (() => unknown)[]) {
  const attaches = !command || command.some((word) => word.includes("{server}"))
  if (scenario.majors && !scenario.majors.includes(shared.major))
    throw new NotApplicable(`only on opencode ${scenario.majors}`)
  if (scenario.server === "relay" && !attaches) throw new NotApplicable("the agent cannot be put behind the relay")
  if (scenario.server === "own" && command && attaches) throw new NotApplicable("the agent starts no server")
  if (scenario.server === "own" && !POSIX) throw new NotApplicable("needs signals")
  const behindRelay = scenario.server !== "own" && attaches

  const lab = behindRelay && !scenario.expendable ? shared : await startLab(shared.major, nesting(shared.major))
  if (lab !== shared) cleanups.push(lab.close)
  let server = behindRelay ? await lab.server() : undefined
  const relay = await Relay.to(server?.url ?? "")
  cleanups.push(() => relay.close())
  const words = command?.map((word) => word.replace("{server}", relay.url)) ?? [
    ...OURS,
    ...(behindRelay ? ["--server", relay.url] : []),
    ...(scenario.args ?? []),
  ]
  const env = { ...(behindRelay && { OPENCODE_PASSWORD: PASSWORD }), ...scenario.env?.(relay) }
  const start = (more = {}) =>
    lab.editor({
      command: words,
      server: false,
      protocol,
      env,
      capabilities: { ...more, ...(protocol !== 2 && { _meta: { terminal_output: true } }) },
    })
  const editor = await start()
  const started = new Set<number>()
  const note = () => POSIX && family(editor.process.pid!).forEach(({ pid }) => started.add(pid))
  // Another agent may leave its server behind, frozen or not.
  cleanups.push(async () => {
    note()
    await editor.kill()
    if (command) for (const pid of started) if (family(pid).length > 0) process.kill(pid, "SIGKILL")
  })
  const session = await editor.newSession()
  note()

  const others: Editor[] = []
  const bench: Bench = {
    lab,
    editor,
    session,
    relay,
    server: server!,
    ours: !command,
    fired: (seen) => (assert.ok(seen, "the fault never fired"), void relay.fired++),
    async another(capabilities) {
      const other = await start(capabilities)
      other.betweenTurns = true
      others.push(other)
      cleanups.push(() => other.kill())
      return other
    },
    play(...steps) {
      const { tag, requests } = lab.model.script(...steps)
      return { answer: editor.prompt(session, tag), requests }
    },
    assertFailed({ error, stopReason }, errorName, accepted) {
      assert.ok(error, `answered ${stopReason} where it had failed`)
      assert.notEqual(error.code, 0, "the agent exited")
      if (command) return
      assert.match(
        error.data.errorName,
        typeof errorName === "string" ? new RegExp(`^${errorName}$`) : errorName,
        `${error.data.errorName}: ${error.message}`,
      )
      if (accepted !== undefined)
        assert.equal(error.data.promptAccepted, accepted, `promptAccepted was ${error.data.promptAccepted}`)
    },
    async assertRecovered() {
      const { stopReason, text, error } = await bench.play("All is well.").answer
      assert.ok(
        stopReason === "end_turn" && text === "All is well.",
        `the next prompt gave ${error?.message ?? JSON.stringify(text)}`,
      )
      if (server) assert.deepEqual(await server.leftovers(session, lab.cwd), [])
    },
    ownServer() {
      const [own] = serversOf(editor.process.pid!)
      if (!own) throw new NotApplicable("the agent has no server process")
      return own.pid
    },
    async restartServer() {
      await server!.stop()
      // Another lab's 1.x may take the port meanwhile.
      const others = relay.onRequest
      relay.onRequest = (line) => others(line) ?? "cut"
      server = await startServer(lab.major, lab)
      cleanups.push(server.stop)
      Object.assign(relay, { target: server.url, onRequest: others })
    },
  }
  await scenario.run(bench)
  assert.ok(relay.fired > 0, "the fault never fired")
  if (command) return

  await Promise.all(others.map((other) => other.kill()))
  note()
  const open = editor.shown(session).calls.filter(({ status }) => status === "in_progress")
  assert.deepEqual([editor.problems, open], [[], []])
  if (editor.process.exitCode === null && editor.process.signalCode === null) await editor.close()
  await gone(...started)
  await eventually(async () => (await relay.connections()) === 0, "its sockets are closed")
}

export function assertAnswered({ stopReason, text, error }: Turn, expected: string, reason = "end_turn") {
  assert.ok(!error, `failed with ${error?.message}`)
  assert.ok(
    stopReason === reason && text === expected,
    `answered ${stopReason} with ${JSON.stringify(text.slice(0, 200))}`,
  )
}

export const PROMPT = /^POST .*\/(prompt|message)$/
export const WAIT = /\/wait$/
export const TERMINAL = /session\.execution\.(succeeded|failed)|"session\.status".*"idle"/
export const DELTA = /text\.delta|part\.delta/
export const REFUSAL = { status: 400, message: "The provider said no" }

/** A command that runs until it is released, and the files by which a scenario sees that. */
export function heldCommand({ lab, session }: Pick<Bench, "lab" | "session">, name = "held", after = "") {
  const file = (kind: string) => join(lab.home, `${session}-${name}.${kind}`)
  return {
    line: `echo $$ > '${file("pid")}'; while [ ! -e '${file("go")}' ]; do sleep 0.05; done; ${after || "true"}`,
    running: () =>
      eventually(() => existsSync(file("pid")) && Number(readFileSync(file("pid"), "utf8")), "the command runs"),
    release: () => writeFileSync(file("go"), ""),
  }
}
