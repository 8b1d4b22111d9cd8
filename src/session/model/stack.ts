// Node's own --enable-source-maps would parse the map at every start. This does so only for a bug.
import { existsSync, readFileSync } from "node:fs"
import { SourceMap } from "node:module"

const FRAME = /(?<=at |\()((?:[A-Z]:)?[\\/][^\n:]*\.cjs):(\d+):(\d+)/g

/** The stack, with each place in the bundle replaced by that in the source. */
export function inSource(stack: string): string {
  let map: SourceMap | undefined
  return stack.replace(FRAME, (frame, file: string, line: string, column: string) => {
    if (!existsSync(`${file}.map`)) return frame
    map ??= new SourceMap(JSON.parse(readFileSync(`${file}.map`, "utf8")))
    const entry = map.findEntry(Number(line) - 1, Number(column) - 1)
    if (!("originalSource" in entry)) return frame
    return `${entry.originalSource.replace(/^\.\.\//, "")}:${entry.originalLine + 1}:${entry.originalColumn + 1}`
  })
}
