// Makes a wrong shape fail where it enters, so that any other exception can be told for a bug of ours.
import type { Fields } from "../../session/model/content.ts"

export class Malformed extends Error {}

/** Nothing that we do with a value recurses deeper than this. */
export const MAX_DEPTH = 64

export function text(value: unknown): string {
  if (typeof value === "string") return value
  throw new Malformed("Expected a string")
}

export function object<T>(value: T): T & object {
  if (typeof value === "object" && value !== null) return value
  throw new Malformed("Expected an object")
}

/** Of objects or of strings. */
export function list<T extends readonly unknown[]>(value: T | undefined): T {
  if (Array.isArray(value) && value.every((item) => item !== null && item !== undefined)) return value as T
  throw new Malformed("Expected a list")
}

/** A model can nest a tool's input deeper than the stack allows. */
export function shallow<T extends Fields | undefined>(fields: T): T {
  const cut = (value: unknown, depth: number): unknown => {
    if (typeof value !== "object" || value === null) return value
    if (depth === MAX_DEPTH) return "…"
    if (Array.isArray(value)) return value.map((item) => cut(item, depth + 1))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, cut(item, depth + 1)]))
  }
  return cut(fields, 0) as T
}
