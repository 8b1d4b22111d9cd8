import assert from "node:assert/strict"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { test } from "node:test"
import { pathToFileURL } from "node:url"
import { write } from "./lab/home.ts"
import { MAJORS, versions } from "./lab/install.ts"
import { startLab } from "./lab/lab.ts"

/** Gives the provider "lab" a login that ends when a file appears. */
const PLUGIN = `import { existsSync } from "node:fs"
const url = "http://127.0.0.1/authorize"
const signedIn = async () => { while (!existsSync(process.env.HOME + "/signed-in")) await new Promise((done) => setTimeout(done, 20)) }
const tokens = { refresh: "refresh-token-0123", access: "access-token-0123", expires: 4e12 }
export default {
  id: "lab-login",
  setup: (ctx) => void ctx.integration.transform((all) => all.method.update({
    integrationID: "lab",
    method: { id: "browser", type: "oauth", label: "Browser" },
    authorize: async () => ({ url, instructions: "Sign in.", mode: "auto", callback: signedIn().then(() => ({ type: "oauth", methodID: "browser", ...tokens })) }),
  })),
  server: async () => ({ auth: { provider: "lab", loader: async () => ({}), methods: [{
    type: "oauth",
    label: "Browser",
    authorize: async () => ({ url, instructions: "Sign in.", method: "auto", callback: () => signedIn().then(() => ({ type: "success", ...tokens })) }),
  }] } }),
}`

for (const major of MAJORS)
  test(`a login goes through the browser, and logout removes only that, on opencode ${versions[major]}`, async (t) => {
    const lab = await startLab(major)
    t.after(lab.close)
    const folder = join(lab.home, "plugin")
    write(join(folder, "index.js"), PLUGIN)
    const plugins = major === 2 ? { plugins: [folder] } : { plugin: [pathToFileURL(join(folder, "index.js")).href] }
    const launch = { server: false, env: { OPENCODE_CONFIG_CONTENT: JSON.stringify(plugins) } } as const
    const editor = await lab.launch({ ...launch, capabilities: { elicitation: { url: {}, form: {} } } })
    const { authMethods } = await editor.initialize()
    const offered: string[][] = []
    editor.onAsk = ({ mode, requestedSchema }) => {
      if (mode === "url") return (writeFileSync(join(lab.home, "signed-in"), ""), { action: "accept" })
      const { oneOf, items } = requestedSchema.properties.choice
      if (items) offered.push(items.anyOf.map(({ title }) => title))
      return {
        action: "accept",
        content: { choice: items ? [] : oneOf.find((each) => each.const.startsWith("lab/")).const },
      }
    }
    await editor.request("authenticate", { methodId: authMethods[1].id })
    const sent = (method: string) =>
      editor.frames.filter((frame) => frame.method === method).map(({ params }) => params)
    const { url, elicitationId } = editor.asks.at(-1).params
    assert.deepEqual(
      [url, sent("elicitation/complete"), sent("auth/status_update")[0].state],
      ["http://127.0.0.1/authorize", [{ elicitationId }], "authenticated"],
    )

    // To another process that login is the user's own.
    const other = await lab.editor({ ...launch, capabilities: { elicitation: { form: {} } } })
    other.onAsk = editor.onAsk
    await other.request("logout")
    assert.equal(offered.length, 1)
    await editor.request("logout")
    const third = await lab.editor({ ...launch, capabilities: { elicitation: { form: {} } } })
    third.onAsk = editor.onAsk
    await third.request("logout")
    assert.deepEqual(
      [offered.length, JSON.stringify(editor.frames).includes("token-0123"), await lab.closeEditors()],
      [1, false, []],
    )
  })
