import { fstatSync } from "node:fs"
import { isatty } from "node:tty"
import * as Effect from "effect/Effect"
import type { EdgeOptions } from "../acp/methods.ts"
import { serve as serveAcp } from "../acp/serve.ts"
import { Transport } from "../acp/transport.ts"
import type { ServerOptions } from "../opencode/server/supervisor.ts"
import type { Options } from "../session/ports/requests.ts"
import { signalled, withSessions } from "./sessions.ts"

const BY_HAND = `acp-opencode is waiting for an editor to send ACP requests on stdin, one JSON object on each line.
To set up an editor, run "acp-opencode config zed" or see "acp-opencode --help". Ctrl-C ends this.
`

export function serve(server: ServerOptions, options: Options, edge: EdgeOptions): Promise<void> {
  if (isatty(0)) process.stderr.write(BY_HAND)
  const [input, output] = [fstatSync(0), fstatSync(1)]
  const transport = new Transport(process.stdin, process.stdout, {
    trace: server.trace,
    fromFile: input.isFile(),
    toPipe: !output.isFile() && !output.isCharacterDevice(),
  })
  return withSessions(server, options, (sessions) => serveAcp(sessions, transport, edge, Effect.asVoid(signalled)))
}
