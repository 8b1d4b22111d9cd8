// Asks for an answer that is JSON of a schema, and finds and checks that JSON in what the model wrote.
import type { Schema } from "@cfworker/json-schema"
import * as Effect from "effect/Effect"
import type { Task } from "../ports/backend.ts"
import { fenced } from "../model/content.ts"
import { invalid } from "../model/failure.ts"

/** A `final` problem is none that the agent could mend. */
export type Reading = { readonly output: unknown } | { readonly problem: string; readonly final?: boolean }

export interface OutputFormat {
  readonly framing: string
  read(reply: string): Reading
}

export function outputFormat(schema: unknown): Task<OutputFormat> {
  if (typeof schema !== "object" || schema === null || Array.isArray(schema))
    return Effect.fail(invalid("_meta.outputSchema must be a JSON Schema object."))
  const build = async (): Promise<OutputFormat> => {
    const { Validator } = await import("@cfworker/json-schema")
    const validator = new Validator(schema as Schema, "2020-12", false)
    // Shows a broken reference at the top now, and not after the turn.
    validator.validate(null)
    const problemOf = (output: unknown): string | undefined => {
      try {
        const { errors } = validator.validate(output)
        return (
          errors
            .slice(-5)
            .map(({ instanceLocation, error }) => `${instanceLocation}: ${error}`)
            .join(" ") || undefined
        )
      } catch (cause) {
        return `The schema cannot be applied: ${String(cause)}`
      }
    }
    return {
      framing: `End with one JSON value, and nothing after it, that matches this JSON Schema:\n${fenced(JSON.stringify(schema), "json")}`,
      read(reply) {
        const found = jsonIn(reply).map((output) => ({ output, problem: problemOf(output) }))
        const good = found.find(({ problem }) => problem === undefined)
        return good ? { output: good.output } : { problem: found[0]?.problem ?? "The reply holds no JSON." }
      },
    }
  }
  return Effect.tryPromise({
    try: build,
    catch: (cause) => invalid(`_meta.outputSchema is not usable: ${String(cause)}`),
  })
}

/** The whole reply, its fenced blocks from the last, or its outermost braces or brackets. */
function jsonIn(reply: string): unknown[] {
  const blocks = reply.split(/^[ \t]*`{3,}\w*[ \t\r]*$/m).filter((_, index) => index % 2 === 1)
  const between = (open: string, close: string): string =>
    reply.slice(reply.indexOf(open), reply.lastIndexOf(close) + 1)
  return [reply, ...blocks.toReversed(), between("{", "}"), between("[", "]")].flatMap((text) => {
    try {
      return [JSON.parse(text) as unknown]
    } catch {
      return []
    }
  })
}
