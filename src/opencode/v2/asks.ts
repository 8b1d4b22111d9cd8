import type { OpenCodeClient } from "@opencode/client"
import type { Ask } from "../../session/model/events.ts"
import { log } from "../../session/model/log.ts"
import type { Work } from "../../session/ports/work.ts"
import type { Connection } from "../connection/connection.ts"
import { ignoring } from "../connection/refusal.ts"
import { list } from "../connection/shape.ts"
import { at } from "./catalog.ts"
import { permissionOf } from "./events.ts"
import { formOf, NO_SESSION, type Callers, type Form } from "./forms.ts"

export interface Asks extends Pick<Work, "asks" | "reply"> {
  /** For a form without a session, as it comes on the feed. */
  placeForm(this: void, form: Form, cwd?: string): void
}

const inFolder = (cwd = ""): Record<string, string> => ({ "x-opencode-directory": encodeURIComponent(cwd) })

export function asks(client: OpenCodeClient, connection: Connection, callers: Callers): Asks {
  const {
    router,
    options: { kind },
  } = connection
  const { form: forms } = client.session

  /** Its call would wait for good. On a server that others use, a form that is from no call of ours is theirs. */
  function decline(form: Form, cwd: string | undefined, sessions: readonly string[]): void {
    if (sessions.length === 0 && kind !== "private") return
    const ask = formOf(form)
    const text = `${ask.type === "questions" ? ask.message : form.title} That was declined, since it is not clear which session it is for.`
    for (const session of sessions) router.deliver({ type: "warning", id: form.id, text, session })
    if (sessions.length === 0) log(text)
    forms
      .cancel({ sessionID: NO_SESSION, formID: form.id }, { headers: inFolder(cwd) })
      .catch(() => log("A form could not be declined."))
  }

  return {
    placeForm(form, cwd) {
      const placed = callers.place(form)
      if (!Array.isArray(placed)) router.deliver({ type: "asked", ask: placed, session: placed.session })
      else if (placed.length > 0) decline(form, cwd, placed)
      // Its call may have been lost in a gap.
      else router.missed()
    },

    asks: (cwd) =>
      connection.ask(async (options) => {
        const [permissions, open] = await Promise.all([
          client.permission.request.list(at(cwd), options),
          client.form.list(at(cwd), options),
        ])
        const placed = list(open.data).flatMap((form): Ask[] => {
          const ask = form.sessionID === NO_SESSION ? callers.place(form) : formOf(form)
          return Array.isArray(ask) ? (decline(form, cwd, ask), []) : [ask]
        })
        return [...list(permissions.data).map(permissionOf), ...placed]
      }),

    reply(cwd, { type, id, session }, reply) {
      const message = reply.type === "reject" ? reply.message : undefined
      const send = connection.ask((options) => {
        if (type === "permission")
          return client.permission.reply(
            { sessionID: session, requestID: id, decision: reply.type === "answers" ? "reject" : reply.type, message },
            options,
          )
        const to = { sessionID: callers.sessionOf(id) === undefined ? session : NO_SESSION, formID: id }
        const located = { ...options, headers: inFolder(cwd) }
        return reply.type === "answers"
          ? forms.reply({ ...to, answer: reply.answers }, located)
          : forms.cancel({ ...to, message }, located)
      })
      return ignoring([404, 409], send)
    },
  }
}
