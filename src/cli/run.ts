import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import { serve } from "../acp/serve.ts"
import { Transport } from "../acp/transport.ts"
import { opencodeLayer, type ServerOptions } from "../opencode/server/supervisor.ts"
import { Sessions } from "../session/registry.ts"

const BY_HAND = `acp-opencode is waiting for an editor to send ACP requests on stdin, one JSON object on each line.
To set up an editor, run "acp-opencode config zed" or see "acp-opencode --help". Ctrl-C ends this.
`

export function run(options: ServerOptions, drainMs: number): Promise<void> {
  if (isatty(0)) process.stderr.write(BY_HAND)
  // With stderr closed there is nobody to tell, and no reason to fail.
  process.stderr.on("error", () => {})
  const stopped = Effect.callback<void>((resume) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.once(signal, () => resume(Effect.void))
  })
  const transport = new Transport(process.stdin, process.stdout, options.trace)
  return Effect.flatMap(Sessions.make(drainMs), (sessions) => serve(sessions, transport, stopped)).pipe(
    Effect.scoped,
    Effect.provide(opencodeLayer(options)),
    Effect.runPromise,
  )
}
