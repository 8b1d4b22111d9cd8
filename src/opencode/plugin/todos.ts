// opencode 2 has a todo tool only under `experimental`. The last configuration with that key supplies all of it, so
// setting it would mask the user's own. This adds a tool of the same name and input instead.
import { configFiles, parsed, readConfig } from "../config/files.ts"
import type { Context, Tools } from "./context.ts"

const NAME = "todowrite"

const DESCRIPTION = `Keeps a checklist for the current task, which the user sees as your plan.
Use it for work of three or more steps. Each call replaces the whole list, so send every item.
Mark an item in_progress when you start on it, and completed as soon as it is done. Keep one item in progress at a time.`

const STATUS = { type: "string", enum: ["pending", "in_progress", "completed", "cancelled"] }
const ITEM = {
  type: "object",
  properties: { content: { type: "string" }, status: STATUS },
  required: ["content", "status"],
}
const INPUT = { type: "object", properties: { todos: { type: "array", items: ITEM } }, required: ["todos"] }

export function addTodos(tools: Tools, { location, permission }: Context): void {
  const { OPENCODE_CONFIG: file, OPENCODE_CONFIG_CONTENT: content = "" } = process.env
  const configs = [...configFiles(location.directory), file ? readConfig(file) : undefined, parsed("", content)]
  if (tools.get(NAME) || configs.some((config) => Object(config?.content.experimental).todo === false)) return
  tools.add({
    name: NAME,
    description: DESCRIPTION,
    input: INPUT,
    options: { codemode: false },
    async execute({ todos }, { sessionID, agent, messageID, id }) {
      const source = { type: "tool", messageID, id }
      await permission.assert?.({ action: NAME, resources: ["*"], save: ["*"], sessionID, agent, source })
      return { content: "The list is updated.", metadata: { todos } }
    },
  })
}
