// opencode 2's background service. We only look for it: one that we started would resume other servers' live turns.
import { mkdirSync, readFileSync, watch } from "node:fs"
import { basename, dirname } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { fallback as registrationFile } from "@opencode/client/service"
import type { Event } from "../../session/model/events.ts"
import { failure } from "../../session/model/failure.ts"
import { log } from "../../session/model/log.ts"
import { keepSecret } from "../../session/model/secrets.ts"
import { Http, type Address } from "../connection/http.ts"

export interface Registration extends Address {
  readonly pid: number
}

export const NOTHING_OUTLIVES =
  "Work can keep running only on a server that outlives acp-opencode. Start one with `opencode service start` and use --shared, or with `opencode serve` and use --server URL."

const GUARD_MS = 5000
const POLL_MS = 10

/** It stays behind when the service is killed. */
export function registeredService(): Registration | undefined {
  try {
    const { url, pid, password } = JSON.parse(readFileSync(registrationFile(), "utf8")) as Registration
    keepSecret(password)
    return URL.canParse(url) ? { url, pid, password } : undefined
  } catch {
    return undefined
  }
}

/**
 * A starting service resumes every turn that has no outcome, also one that is live in a private server, or that died
 * with one. It registers itself a moment before, so it can be interrupted before it calls the model.
 */
export class ServiceGuard {
  /** With an execution that has not ended. */
  private readonly live = new Set<string>()
  private readonly parents = new Map<string, string>()
  private watcher?: { close(): void }
  private guarded?: number

  readonly hear = (event: Event): void => {
    if (event.type === "child") this.parents.set(event.child, event.session)
    if (event.type === "ended") this.live.delete(event.session)
    if (event.type !== "started") return
    this.live.add(event.session)
    this.watcher ??= this.watch()
  }

  close(): void {
    this.watcher?.close()
  }

  private watch(): { close(): void } {
    const file = registrationFile()
    this.guarded = registeredService()?.pid
    try {
      mkdirSync(dirname(file), { recursive: true })
      const watcher = watch(
        dirname(file),
        { persistent: false },
        (_, name) => name === basename(file) && void this.guard(),
      )
      return watcher.on("error", () => {})
    } catch (cause) {
      log(`Cannot watch for opencode's service, which may run a live turn a second time: ${String(cause)}`)
      return { close() {} }
    }
  }

  private async guard(): Promise<void> {
    const service = registeredService()
    if (!service || service.pid === this.guarded) return
    this.guarded = service.pid
    const lineOf = (session?: string): string[] =>
      session === undefined ? [] : [session, ...lineOf(this.parents.get(session))]
    const ours = new Set([...this.live].flatMap(lineOf))
    const http = new Http(service)
    for (const end = Date.now() + GUARD_MS; ours.size > 0 && Date.now() < end; await sleep(POLL_MS)) {
      try {
        const { data: active } = JSON.parse((await http.request("/api/session/active")).body) as { data: object }
        for (const id of Object.keys(active))
          if (ours.has(id)) await http.request(`/api/session/${encodeURIComponent(id)}/interrupt`, { method: "POST" })
      } catch {
        // It is still starting.
      }
    }
    http.close(failure("server.exited", "The guard is over."))
  }
}
