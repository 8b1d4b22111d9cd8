import * as Effect from "effect/Effect"
import { bytesOf, textIn } from "../files/disk.ts"
import { planFiles, type Text } from "../files/plan.ts"
import { readPast, snapshotsOf } from "../files/turns.ts"
import type { Change } from "../model/content.ts"
import { hunksBetween } from "../transcript/hunks.ts"
import type { OwnCommand } from "./command.ts"
import { hasFiles, listOf, nameOf } from "./travel.ts"

export const diff: OwnCommand = {
  name: "diff",
  description: "Show the files that this session has changed",
  run: Effect.fnUntraced(function* (context) {
    const past = yield* readPast(context)
    const turns = past.turns.slice(0, past.kept)
    const snapshots = yield* snapshotsOf(context, turns)
    const local = hasFiles(context)
    const textOf = (path: string): Text =>
      local ? textIn(bytesOf(path)) : snapshots.findLast((files) => files.has(path))?.get(path)?.after
    const plans = planFiles("back", turns, snapshots, (path) => ({ text: textOf(path), modified: 0 }))
    if (plans.length === 0) return { text: "This session has changed no files." }

    const changes: Change[] = []
    const lines = plans.map(({ path, now, target, doubt }) => {
      const by = doubt === "not by an edit" ? " (by a command, or by you while a turn ran)" : ""
      if (now === undefined || target === undefined) return `${nameOf(context, path)}: no diff${by}`
      const hunks = hunksBetween(target ?? "", now ?? "")
      changes.push({ path, hunks, operation: target === null ? "add" : now === null ? "delete" : "modify" })
      const count = (sign: string): number =>
        hunks.reduce((sum, hunk) => sum + hunk.lines.filter((line) => line[0] === sign).length, 0)
      return `${nameOf(context, path)}: +${count("+")} −${count("-")}${by}`
    })
    const call = {
      id: "",
      name: "diff",
      title: "This session's changes",
      kind: "edit",
      status: "completed",
      changes,
    } as const
    return { text: listOf(lines), call: changes.length > 0 ? call : undefined }
  }),
}
