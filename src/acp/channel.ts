// The way from one session, and its subagents, to the editor.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Dialect, Wire } from "./dialect.ts"
import type { Transport } from "./transport.ts"

export interface Client {
  request(method: `_${string}`, params: object, options: V1.SendRequestOptions): Promise<unknown>
}

/** What all sessions of a connection share. */
export interface Peer<Diff = unknown> {
  readonly transport: Transport
  readonly dialect: Dialect<Diff>
  readonly client: Client
  /** The session that each subagent belongs to. */
  readonly roots: Map<string, string>
  /** Those whose work has yet to end in an idle state. */
  readonly working: Set<string>
  /** Those that the editor knows to be logged in. */
  providers?: string
}

/** Undefined for an error. Interrupting it withdraws the request. */
export const request = <A>(
  { client }: Pick<Peer, "client">,
  method: string,
  params: object,
): Effect.Effect<Partial<A> | undefined> =>
  Effect.promise((cancellationSignal) =>
    client
      .request(method as `_${string}`, params, { cancellationSignal, stopWaitingOnCancel: true })
      .then(Object, () => undefined),
  )

const notification = (sessionId: string, update: Wire): object => ({
  jsonrpc: "2.0",
  method: "session/update",
  params: { sessionId, update },
})

export class Channel {
  readonly sessionId: string
  /** The last thing in the thread, which a cursor can be placed after. */
  last?: V1.CursorAnchor
  /** During a replay, the messages that have been begun anew. */
  replayed?: Set<string>
  private readonly peer: Peer

  constructor(sessionId: string, peer: Peer) {
    this.sessionId = sessionId
    this.peer = peer
  }

  adopt(subagent: string): void {
    this.peer.roots.set(subagent, this.sessionId)
  }

  target(child: string | undefined): string {
    return child && this.peer.dialect.can.subagents ? child : this.sessionId
  }

  emit(updates: readonly Wire[], child?: string): void {
    const target = this.target(child)
    for (const update of updates) {
      if (update.sessionUpdate === "tool_call" && target === this.sessionId)
        this.last = { type: "tool_call", toolCallId: String(update.toolCallId), position: "after" }
      this.peer.transport.outbox.send(notification(target, update), this.sessionId)
    }
  }

  /** A character takes at most six bytes in JSON. */
  get chunkLength(): number {
    return Math.min(1024 * 1024, Math.floor((this.peer.dialect.habits.frameBytes - 2000) / 6))
  }

  stream(child: string | undefined, key: string, text: string, update: (all: string) => Wire): void {
    const frame = (all: string): object => notification(this.target(child), update(all))
    this.peer.transport.outbox.append(this.sessionId, key, text, this.chunkLength, frame)
  }
}
