// The official client, over our own transport.
import { OpencodeClient } from "@opencode-ai/sdk/v2/client"
import type { Client } from "@opencode-ai/sdk/v2/gen/client"
import type { Failure } from "../../session/model/failure.ts"
import type { Http, Init } from "../connection/http.ts"
import { Malformed } from "../connection/shape.ts"

interface Call extends Init {
  readonly url: string
  readonly path?: Readonly<Record<string, string>>
  readonly query?: Readonly<Record<string, unknown>>
}

export function clientFor(http: Http, onBadConfig: (cause: Failure) => Failure): OpencodeClient {
  const send =
    (method: string) =>
    async ({ url, path = {}, query = {}, body, ...init }: Call) => {
      if (typeof query.directory === "string") http.address.beforeFolder?.(query.directory)
      const route = url.replace(/\{(\w+)\}/g, (_, name: string) => encodeURIComponent(path[name] ?? ""))
      const given = Object.entries(query).filter(([, value]) => value !== undefined)
      const search = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`).join("&")
      const answer = await http
        .request(search ? `${route}?${search}` : route, {
          ...init,
          method,
          body: JSON.stringify(body),
        })
        .catch((cause: Failure) =>
          Promise.reject(cause.errorName === "config.invalid" && cause.status ? onBadConfig(cause) : cause),
        )
      if (answer.headers["content-type"]?.startsWith("text/html")) throw new Malformed("A web page")
      const headers = { get: (name: string): unknown => answer.headers[name] ?? null }
      return { data: answer.body ? (JSON.parse(answer.body) as unknown) : undefined, response: { headers } }
    }
  const client: Partial<Record<keyof Client, unknown>> = {
    get: send("GET"),
    post: send("POST"),
    put: send("PUT"),
    patch: send("PATCH"),
    delete: send("DELETE"),
  }
  return new OpencodeClient({ client: client as Client })
}

/** Types the client's results as present, as they are: our transport throws. */
export const strict = <T extends object>(options: T): T & { throwOnError: true } => ({ ...options, throwOnError: true })
