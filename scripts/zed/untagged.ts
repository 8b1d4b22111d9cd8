// Stands between opencode and the scripted model and adds the scripts' tags, so that pictures show plain prompts.
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer, request } from "node:http"
import type { AddressInfo } from "node:net"
import { join } from "node:path"
import { json } from "node:stream/consumers"
import { pipeline } from "node:stream/promises"
import { write } from "../../test/lab/home.ts"
import type { Lab } from "../../test/lab/lab.ts"
import { textOf } from "../../test/lab/model.ts"

export async function startUntagged({ model, configFolder }: Lab) {
  const tags: { prompt: string; tag: string }[] = []

  function tagged(body) {
    for (const message of body.messages.filter(({ role }) => role === "user")) {
      const tag = tags.findLast(({ prompt }) => textOf(message).includes(prompt))?.tag
      if (!tag) continue
      if (typeof message.content === "string") message.content += ` ${tag}`
      else message.content.push({ type: "text", text: tag })
    }
    return body
  }

  async function relay(incoming, outgoing) {
    const body = JSON.stringify(tagged(await json(incoming)))
    const [reply] = await once(request(model.url, { method: "POST" }).end(body), "response")
    await pipeline(reply, outgoing.writeHead(reply.statusCode, reply.headers))
  }

  const server = createServer((incoming, outgoing) => relay(incoming, outgoing).catch(() => outgoing.destroy()))
  await once(server.listen(0, "127.0.0.1"), "listening")
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`
  const config = join(configFolder, "opencode.json")
  write(config, readFileSync(config, "utf8").replace(model.url, url))

  return {
    /** Makes the model play these steps for a prompt with this text. */
    script(prompt: string, ...steps: Parameters<typeof model.script>) {
      const script = model.script(...steps)
      tags.push({ prompt, tag: script.tag })
      return script
    },
    close() {
      server.closeAllConnections()
      server.close()
    },
  }
}
