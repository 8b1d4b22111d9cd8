// The kinds of turn that the soak draws, each with what must come of it.
import { never, type Editor } from "../../test/lab/editor.ts"
import type { Lab } from "../../test/lab/lab.ts"
import { eventually } from "../../test/lab/processes.ts"
import type { Server } from "../../test/lab/server.ts"
import { REFUSAL } from "../faults/scenario.ts"

export type Kind = (given: {
  lab: Lab
  server: Server
  editor: Editor
  session: string
  /** A command line that notes that it has run. */
  command(name: string, before?: string): string
  word: string
  pause(): Promise<void>
}) => {
  steps: Parameters<Lab["model"]["script"]>
  answer?: RegExp
  text?: string
  /** The commands that run, once each. No other may. */
  runs?: string[]
  modelCalls?: number | number[]
  after?(): unknown
}

/** For a step of the script to begin something that the turn's check has to wait for. */
function later() {
  let pending: unknown
  return { begin: (promise: unknown) => void (pending = promise), after: () => pending }
}

export const KINDS: Record<string, Kind> = {
  plain: ({ word, pause }) => ({ steps: [[word, pause, " Done."]], text: `${word} Done.` }),

  "parallel asks": ({ lab, command, word }) => ({
    steps: [["a", "b"].map((name) => lab.tools.shell(command(name))), word],
    text: word,
    runs: ["a", "b"],
  }),

  "provider fails": ({ lab, command, word }) => ({
    steps: [[word, lab.tools.shell(command("a"))], REFUSAL],
    answer: /^provider/,
    text: word,
    runs: ["a"],
  }),

  cancel: ({ editor, session, pause }) => ({
    steps: [["(cut)", pause, () => editor.cancel(session), never]],
    answer: /^cancelled/,
  }),

  // 1.x retries a failed write if its query happens to hold digits such as 503.
  "lost write"({ lab, session, pause }) {
    let mend = () => {}
    return {
      steps: [["(cut by a full disk)", pause, () => void (mend = lab.breakWrites(session))], REFUSAL],
      answer: /^session\.outcome-lost/,
      modelCalls: [1, 2],
      after: () => mend(),
    }
  },

  steer({ lab, editor, server, session, command, word }) {
    const { begin, after } = later()
    const prompt = [{ type: "text", text: `Steer ${word}` }]
    const steer = () => (
      begin(editor.request("_session/steering", { sessionId: session, prompt })),
      server.holds(session, prompt[0].text)
    )
    const reply = ({ messages }) => (JSON.stringify(messages).includes(prompt[0].text) ? word : "No steer.")
    return { steps: [[steer, lab.tools.shell(command("a"))], reply], text: word, runs: ["a"], after }
  },

  load: ({ lab, editor, session, command, word, pause }) => ({
    steps: [[word, pause, () => editor.load(session), lab.tools.shell(command("a"))], " Loaded."],
    runs: ["a"],
  }),

  close({ editor, session, pause }) {
    const { begin, after } = later()
    const reopen = () =>
      begin(Promise.all([editor.request("session/close", { sessionId: session }), editor.load(session)]))
    return { steps: [["(cut)", pause, reopen, never]], answer: /^cancelled/, after }
  },

  "nested subagents"({ lab, command, word }) {
    const inner = lab.model.script([lab.tools.shell(command("a"))], "Inner.")
    const outer = lab.model.script([lab.tools.subagent("Inner", inner.tag)], "Outer.")
    return { steps: [[lab.tools.subagent("Outer", outer.tag)], word], text: word, runs: ["a"] }
  },

  "background subagent"({ lab, command, word, pause }) {
    const child = lab.model.script([pause, lab.tools.shell(command("a"))], "Child.")
    const steps = [[lab.tools.subagent("Task", child.tag, { background: true })], word, " Heard."]
    return { steps, runs: ["a"], modelCalls: [2, 3] }
  },

  "background shell wakes the agent"({ lab, editor, session, command, word }) {
    const steps = [
      [lab.tools.shell(command("a", "sleep 2; "), { background: true })],
      word,
      [lab.tools.shell(command("b"))],
      `Woke in ${word}`,
    ]
    const after = () =>
      eventually(() => editor.shown(session).text.includes(`Woke in ${word}`), "the agent wakes", 60_000)
    return {
      steps,
      runs: ["a", "b"],
      modelCalls: [4],
      after: () => after().then(() => editor.prompt(session, lab.model.script("Seen.").tag)),
    }
  },

  "cancel with a background shell": ({ lab, editor, session, command, pause }) => ({
    steps: [
      [lab.tools.shell(command("a", "sleep 20; "), { background: true })],
      [pause, () => editor.cancel(session), never],
      [lab.tools.shell(command("b"))],
      [never],
    ],
    answer: /^cancelled/,
    modelCalls: [2, 3, 4],
  }),

  "second client"({ lab, editor, server, session, command, word }) {
    const theirs = lab.model.script([lab.tools.shell(command("a"))], `Theirs after ${word}`)
    async function after() {
      await server.prompt(session, theirs.tag)
      await eventually(() => theirs.requests.length > 0, "their turn runs", 60_000)
      await editor.prompt(session, lab.model.script("Ours.").tag)
    }
    return { steps: [word], text: word, runs: ["a"], after }
  },
}
