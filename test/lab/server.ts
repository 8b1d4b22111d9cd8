// An opencode server that the lab starts itself, and the little that tests do to it as another client.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { get } from "node:http"
import { createInterface } from "node:readline"
import { createParser } from "eventsource-parser"
import { opencodeBinary, type Major } from "./install.ts"
import { eventually } from "./processes.ts"

export const PASSWORD = "lab-password-5f3a9c"

export async function startServer(major: Major, { env, home }: { env: object; home: string }, port = 0) {
  const args = ["serve", "--port", String(port), ...(major === 2 ? ["--stdio"] : [])]
  const child = spawn(opencodeBinary(major), args, {
    cwd: home,
    env: { ...env, OPENCODE_PASSWORD: PASSWORD, OPENCODE_SERVER_PASSWORD: PASSWORD },
    stdio: ["pipe", "pipe", "ignore"],
  })
  const exited = once(child, "exit")
  const kill = () => child.kill("SIGKILL")
  process.on("exit", kill)
  let url: string | undefined
  for await (const line of createInterface({ input: child.stdout }))
    if ((url = /http:\/\/[\d.:]+/.exec(line)?.[0])) break
  if (!url) throw new Error("opencode serve ended without an address")
  child.stdout.resume()

  const headers = { authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}`, "content-type": "application/json" }
  async function api(method: string, path: string, body?: object) {
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) })
    const text = await response.text()
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`)
    const json = text && JSON.parse(text)
    return json.data ?? json
  }
  const session = (id: string) => `${major === 2 ? "/api" : ""}/session/${id}`
  const at = (cwd: string) => `?${major === 2 ? "location[directory]" : "directory"}=${encodeURIComponent(cwd)}`
  const listed = (paths: string[], cwd: string) =>
    Promise.all(paths.map((path) => api("GET", path + at(cwd)))).then((lists) => lists.flat())
  const asks = async (id: string, cwd: string) =>
    (await listed(major === 2 ? ["/api/permission/request", "/api/form"] : ["/permission", "/question"], cwd)).filter(
      ({ sessionID }) => sessionID === id,
    )

  return {
    url,
    pid: child.pid!,
    api,
    at,
    session,
    asks,
    interrupt: (id: string) => api("POST", `${session(id)}/${major === 2 ? "interrupt" : "abort"}`),
    remove: (id: string) => api("DELETE", session(id)),
    prompt: (id: string, text: string) =>
      major === 2
        ? api("POST", `${session(id)}/prompt`, { text })
        : api("POST", `${session(id)}/prompt_async`, { parts: [{ type: "text", text }] }),
    reply: (ask, cwd: string, reply: string) =>
      major === 2
        ? api("POST", `${session(ask.sessionID)}/permission/${ask.id}/reply`, { decision: reply })
        : api("POST", `/permission/${ask.id}/reply${at(cwd)}`, { reply }),

    /** Hears every event from now until the server stops. */
    async listen(hear: (event: any) => void) {
      const [feed] = await once(get(`${url}/${major === 2 ? "api" : "global"}/event`, { headers }), "response")
      const parser = createParser({ onEvent: ({ data }) => hear(JSON.parse(data)) })
      feed.setEncoding("utf8").on("data", parser.feed)
    },

    /** Waits until a message that no step has taken up yet is stored. */
    holds: (id: string, text: string) =>
      eventually(
        async () =>
          JSON.stringify(await api("GET", `${session(id)}/${major === 2 ? "inbox" : "message"}`)).includes(text),
        "the message is stored",
      ),

    /** What opencode still holds open for a session. */
    async leftovers(id: string, cwd: string) {
      const busy = await api("GET", major === 2 ? "/api/session/active" : `/session/status${at(cwd)}`)
      const inbox = major === 2 ? await api("GET", `${session(id)}/inbox`).catch(() => []) : []
      return [
        ...(id in busy ? ["a running turn"] : []),
        ...inbox.map(() => "an input"),
        ...(await asks(id, cwd)).map(() => "an ask"),
      ]
    },

    async stop() {
      process.off("exit", kill)
      kill()
      await exited
    },
  }
}

export type Server = Awaited<ReturnType<typeof startServer>>
