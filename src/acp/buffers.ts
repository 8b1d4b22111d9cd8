import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Buffers } from "../session/ports/review.ts"
import { request, type Peer } from "./channel.ts"

export const buffersOf = (peer: Pick<Peer, "client">, sessionId: string): Buffers => ({
  read: (path) =>
    Effect.map(request<V1.ReadTextFileResponse>(peer, "fs/read_text_file", { sessionId, path }), (answer) =>
      typeof answer?.content === "string" ? answer.content : undefined,
    ),
  write: (path, content) =>
    Effect.map(request(peer, "fs/write_text_file", { sessionId, path, content }), (answer) => answer !== undefined),
})
