// Reads what Zed and the agent said to each other from the agent's `--trace` file.
import { existsSync, readFileSync } from "node:fs"
import { eventually } from "../../test/lab/processes.ts"

export function followTrace(path: string) {
  const all: any[] = []
  let read = 0

  /** Both sides' frames so far, each with `fromZed` and its `index`. */
  function frames() {
    const bytes = existsSync(path) ? readFileSync(path) : Buffer.alloc(0)
    const whole = bytes.lastIndexOf("\n") + 1
    for (const line of bytes.toString("utf8", read, whole).split("\n").filter(Boolean)) {
      const { side, frame } = JSON.parse(line)
      if (side.endsWith("editor")) all.push({ ...frame, fromZed: side === "from editor", index: all.length })
    }
    read = whole
    return all
  }

  /** Each side counts its own ids, and starts over after a restart. */
  const responseTo = ({ id, fromZed, index }) =>
    frames().find((frame) => frame.index > index && !frame.method && frame.id === id && frame.fromZed !== fromZed)

  const calls = (method: string, from = 0) => frames().filter((frame) => frame.index >= from && frame.method === method)

  return {
    frames,
    calls,
    responseTo,
    call: (method: string, from: number) => eventually(() => calls(method, from)[0], `${method} is sent`, 30_000),
    response: (request) => eventually(() => responseTo(request), `${request.method} is answered`, 60_000),
  }
}
