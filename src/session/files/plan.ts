// What taking some turns back, or bringing them back, means for each file. It is pure, and is given the files' state.
import { sideOf } from "../transcript/hunks.ts"
import { patched } from "./patching.ts"
import type { Edit, PastTurn, Snapshots } from "./turns.ts"

/** Null stands for no file, and undefined for a text that is not known. */
export type Text = string | null | undefined

export interface FileState {
  readonly text: Text
  readonly modified: number
  /** It holds what the last `/undo` or `/redo` wrote; undefined if neither has written it. */
  readonly restored?: boolean
}

export interface FilePlan {
  readonly path: string
  readonly now: Text
  target: Text
  /** Why the user has to agree. Without it, the file holds nothing but the agent's work. */
  doubt?: "changed since" | "not by an edit"
}

type Way = "back" | "forth"

export function planFiles(
  way: Way,
  turns: readonly PastTurn[],
  snapshots: readonly Snapshots[],
  look: (path: string) => FileState,
): FilePlan[] {
  const plans = new Map<string, FilePlan>()
  /** Files that are as the last step left them, though a formatter may have made that differ from the call's text. */
  const vouched = new Set<string>()
  const skipped = new Set<string>()

  function planOf(path: string, edit?: Edit): FilePlan {
    const known = plans.get(path)
    if (known) return known
    const { text, modified, restored } = look(path)
    const untouched =
      restored === true ||
      (way === "back" &&
        edit !== undefined &&
        (text === null ? edit.operation !== "add" && edit.operation !== "modify" : modified <= edit.at))
    // What `/undo` left alone has nothing to bring back.
    if (way === "forth" && restored === undefined) skipped.add(path)
    if (untouched) vouched.add(path)
    const whole = way === "back" && edit?.written !== undefined && edit.written === text
    const plan: FilePlan = { path, now: text, target: text, doubt: untouched || whole ? undefined : "changed since" }
    plans.set(path, plan)
    return plan
  }

  const order = [...turns.entries()]
  for (const [index, { edits }] of way === "back" ? order.toReversed() : order) {
    const snapshot: Snapshots = snapshots[index] ?? new Map()
    const began = new Map<string, Text>()
    for (const edit of way === "back" ? edits.toReversed() : edits) {
      const { path, oldPath = path } = edit
      const [from, to] = (way === "back" ? [path, oldPath] : [oldPath, path]).map((each) => planOf(each, edit)) as [
        FilePlan,
        FilePlan,
      ]
      for (const { path: each, target } of [from, to]) if (!began.has(each)) began.set(each, target)
      const lost = wholeText(edit, way)
      if (lost !== undefined && from.target !== lost && !vouched.has(from.path)) from.doubt ??= "changed since"
      if (from !== to && to.target !== null) to.doubt ??= "changed since"
      vouched.delete(from.path)
      const text = applied(from.target, edit, way)
      from.target = null
      to.target = text
      // A move is made whole or not at all.
      from.doubt = to.doubt = from.doubt ?? to.doubt
      if (text === undefined) from.target = undefined
    }

    for (const [path, sides] of snapshot) {
      const [source, aim] = way === "back" ? [sides?.after, sides?.before] : [sides?.before, sides?.after]
      const plan = planOf(path)
      if (!began.has(path)) {
        if (way === "back") plan.doubt = "not by an edit"
        else if (plan.target !== source) plan.doubt ??= "changed since"
        plan.target = aim
        continue
      }
      const overwritten = edits.some((edit) => edit.path === path && !edit.hunks)
      const exact = way === "forth" ? began.get(path) === source : squeezed(plan.target) === squeezed(aim)
      if (plan.target === undefined && !overwritten) plan.doubt ??= "changed since"
      if (sides && (exact || plan.target === undefined)) plan.target = aim
    }
  }
  return [...plans.values()]
    .filter(({ path, now, target }) => !skipped.has(path) && (target !== now || now === undefined))
    .map((plan) => (plan.now === undefined ? { ...plan, target: undefined } : plan))
}

/** What a file has to hold, where a step replaces all of it. */
function wholeText({ operation, written, hunks = [] }: Edit, way: Way): Text {
  const made = way === "back" ? "add" : "delete"
  if (operation === made) return written ?? hunks.map((hunk) => sideOf(hunk, way === "back" ? "new" : "old")).join("")
  if (operation === "add" || operation === "delete") return null
  return way === "back" ? written : undefined
}

function applied(text: Text, { operation, written, hunks }: Edit, way: Way): Text {
  if (operation === (way === "back" ? "add" : "delete")) return null
  if (way === "forth" && written !== undefined) return written
  const base = operation === "add" || operation === "delete" ? "" : (written ?? text)
  return hunks && typeof base === "string" ? patched(base, hunks, way) : undefined
}

/** A diff may have lost the blanks of an empty line, or the kind of a line's end. */
const squeezed = (text: Text): Text => text && text.replace(/[ \t\r]+$/gm, "").replace(/^\ufeff/, "")
