// Asks for an answer that is JSON of a schema, and finds and checks that JSON in what the model wrote.
import { runInNewContext } from "node:vm"
import type { Schema } from "@cfworker/json-schema"
import * as Effect from "effect/Effect"
import type { Task } from "../ports/backend.ts"
import { depthOf, fenced } from "../model/content.ts"
import { invalid } from "../model/failure.ts"

/** A `final` problem is none that the agent could mend. */
export type Reading = { readonly output: unknown } | { readonly problem: string; readonly final?: boolean }

export interface OutputFormat {
  readonly framing: string
  read(reply: string): Reading
}

const MAX_DEPTH = 100
/** A pattern such as `^(\w+\s?)+$` can take years on an ordinary sentence. */
const CHECK_MS = 1000

const TYPES: readonly unknown[] = ["object", "array", "string", "number", "integer", "boolean", "null"]
/** The library also lists the objects under keywords that it does not know, which may hold anything. */
const SUBSCHEMA =
  /^[^#]*#?(\/(properties|\$defs|definitions|allOf|anyOf|oneOf|prefixItems)\/[^/]+|\/(items|additionalProperties))*$/

/** No answer could match these, and the turn would be paid for in vain. */
function checkKeywords(part: Schema): void {
  const wrong = [part.type === undefined ? [] : part.type].flat().filter((type) => !TYPES.includes(type))
  if (wrong.length > 0) throw new Error(`the type ${JSON.stringify(wrong[0])} is none of ${TYPES.join(", ")}.`)
  for (const [keyword, value] of Object.entries(part))
    if (/^(min|max)(imum|Length|Items|Properties)$/.test(keyword) && typeof value !== "number")
      throw new Error(`"${keyword}" must be a number.`)
}

/** `what` names the schema in an error. */
export function outputFormat(schema: unknown, what = "_meta.outputSchema"): Task<OutputFormat> {
  if (typeof schema !== "object" || schema === null || Array.isArray(schema))
    return Effect.fail(invalid(`${what} must be a JSON Schema object.`))
  if (depthOf(schema, MAX_DEPTH) > MAX_DEPTH)
    return Effect.fail(invalid(`${what} is nested more than ${MAX_DEPTH} deep.`))
  const build = async (): Promise<OutputFormat> => {
    const { Validator, dereference } = await import("@cfworker/json-schema")
    const framing = `End with one JSON value, and nothing after it, that matches this JSON Schema:\n${fenced(JSON.stringify(schema), "json")}`
    const validator = new Validator(schema as Schema, "2020-12", false)
    // The validator would find these only after the turn.
    const parts = dereference(structuredClone(schema) as Schema)
    for (const [uri, part] of Object.entries(parts)) {
      if (typeof part === "boolean") continue
      if (part.$ref !== undefined && !(String(part.__absolute_ref__) in parts))
        throw new Error(`${part.$ref} is not in it`)
      if (SUBSCHEMA.test(uri)) checkKeywords(part)
      for (const pattern of [part.pattern ?? [], Object.keys(part.patternProperties ?? {})].flat()) RegExp(pattern, "u")
    }
    const read = (reply: string): Reading => {
      const problems: string[] = []
      for (const output of jsonIn(reply)) {
        const deep = depthOf(output, MAX_DEPTH) > MAX_DEPTH
        const errors = deep
          ? [{ instanceLocation: "#", error: `It is nested more than ${MAX_DEPTH} deep.` }]
          : validator.validate(output).errors
        if (errors.length === 0) return { output }
        problems.push(
          errors
            .slice(-5)
            .map(({ instanceLocation, error }) => `${instanceLocation}: ${error}`)
            .join(" "),
        )
      }
      return { problem: problems[0] ?? "The reply holds no JSON." }
    }
    inTime(() => validator.validate(null))
    return {
      framing,
      read(reply) {
        try {
          return inTime(() => read(reply))
        } catch (cause) {
          return { problem: `The schema cannot be applied: ${(cause as Error).message}`, final: true }
        }
      },
    }
  }
  return Effect.tryPromise({
    try: build,
    catch: (cause) => invalid(`${what} is not usable: ${(cause as Error).message}`),
  })
}

/** Only a script's timeout can end a regular expression that has run away. */
function inTime<A>(check: () => A): A {
  try {
    return runInNewContext("check()", { check }, { timeout: CHECK_MS }) as A
  } catch (cause) {
    if (Object(cause).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw cause
    throw new Error(`checking took more than ${CHECK_MS / 1000} s, most likely for a pattern with nested repeats.`, {
      cause,
    })
  }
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
