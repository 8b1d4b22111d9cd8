// Asks for an answer that is JSON of a schema, and finds and checks that JSON in what the model wrote.
import { runInNewContext } from "node:vm"
import type { SchemaDraft, SchemaObject } from "@cfworker/json-schema"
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
const HOLDS_BY_NAME = /^(properties|patternProperties|dependentSchemas|\$defs|definitions)$/
const HOLDS = /^((all|any|one)Of|not|if|then|else|items|contains|propertyNames|(prefix|additional|unevaluated)\w+)$/

/** A schema and all those in it. Other keywords may hold anything. */
function partsOf(part: unknown): SchemaObject[] {
  if (typeof part !== "object" || part === null) return []
  if (Array.isArray(part)) return part.flatMap(partsOf)
  const inner = Object.entries(part).map(([keyword, value]) =>
    HOLDS_BY_NAME.test(keyword) ? Object.values(value ?? {}) : HOLDS.test(keyword) ? value : undefined,
  )
  return [part as SchemaObject, ...partsOf(inner)]
}

/** The library refuses draft 6, and a draft's address in any but its exact spelling. */
function draftOf(address: unknown): SchemaDraft {
  const [named] = /draft-0[467]|2019-09/.exec(String(address)) ?? []
  return named === undefined ? "2020-12" : named === "2019-09" ? named : named === "draft-04" ? "4" : "7"
}

/** No answer could match these, and the turn would be paid for in vain. */
function checkKeywords(part: SchemaObject): void {
  const wrong = [part.type === undefined ? [] : part.type].flat().filter((type) => !TYPES.includes(type))
  if (wrong.length > 0) throw new Error(`the type ${JSON.stringify(wrong[0])} is none of ${TYPES.join(", ")}.`)
  for (const [keyword, value] of Object.entries(part))
    if (/^(min|max)(imum|Length|Items|Properties)$/.test(keyword) && typeof value !== "number")
      throw new Error(`"${keyword}" must be a number.`)
  for (const pattern of [part.pattern ?? [], Object.keys(part.patternProperties ?? {})].flat()) RegExp(pattern, "u")
}

/** `what` names the schema in an error. */
export function outputFormat(schema: unknown, what = "_meta.outputSchema"): Task<OutputFormat> {
  if (typeof schema !== "object" || schema === null || Array.isArray(schema))
    return Effect.fail(invalid(`${what} must be a JSON Schema object.`))
  if (depthOf(schema, MAX_DEPTH) > MAX_DEPTH)
    return Effect.fail(invalid(`${what} is nested more than ${MAX_DEPTH} deep.`))
  const build = async (): Promise<OutputFormat> => {
    const { Validator } = await import("@cfworker/json-schema")
    const framing = `End with one JSON value, and nothing after it, that matches this JSON Schema:\n${fenced(JSON.stringify(schema), "json")}`
    const root = structuredClone(schema) as SchemaObject
    const [defaultDraft, parts] = [draftOf(root.$schema), partsOf(root)]
    for (const part of parts) Reflect.deleteProperty(part, "$schema")
    const validator = new Validator(root, { defaultDraft, shortCircuit: false })
    // The validator would find these only after the turn.
    for (const part of parts) {
      if (part.$ref !== undefined && validator.resolve(part.$ref, part) === undefined)
        throw new Error(`${part.$ref} is not in it`)
      checkKeywords(part)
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
