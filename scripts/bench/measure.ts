// The agents under comparison, and what can be read off their processes.
import { readFileSync } from "node:fs"
import { OURS, type Editor } from "../../test/lab/editor.ts"
import { opencodeBinary } from "../../test/lab/install.ts"
import type { Lab } from "../../test/lab/lab.ts"
import { family } from "../../test/lab/processes.ts"

export const AGENTS = ["ours", "built-in"] as const
export type Agent = (typeof AGENTS)[number]

/** Notes one sample of a figure. */
export type Note = (figure: string, value: number) => void

export const launch = (lab: Lab, agent: Agent, env = {}) =>
  lab.launch({
    command: agent === "ours" ? OURS : [opencodeBinary(lab.major), "acp"],
    server: false,
    lean: true,
    env,
    capabilities: { _meta: { terminal_output: true } },
  })

export async function timed(work: () => Promise<unknown>) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

export async function answered(editor: Editor, session: string, prompt: string | object[], expected = "end_turn") {
  const { stopReason, error } = await editor.prompt(session, prompt)
  if (stopReason !== expected) throw new Error(`Expected ${expected}, and got ${stopReason ?? error.message}`)
}

export const quantile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share + 0.5)]

/** 1.x's built-in adapter is one process with its server, so there the server counts on both sides. */
const processesOf = (lab: Lab, editor: Editor) =>
  family(editor.process.pid!).filter(({ command }) => lab.major === 1 || !/opencode\S* serve/.test(command))

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0)

export function cpuOf(pid: number) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ")
  return (Number(fields[11]) + Number(fields[12])) * 10
}

export const peakOf = (pid: number) =>
  Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024

const lasting = (lab: Lab, editor: Editor) => processesOf(lab, editor).filter(({ command }) => /opencode/.test(command))
export const cpuMs = (lab: Lab, editor: Editor) => sum(lasting(lab, editor).map(({ pid }) => cpuOf(pid)))
export const megabytes = (lab: Lab, editor: Editor) => sum(lasting(lab, editor).map((each) => each.megabytes))
export const peakMegabytes = (lab: Lab, editor: Editor) => sum(lasting(lab, editor).map(({ pid }) => peakOf(pid)))
export const familyMegabytes = (editor: Editor) => sum(family(editor.process.pid!).map((each) => each.megabytes))
