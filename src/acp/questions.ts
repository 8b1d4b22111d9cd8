// Questions as a form, or else one by one as permission requests.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { escaped, quoted } from "../session/model/content.ts"
import type { Ask, Link, Question } from "../session/model/events.ts"
import type { Reply } from "../session/ports/work.ts"
import type { Dialogs } from "./dialogs.ts"
import { asText } from "./markdown.ts"

type Answers = Record<string, string | number | boolean | string[]>
type Answer = Answers[string]

const DECLINED: Reply = {
  type: "reject",
  message: "The user did not answer. Go on with your best judgement, or ask in your reply.",
}
const NO_FORMS = "This editor cannot take a typed answer. Ask the question in your reply instead."
const OTHER = "_other"

export const answerQuestions = Effect.fnUntraced(function* (
  { questions, message, links = [] }: Ask & { type: "questions" },
  dialogs: Dialogs,
): Effect.fn.Return<Reply> {
  const visited: Answers = {}
  for (const link of links) {
    if (!(yield* visit(link, message, dialogs))) return DECLINED
    visited[link.key] = true
  }
  if (questions.length === 0) return { type: "answers", answers: visited }
  const reply = yield* dialogs.fill ? fillIn(questions, message, dialogs.fill) : pick(questions, message, dialogs)
  if (reply.type !== "answers") return reply
  const given = questions.filter((question) => applies(question, reply.answers) && question.key in reply.answers)
  return {
    type: "answers",
    answers: { ...visited, ...Object.fromEntries(given.map(({ key }) => [key, reply.answers[key] as Answer])) },
  }
})

const applies = ({ when = [] }: Question, answers: Readonly<Answers>): boolean =>
  when.every(
    ({ key, op, value }) => key in answers && [answers[key]].flat().includes(value as string) === (op === "eq"),
  )

function visit({ url, text }: Link, message: string | undefined, dialogs: Dialogs): Effect.Effect<boolean> {
  const about = [message, text].filter(Boolean).join(" ") || "Open this page."
  if (dialogs.visit) return dialogs.visit(about, url)
  const options = [option("done", "I have opened it"), option("reject", "Skip")]
  return Effect.map(
    dialogs.choose({ title: about, text: `${escaped(about)}\n\n${quoted(url)}`, options }),
    (chosen) => chosen === "done",
  )
}

/** None is of a reject kind, since some editors then cancel the turn. */
const option = (optionId: string, name: string): V1.PermissionOption => ({
  optionId,
  name: asText(name),
  kind: "allow_once",
})

function propertiesOf({
  key,
  type,
  title,
  text,
  options,
  custom,
  constraints = {},
}: Question): [string, V1.ElicitationPropertySchema][] {
  // ACP's forms have no patterns.
  const { pattern, ...limits } = constraints
  const labels = { title, description: pattern ? `${text} It must match ${String(pattern)}.` : text, ...limits }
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
    return typeof value === "string" && (custom || options.some((each) => each.value === value))
  }
  if (given.length === 0) return undefined
  if (!given.every(fits)) return null
  return (type === "multiselect" ? given : given.length > 1 ? given.join(", ") : given[0]) as Answer
}

function fillIn(
  questions: readonly Question[],
  asker: string | undefined,
  fill: NonNullable<Dialogs["fill"]>,
): Effect.Effect<Reply> {
  const message = asker ?? (questions.length === 1 ? (questions[0]?.text ?? "") : "The agent has some questions.")
  // One that takes an answer of the user's own has two fields, and either will do.
  const needed = questions.filter(
    ({ required, when, custom, options }) => required && !when && !(custom && options.length > 0),
  )
  const required = needed.length > 0 ? needed.map(({ key }) => key) : undefined
  const schema = { type: "object", properties: Object.fromEntries(questions.flatMap(propertiesOf)), required } as const
  return Effect.map(fill(message, schema), (content) => {
    const given = questions
      .map((question) => [question.key, answerOf(question, content ?? {})] as const)
      .filter(([, answer]) => answer !== undefined)
    if (!content || (given.length === 0 && asker === undefined) || given.some(([, answer]) => answer === null))
      return DECLINED
    return { type: "answers", answers: Object.fromEntries(given) as Answers }
  })
}

const YES_OR_NO: Question["options"] = [
  { value: "true", label: "Yes" },
  { value: "false", label: "No" },
]

const pick = Effect.fnUntraced(function* (
  questions: readonly Question[],
  asker: string | undefined,
  dialogs: Dialogs,
): Effect.fn.Return<Reply> {
  const answers: Answers = {}
  const choicesOf = ({ type, options }: Question): Question["options"] => (type === "boolean" ? YES_OR_NO : options)
  for (const question of questions) {
    if (!applies(question, answers)) continue
    const { key, type, text, required } = question
    const choices = choicesOf(question)
    if (choices.length === 0 && dialogs.type) {
      const typed = yield* dialogs.type(text)
      if (!typed) return DECLINED
      answers[key] = type === "string" ? typed : type === "multiselect" ? [typed] : Number(typed)
      continue
    }
    if (choices.length === 0) {
      dialogs.tell(`${asker ?? "The agent asked"} “${text}”, and this editor has no form for a typed answer.`)
      if (required || questions.every((each) => choicesOf(each).length === 0))
        return { type: "reject", message: NO_FORMS }
      // An MCP server would take these words for the user's.
      if (type === "string" && asker === undefined) answers[key] = NO_FORMS
      continue
    }
    const picked: string[] = []
    do {
      const left = choices
        .map((choice, index) => ({ ...choice, id: `choice-${index}` }))
        .filter(({ value }) => !picked.includes(value))
      const lines = left.map(
        ({ label, description }) => `- **${escaped(label)}**${description ? `: ${escaped(description)}` : ""}`,
      )
      const chosen = yield* dialogs.choose({
        title: text,
        text: [asker && escaped(asker), escaped(text), lines.join("\n")].filter(Boolean).join("\n\n"),
        options: [
          ...left.map(({ id, label }) => option(id, label)),
          option("reject", picked.length > 0 ? "No more" : "Skip"),
        ],
      })
      const choice = left.find(({ id }) => id === chosen)
      if (!choice) break
      picked.push(choice.value)
    } while (type === "multiselect" && picked.length < choices.length)
    const [first] = picked
    if (first === undefined)
      return Object.keys(answers).length > 0 && !required ? { type: "answers", answers } : DECLINED
    answers[key] = type === "multiselect" ? picked : type === "boolean" ? first === "true" : first
  }
  return { type: "answers", answers }
})
