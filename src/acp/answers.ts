// A turn's answer in the protocol's words.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { totalTokens, type Tokens } from "../session/model/content.ts"
import type { Failure } from "../session/model/failure.ts"
import type { Answer } from "../session/ports/editor.ts"
import { errorOf } from "./errors.ts"

export function usageOf(tokens: Tokens): V1.Usage {
  const { input, output, reasoning, cache } = tokens
  return {
    totalTokens: totalTokens(tokens),
    inputTokens: input,
    outputTokens: output,
    thoughtTokens: reasoning,
    cachedReadTokens: cache.read,
    cachedWriteTokens: cache.write,
  }
}

export const metaOf = ({ cost, model, budget, output }: Answer): Record<string, unknown> => ({
  cost: { amount: cost, currency: "USD" },
  model,
  budget,
  output: output?.value,
})

export const failedWith = (cause: Failure, answer: Answer, sessionId: string): V1.RequestError =>
  errorOf(cause, sessionId, true, { usage: usageOf(answer.usage), ...metaOf(answer) })
