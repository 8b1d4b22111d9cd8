// A turn's answer in the protocol's words.
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import { totalTokens, type Tokens } from "../session/model/content.ts"
import type { Answer } from "../session/ports/editor.ts"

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
