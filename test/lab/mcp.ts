import { join } from "node:path"
import { root } from "./install.ts"
import type { Lab } from "./lab.ts"

export const stdioServer = (name: string, env: Record<string, string>) => ({
  name,
  command: process.execPath,
  args: [join(root, "test", "lab", "mcp-server.cjs")],
  env: Object.entries(env).map(([key, value]) => ({ name: key, value })),
})

/** The tagged names of the editor's servers, as far as a request to the model shows them. */
export const serversIn = (request): string[] => [
  ...new Set(JSON.stringify(request).match(/[a-z]+(_acp[0-3]{10}|X[\da-f]{5}(?=_))/g)),
]

/** A step that calls a tool of the first of them, unless another is named. 2.x calls them from a script. */
export const callTool = (lab: Lab, tool: string, named?: string) => (request) => {
  const server = named ?? serversIn(request)[0]
  return [
    lab.major === 2
      ? { tool: "execute", input: { code: `return await tools.${server}.${tool}({})` } }
      : { tool: `${server}_${tool}`, input: {} },
  ]
}
