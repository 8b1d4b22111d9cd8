// What a private server loads. It is bundled by itself, and runs in opencode's process.
import { statSync } from "node:fs"
import { bytesOf, textIn } from "../../session/files/disk.ts"
import type { Context, Tool } from "./context.ts"
import { PLUGIN_ID } from "./protocol.ts"
import { inReview, serveReview, trackCommand } from "./review.ts"
import { refuseGarbling, targetsOf } from "./targets.ts"
import { addTodos } from "./todos.ts"

/** The old text is stored with the call. */
const REPLACED_BYTES = 1024 * 1024

/** opencode 2. */
async function setup(context: Context): Promise<void> {
  // A command that starts another opencode should not get our plugin.
  if (context.options.alone) delete process.env.OPENCODE_CONFIG_CONTENT
  const emit = await serveReview(context)
  const wrap = (name: string, execute: Tool["execute"]): Tool["execute"] => {
    return async (input, call) => {
      const targets = targetsOf(name, input, context.location.directory)
      refuseGarbling(targets)
      const path = name === "write" ? targets[0]?.path : undefined
      const small = path !== undefined && (statSync(path, { throwIfNoEntry: false })?.size ?? 0) <= REPLACED_BYTES
      return inReview(emit, targets, call, async () => {
        const replaced = small ? textIn(bytesOf(path)) : undefined
        const result = await execute(input, call)
        return typeof replaced === "string" ? { ...result, metadata: { ...result.metadata, replaced } } : result
      })
    }
  }
  await context.tool.transform((tools) => {
    for (const name of ["read", "edit", "write", "patch"])
      tools.update(name, (tool) => void (tool.execute = wrap(name, tool.execute)))
    tools.update("shell", (tool) => void (tool.execute = trackCommand(tool.execute)))
    addTodos(tools, context)
  })
}

/** opencode 1. */
const server = async ({ directory }: { directory: string }, { ours }: { ours: string }): Promise<object> => ({
  "tool.execute.before": async ({ tool }: { tool: string }, { args }: { args: Record<string, unknown> }) =>
    refuseGarbling(targetsOf(tool, args, directory)),
  "shell.env": async (_: unknown, { env }: { env: Record<string, string | undefined> }) =>
    void Object.assign(env, { OPENCODE_SERVER_PASSWORD: undefined }, ours && { [ours]: undefined }),
})

export default { id: PLUGIN_ID, setup, server }
