// Asks as the editor's dialogs, and its answers as replies. Whatever is not a proper answer is a reject.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Reply } from "../session/ports/backend.ts"
import { clipped } from "../session/model/content.ts"
import type { Ask, Question } from "../session/model/events.ts"

type Answers = (Reply & { type: "answers" })["answers"]
type Answer = Answers[string]

/** Each gives undefined where the editor did not choose or fill in anything. */
export interface Dialogs {
  choose(title: string | undefined, options: V1.PermissionOption[]): Effect.Effect<string | undefined>
  fill?(message: string, schema: V1.ElicitationSchema): Effect.Effect<Record<string, unknown> | undefined>
  tell(text: string): void
}

const reject = (message: string): Reply => ({ type: "reject", message })
const REJECTED = reject("The user rejected this. Do not try it another way; go on without it, or ask what they want.")
const DECLINED = reject("The user did not answer. Go on with your best judgement, or ask in your reply.")
const NO_FORMS = "This editor cannot take a typed answer. Ask the question in your reply instead."
const OTHER = "_other"

export function put(ask: Ask, dialogs: Dialogs): Effect.Effect<Reply> {
  if (ask.type === "permission") return permit(ask, dialogs)
  return dialogs.fill ? fillIn(ask.questions, dialogs.fill) : pick(ask.questions, dialogs)
}

function permit({ action, resources, always }: Ask & { type: "permission" }, dialogs: Dialogs): Effect.Effect<Reply> {
  const what = always?.patterns.includes("*") ? `any ${action}` : `${action} ${always?.patterns.join(", ")}`
  const options: V1.PermissionOption[] = [
    { optionId: "once", name: "Allow once", kind: "allow_once" },
    ...(always
      ? [
          {
            optionId: "always",
            name: `Always allow ${clipped(what, 200)} ${always.scope}`,
            kind: "allow_always",
          } as const,
        ]
      : []),
    { optionId: "reject", name: "Reject", kind: "reject_once" },
  ]
  // These two are not about what the tool call's own title says.
  const outside = action === "external_directory" ? `Reach outside the project to ${resources.join(", ")}` : undefined
  const title = action === "doom_loop" ? "Repeat the same call again" : outside
  return Effect.map(dialogs.choose(title, options), (chosen) => {
    if (chosen === "once" || (chosen === "always" && always)) return { type: chosen }
    return REJECTED
  })
}

function propertiesOf({ key, type, title, text, options, custom }: Question): [string, V1.ElicitationPropertySchema][] {
  const labels = { title, description: text }
  const choices = options.map(({ value, label, description }) => ({ const: value, title: label, description }))
  if (choices.length === 0) return [[key, { ...labels, type: type === "multiselect" ? "string" : type }]]
  const listed =
    type === "multiselect" ? { type: "array", items: { anyOf: choices } } : { type: "string", oneOf: choices }
  const other = { type: "string", title: `${title} (other)`, description: "Your own answer" }
  return custom
    ? [
        [key, { ...labels, ...listed }],
        [key + OTHER, other],
      ]
    : [[key, { ...labels, ...listed }]]
}

/** Undefined for a question that was left open, and null for an answer that does not fit. */
function answerOf(
  { key, type, options, custom }: Question,
  content: Record<string, unknown>,
): Answer | undefined | null {
  const given = [content[key], custom ? content[key + OTHER] : undefined].flat().filter((value) => (value ?? "") !== "")
  const fits = (value: unknown): boolean => {
    if (type === "integer") return Number.isInteger(value)
    if (type === "number" || type === "boolean") return typeof value === type
    return typeof value === "string" && (custom || options.some((option) => option.value === value))
  }
  if (given.length === 0) return undefined
  if (!given.every(fits)) return null
  return (type === "multiselect" ? given : given.length > 1 ? given.join(", ") : given[0]) as Answer
}

function fillIn(questions: readonly Question[], fill: NonNullable<Dialogs["fill"]>): Effect.Effect<Reply> {
  const message = questions.length === 1 ? (questions[0]?.text ?? "") : "The agent has some questions."
  const schema = { type: "object", properties: Object.fromEntries(questions.flatMap(propertiesOf)) } as const
  return Effect.map(fill(message, schema), (content = {}) => {
    const given = questions
      .map((question) => [question.key, answerOf(question, content)] as const)
      .filter(([, answer]) => answer !== undefined)
    if (given.length === 0 || given.some(([, answer]) => answer === null)) return DECLINED
    return { type: "answers", answers: Object.fromEntries(given) as Answers }
  })
}

/** Without forms, each question's choices become the options of a permission request. */
const pick = Effect.fnUntraced(function* (questions: readonly Question[], dialogs: Dialogs): Effect.fn.Return<Reply> {
  const answers: Record<string, Answer> = {}
  for (const { key, type, text, options } of questions) {
    const choices =
      type === "boolean"
        ? [
            { value: "true", label: "Yes" },
            { value: "false", label: "No" },
          ]
        : options
    if (choices.length === 0) {
      dialogs.tell(`The agent asked “${text}”, and this editor has no form for a typed answer.`)
      if (questions.every((question) => question.options.length === 0 && question.type !== "boolean"))
        return reject(NO_FORMS)
      if (type === "string") answers[key] = NO_FORMS
      continue
    }
    const picked: string[] = []
    do {
      const left = choices
        .map((choice, index) => ({ ...choice, optionId: `choice-${index}` }))
        .filter(({ value }) => !picked.includes(value))
      const chosen = yield* dialogs.choose(text, [
        ...left.map(({ optionId, label }) => ({ optionId, name: label, kind: "allow_once" }) as const),
        { optionId: "reject", name: picked.length > 0 ? "No more" : "Skip", kind: "reject_once" },
      ])
      const choice = left.find(({ optionId }) => optionId === chosen)
      if (!choice) break
      picked.push(choice.value)
    } while (type === "multiselect" && picked.length < choices.length)
    const [first] = picked
    if (first === undefined) return Object.keys(answers).length > 0 ? { type: "answers", answers } : DECLINED
    answers[key] = type === "multiselect" ? picked : type === "boolean" ? first === "true" : first
  }
  return { type: "answers", answers }
})
