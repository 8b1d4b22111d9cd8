import type { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import type { PermissionRequest } from "@opencode-ai/sdk/v2/types"
import * as Effect from "effect/Effect"
import type { Work } from "../../session/ports/work.ts"
import type { Connection } from "../connection/connection.ts"
import { ignoring } from "../connection/refusal.ts"
import { list } from "../connection/shape.ts"
import { strict } from "./client.ts"
import { permissionOf, questionsOf } from "./events.ts"

export interface Asks extends Pick<Work, "asks" | "reply"> {
  /** How long an "always" lasts. */
  readonly until?: string
  /** opencode 1 forgets "always" when it rests or reloads, so we give that answer again. True if we have. */
  answerAgain(this: void, request: PermissionRequest, cwd: string): boolean
}

/** As opencode reads a pattern: a trailing " *" also stands for no arguments. */
function matches(pattern: string, value: string): boolean {
  const source = pattern
    .replaceAll("\\", "/")
    .replace(/[.+^${}()|[\]]/g, "\\$&")
    .replaceAll("*", ".*")
    .replaceAll("?", ".")
  return new RegExp(`^${source.replace(/ \.\*$/, "( .*)?")}$`, "s").test(value.replaceAll("\\", "/"))
}

export function asks(client: OpencodeClient, connection: Connection): Asks {
  const { always } = connection.options
  const until = always && "this editor ends"

  function answerAgain({ id, permission, patterns }: PermissionRequest, directory: string): boolean {
    const allowed =
      always
        ?.filter(({ cwd, action }) => cwd === directory && action === permission)
        .flatMap((each) => each.patterns) ?? []
    if (allowed.length === 0 || !list(patterns).every((value) => allowed.some((pattern) => matches(pattern, value))))
      return false
    // Should this fail, the ask is still listed, and is answered when the list is read.
    client.permission
      .reply({ requestID: id, directory, reply: "once" })
      .catch(() => setTimeout(() => connection.router.missed(), 1000))
    return true
  }

  return {
    until,
    answerAgain,

    asks: (directory) =>
      connection.ask(async (options) => {
        const [permissions, questions] = await Promise.all([
          client.permission.list({ directory }, strict(options)),
          client.question.list({ directory }, strict(options)),
        ])
        const open = list(permissions.data).filter((request) => !answerAgain(request, directory))
        return [...open.map((request) => permissionOf(request, until)), ...list(questions.data).map(questionsOf)]
      }),

    reply(directory, ask, reply) {
      const to = { requestID: ask.id, directory }
      const message = reply.type === "reject" ? reply.message : undefined
      const send = connection.ask<unknown>((options) => {
        if (ask.type === "permission")
          return client.permission.reply(
            { ...to, reply: reply.type === "answers" ? "reject" : reply.type, message },
            strict(options),
          )
        // Rejecting a question would end the turn, so the refusal is given as its answer.
        const answers = ask.questions.map(({ key }) =>
          [(reply.type === "answers" ? reply.answers[key] : message) ?? []].flat().map(String),
        )
        return client.question.reply({ ...to, answers }, strict(options))
      })
      const remember = (): unknown =>
        reply.type === "always" &&
        ask.type === "permission" &&
        always?.push({ cwd: directory, action: ask.action, patterns: ask.always?.patterns ?? [] })
      return ignoring([404], Effect.map(send, remember))
    },
  }
}
