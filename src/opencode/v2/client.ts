// The official client, over our own transport.
import { OpenCode, type OpenCodeClient } from "@opencode/client"
import { Headers } from "headers-polyfill"
import type { Http, Init } from "../connection/http.ts"

/** A server's address can change when it restarts, so the client is given none. */
const ORIGIN = "http://opencode"

export function clientFor(http: Http): OpenCodeClient {
  // The client makes one for each request, and Node's own would load all of undici for that.
  globalThis.Headers = Headers
  const fetch = async (url: URL, init: Omit<Init, "headers"> & { headers: Headers }): Promise<Partial<Response>> => {
    const given = Object.fromEntries(init.headers.entries())
    const { status, headers, body } = await http.request(url.href.slice(ORIGIN.length), { ...init, headers: given })
    const get = (name: string): string | null => String(headers[name.toLowerCase()] ?? "") || null
    return { ok: true, status, headers: { get } as Response["headers"], text: async () => body }
  }
  return OpenCode.make({ baseUrl: ORIGIN, fetch: fetch as typeof fetch & typeof globalThis.fetch })
}
