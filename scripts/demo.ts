// Real opencode on a scripted model: a turn with a tool call, then a lost outcome and the recovery.
import util from "node:util"
import { choose } from "../test/lab/editor.ts"
import { versions } from "../test/lab/install.ts"
import { gate, startLab } from "../test/lab/lab.ts"

const paint = (colour, text: string) => (process.stdout.isTTY && util.styleText ? util.styleText(colour, text) : text)
const say = (who: string, text: string, colour = "dim") => console.log(`  ${paint(colour, who.padEnd(8))}${text}`)

const lab = await startLab(2, { permissions: { shell: "ask" }, files: { "greeting.txt": "Hello from a real file.\n" } })
const editor = await lab.editor({ server: false })
editor.onAsk = ({ toolCall }) => (say("ask", `May it run "${toolCall.title}"? Allowed once.`), choose("once"))
editor.on("frame", ({ params }) => {
  const { sessionUpdate, content, status, title } = params?.update ?? {}
  if (sessionUpdate === "agent_message_chunk") say("agent", content.text.trim())
  if (sessionUpdate === "tool_call") say("tool", title)
  if (status === "completed") say("output", content[0].content.text.replace(/```/g, "").trim())
})
const session = await editor.newSession()

async function turn(heading: string, words: string, ...steps) {
  console.log(`\n${paint("bold", heading)}`)
  say("you", words)
  const { stopReason, error } = await editor.prompt(session, `${words} ${lab.model.script(...steps).tag}`)
  if (error) say("error", `${error.data.errorName}: ${error.message}`, "red")
  else say("answer", stopReason!, "green")
  return stopReason ?? error.data.errorName
}

console.log(`acp-opencode on opencode ${versions[2]}, with a scripted model and a throwaway home folder.`)
const endings = [
  await turn(
    "1. A turn with a tool call",
    "What is in greeting.txt?",
    ["I will look.", lab.tools.shell("cat greeting.txt")],
    "It says hello.",
  ),
]

const half = gate()
const lost = turn("2. The disk fills up mid-turn, and opencode never says how the turn ended", "Write a poem.", [
  "Roses are red,",
  half.wait,
  " violets are blue.",
])
await editor.sees("Roses are red")
const mend = lab.breakWrites(session)
say("disk", "full: every write to opencode's database now fails", "yellow")
half.open()
endings.push(await lost)
mend()

endings.push(
  await turn("3. There is room again, and the same session goes on", "Try again.", "Roses are red, violets are blue."),
)
await lab.close()
process.exitCode = endings.join() === "end_turn,session.outcome-lost,end_turn" ? 0 : 1
