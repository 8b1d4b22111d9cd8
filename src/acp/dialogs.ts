// Asks as the editor's dialogs, and its answers as replies. Whatever is not a proper answer is a reject.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { clipped, quoted } from "../session/model/content.ts"
import type { Ask } from "../session/model/events.ts"
import { NO_OTHER_WAY } from "../session/model/rejects.ts"
import type { Reply } from "../session/ports/work.ts"
import { answerQuestions } from "./questions.ts"

export interface Choice {
  /** In place of the call's own. */
  readonly title?: string
  /** Markdown. */
  readonly text?: string
  readonly options: V1.PermissionOption[]
}

/** Each gives undefined where the editor did not choose or fill in anything. */
export interface Dialogs {
  choose(choice: Choice): Effect.Effect<string | undefined>
  fill?(message: string, schema: V1.ElicitationSchema): Effect.Effect<Record<string, unknown> | undefined>
  /** Whether the user agreed to open it. */
  visit?(message: string, url: string): Effect.Effect<boolean>
  /** A line of text, where there are no forms. */
  type?(question: string): Effect.Effect<string | undefined>
  tell(text: string): void
}

export const NOBODY: Reply = {
  type: "reject",
  message: "Nobody is there to answer. Go on without this, or say what you need.",
}

const YES_OR_NO: V1.PermissionOption[] = [
  { optionId: "once", name: "Yes", kind: "allow_once" },
  { optionId: "reject", name: "No", kind: "reject_once" },
]

/** For an editor that labels options by their kind alone: where they would look alike, each gets a dialog. */
export const oneByOne = (choose: Dialogs["choose"], call: string): Dialogs["choose"] =>
  Effect.fnUntraced(function* (choice) {
    const { title = call, options } = choice
    if (options.filter(({ kind }) => kind === "allow_once").length < 2) return yield* choose(choice)
    for (const { optionId, name } of options.filter((option) => option.optionId !== "reject")) {
      const answer = yield* choose({ ...choice, title: `Choose “${name}”? ${title}`, options: YES_OR_NO })
      if (answer !== "reject") return answer === "once" ? optionId : undefined
    }
    return "reject"
  })

export const put = (ask: Ask, title: string, dialogs: Dialogs): Effect.Effect<Reply> =>
  ask.type === "permission" ? permit(ask, title, dialogs) : answerQuestions(ask, dialogs)

function permit(
  { action, resources, always }: Ask & { type: "permission" },
  call: string,
  dialogs: Dialogs,
): Effect.Effect<Reply> {
  const patterns = always?.patterns.slice(0, 10).map((pattern) => quoted(clipped(pattern, 200))) ?? []
  const more = (always?.patterns.length ?? 0) > patterns.length ? " and more" : ""
  const what = always?.patterns.includes("*") ? `any ${action}` : `${action} ${patterns.join(", ")}${more}`
  const options: V1.PermissionOption[] = [
    { optionId: "once", name: "Allow once", kind: "allow_once" },
    ...(always
      ? [{ optionId: "always", name: `Always allow ${what} ${always.scope}`, kind: "allow_always" } as const]
      : []),
    { optionId: "reject", name: "Reject", kind: "reject_once" },
  ]
  // These two are not about what the tool call's own title says.
  const outside = action === "external_directory" ? `Reach outside the project to ${resources.join(", ")}` : undefined
  const about = action === "doom_loop" ? "Repeat the same call again" : outside
  const named = `“${clipped(call, 200)}”`
  return Effect.map(dialogs.choose({ title: about && `${about} — ${call}`, options }), (chosen) => {
    if (chosen === "once" || (chosen === "always" && always)) return { type: chosen }
    const message =
      chosen === "reject"
        ? `The user rejected ${named}.${NO_OTHER_WAY}`
        : `The request to allow ${named} was closed without an answer. Go on without it, or ask what the user wants.`
    return { type: "reject", message }
  })
}
