import * as Effect from "effect/Effect"
import { logIn } from "../login.ts"
import { escaped } from "../model/content.ts"
import { LOGIN_HINT } from "../model/failure.ts"
import type { OwnCommand } from "./command.ts"

export const login: OwnCommand = {
  name: "login",
  description: "Log in to a provider in your browser",
  hint: "provider",
  run: Effect.fnUntraced(function* ({ backend, ref, editor, text, confirm, loggedIn }) {
    const all = editor.visit ? yield* backend.loginMethods(ref.cwd) : []
    const methods = all.filter(({ forMcp, target }) => !forMcp && (!text || target === text.toLowerCase()))
    if (!editor.visit || methods.length === 0) return { text: `This login needs a terminal. ${LOGIN_HINT}` }
    const options = methods.map(({ name }, index) => ({ id: String(index), name, agrees: true }))
    const question = { title: "Log in", text: "Where do you want to log in?" }
    const none = { id: "reject", name: "Nowhere", agrees: false }
    const method =
      methods[methods.length === 1 ? 0 : Number(yield* confirm({ ...question, options: [...options, none] }))]
    if (!method) return { text: "No login was made." }
    for (const { id } of yield* logIn(backend, method, editor.visit, ref.cwd)) loggedIn.add(id)
    return { text: `Logged in to ${escaped(method.name)}.`, newModels: true }
  }),
}
