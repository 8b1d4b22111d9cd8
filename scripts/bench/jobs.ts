// `run` against `opencode run`.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { text } from "node:stream/consumers"
import { OURS } from "../../test/lab/editor.ts"
import { opencodeBinary } from "../../test/lab/install.ts"
import type { Lab } from "../../test/lab/lab.ts"
import { family } from "../../test/lab/processes.ts"
import { PASSWORD } from "../../test/lab/server.ts"
import { timed, type Agent, type Note } from "./measure.ts"

/** `whileRunning` is called when the model has the prompt. */
export async function runOnce(lab: Lab, agent: Agent, attached: boolean, whileRunning = (_pid: number) => {}) {
  const url = attached ? (await lab.server()).url : undefined
  const theirs = url ? [lab.major === 2 ? "--server" : "--attach", url] : lab.major === 2 ? ["--standalone"] : []
  const [program, ...args] =
    agent === "ours"
      ? [...OURS, "run", ...(url ? ["--server", url] : [])]
      : [opencodeBinary(lab.major), "run", ...theirs]
  const passwords = url && { OPENCODE_PASSWORD: PASSWORD, OPENCODE_SERVER_PASSWORD: PASSWORD }
  const env = { ...lab.env, ...passwords, PWD: lab.cwd, ACP_OPENCODE_OPENCODE: opencodeBinary(lab.major) }
  const { tag, requests } = lab.model.script([() => whileRunning(child.pid!), "The answer."])
  const child = spawn(program, [...args, tag], { cwd: lab.cwd, env, stdio: ["ignore", "pipe", "pipe"] })
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")])
  // `opencode run` 1.x can exit before it has printed so quick an answer.
  if (agent === "ours" ? !stdout.includes("The answer.") : requests.length === 0)
    throw new Error(`No answer: ${stderr}`)
}

export async function job(lab: Lab, agent: Agent, note: Note) {
  for (const attached of [true, false]) {
    const name = `run, ${attached ? "attached" : "standalone"}`
    note(`${name}: time (ms)`, await timed(() => runOnce(lab, agent, attached)))
    await runOnce(lab, agent, attached, (pid) =>
      note(
        `${name}: memory, whole tree (MB)`,
        family(pid).reduce((sum, { megabytes }) => sum + megabytes, 0),
      ),
    )
  }
}
