// Moves the point from which the history is set aside, and the files with it. The user's own work is never touched
// without an ask that names the file.
import * as Effect from "effect/Effect"
import { bytesOf, digestOf, modifiedAt, put, textIn } from "../files/disk.ts"
import { planFiles, type FilePlan } from "../files/plan.ts"
import { snapshotsOf, type Past, type PastTurn } from "../files/turns.ts"
import { clipped, escaped, quoted } from "../model/content.ts"
import type { Failure } from "../model/failure.ts"
import { isFolder, real, respell, within } from "../model/paths.ts"
import type { Context, Result } from "./command.ts"

const REASONS = {
  "changed since": "it has changed since the agent's edit",
  "not by an edit": "it changed while the turn ran, by a command or by you",
}
/** An ask names every file, so more than this many are left alone. */
const MAX_ASKED = 200

export const quoteOf = ({ words }: PastTurn): string => `“${escaped(clipped(words.replace(/\s+/g, " ").trim(), 80))}”`

export const nameOf = ({ places }: Context, path: string): string => quoted(within(places.root, path) || path)

/** The editor's files are the server's, so we can look at them. */
export const hasFiles = ({ backend, places }: Context): boolean =>
  isFolder(places.root) && (backend.local || respell(places.root, places.spellings, "server") !== places.root)

/** `keep` is how many prompts the history has afterwards. */
export const travel = Effect.fnUntraced(function* (
  context: Context,
  past: Past,
  keep: number,
): Effect.fn.Return<Result, Failure> {
  const { backend, ref } = context
  const way = keep < past.kept ? "back" : "forth"
  const turns = past.turns.slice(Math.min(keep, past.kept), Math.max(keep, past.kept))
  const [first, from] = [turns[0], past.turns[keep]?.id]
  if (!first) return { text: "Nothing to take back." }
  const done =
    way === "back"
      ? `Took back ${quoteOf(first)} and what followed it. /redo brings it back.`
      : `Brought back ${quoteOf(first)}.`
  const snapshots = yield* snapshotsOf(context, turns)

  if (past.undone?.bySnapshot || !hasFiles(context)) {
    const paths = [
      ...new Set([
        ...snapshots.flatMap((files) => [...files.keys()]),
        ...turns.flatMap(({ edits }) => edits.map(({ path }) => path)),
      ]),
    ]
    const names = listOf(paths.map((path) => nameOf(context, path)))
    const others = past.undone?.bySnapshot ? " It may also reset other files to how they were at the first /undo." : ""
    const question = `Only opencode can restore these files, from its snapshots, and it overwrites whatever has changed in them since.${others}\n\n${names}`
    const agreed =
      (paths.length > 0 || others !== "") &&
      (way === "back" || others !== "") &&
      (yield* agree(context, "Let opencode restore the files?", question)) === "once"
    if (!agreed && past.undone?.bySnapshot) return { text: "Nothing was changed." }
    const text =
      paths.length === 0
        ? done
        : `${done}\n\n${agreed ? "opencode restored what its snapshots hold of" : "Left as they are"}:\n\n${names}`
    return {
      change: Effect.as(backend.undo(ref, from === undefined ? undefined : { from, bySnapshot: agreed }), { text }),
    }
  }

  const { restored = {} } = yield* backend.notes(ref)
  const digests = new Map<string, string>()
  const plans = planFiles(way, turns, snapshots, (path) => {
    const bytes = bytesOf(path)
    const ours = restored[real(path)]
    digests.set(path, digestOf(bytes))
    return {
      text: textIn(bytes),
      modified: modifiedAt(path),
      restored: ours === undefined ? ours : ours === digests.get(path),
    }
  })
  const doubtful = plans.filter(({ doubt, target }) => doubt && target !== undefined)
  const agreed = yield* choose(context, doubtful.length > MAX_ASKED ? [] : doubtful)

  const change = Effect.gen(function* () {
    yield* backend.undo(ref, from === undefined ? undefined : { from })
    const [written, left, noted] = [[] as string[], [] as string[], { ...restored }]
    for (const plan of plans) {
      const { path, target, doubt } = plan
      let reason = doubt && !agreed.includes(plan) ? REASONS[doubt] : undefined
      if (target === undefined) reason ??= "its other text is not known"
      else if (digestOf(bytesOf(path)) !== digests.get(path)) reason ??= "it was saved just now"
      else reason ??= write(path, target)
      if (reason) left.push(`${nameOf(context, path)}: ${reason}`)
      else written.push(`${nameOf(context, path)}${target === null ? " (removed)" : ""}`)
      if (!reason) noted[real(path)] = digestOf(bytesOf(path))
    }
    if (written.length > 0) yield* Effect.ignore(backend.note(ref, { restored: noted }))
    const sections = [
      written.length > 0 && `Restored:\n\n${listOf(written)}`,
      left.length > 0 && `Left as they are:\n\n${listOf(left)}`,
    ]
    return { text: [done, ...sections.filter(Boolean)].join("\n\n") }
  })
  return { change }
})

/** Gives the reason where it fails. */
function write(path: string, text: string | null): string | undefined {
  try {
    return void put(path, text)
  } catch (cause) {
    return `it could not be written (${(cause as NodeJS.ErrnoException).code})`
  }
}

export function listOf(lines: readonly string[]): string {
  const more = lines.length > MAX_ASKED ? [`and ${lines.length - MAX_ASKED} more`] : []
  return [...lines.slice(0, MAX_ASKED), ...more].map((line) => `- ${line}`).join("\n")
}

const choose = Effect.fnUntraced(function* (
  context: Context,
  plans: readonly FilePlan[],
): Effect.fn.Return<readonly FilePlan[]> {
  const about = (some: readonly FilePlan[]): string =>
    listOf(
      some.map(
        ({ path, target, doubt = "changed since" }) =>
          `${target === null ? "Remove" : "Restore"} ${nameOf(context, path)}: ${REASONS[doubt]}`,
      ),
    )
  const titleOf = ({ path }: FilePlan): string => `Also restore ${within(context.places.root, path) || path}?`
  const [only, second] = plans
  if (!only) return []
  const answer = yield* agree(
    context,
    second ? `Also restore ${plans.length} files that may hold your work?` : titleOf(only),
    about(plans),
    Boolean(second),
  )
  if (answer !== "each") return answer === "once" ? plans : []
  return yield* Effect.filter(plans, (plan) =>
    Effect.map(agree(context, titleOf(plan), about([plan])), (each) => each === "once"),
  )
})

const agree = (context: Context, title: string, text: string, several = false): Effect.Effect<string | undefined> =>
  context.confirm({
    title,
    text,
    options: [
      { id: "reject", name: several ? "Leave them" : "Leave it", agrees: false },
      { id: "once", name: several ? "Restore all" : "Restore", agrees: true },
      ...(several ? [{ id: "each", name: "Choose one by one", agrees: true }] : []),
    ],
  })
