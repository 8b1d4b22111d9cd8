// The user's configuration files, for a server on this machine. opencode 2 drops a broken one in silence.
import { readdirSync, readFileSync, statSync } from "node:fs"
import { homedir } from "node:os"
import { dirname, join } from "node:path"
import { parse, printParseErrorCode, type ParseError } from "jsonc-parser"
import type { Fields } from "../../session/model/content.ts"

export interface ConfigFile {
  readonly path: string
  readonly content: Fields
  /** Where it is broken. */
  readonly problem?: string
}

/** What a folder's configuration rests on. */
export interface Stamp {
  /** It differs for a folder that was removed and made again. */
  readonly folder: string
  readonly rules: string
  readonly all: string
}

const NAMES = ["opencode.json", "opencode.jsonc"]
const EFFECTS: readonly unknown[] = ["allow", "ask", "deny"]

export const globalFolder = (): string => join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "opencode")

/** opencode 1's. */
export const loginsFile = (): string =>
  join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "opencode", "auth.json")

export const ancestorsOf = (folder: string): string[] =>
  dirname(folder) === folder ? [folder] : [...ancestorsOf(dirname(folder)), folder]

const foldersOf = (cwd: string, globals: readonly string[]): string[] => [
  ...new Set([...globals, ...ancestorsOf(cwd).flatMap((folder) => [folder, join(folder, ".opencode")])]),
]

/** From the one that counts least. */
export const configFiles = (cwd: string, globals: readonly string[] = [globalFolder()]): ConfigFile[] =>
  foldersOf(cwd, globals).flatMap((folder) => NAMES.flatMap((name) => readConfig(join(folder, name)) ?? []))

/** Every new session looks at the same files, and one with thousands of models is slow to parse. */
const lastRead = new Map<string, { text: string; file: ConfigFile }>()

export function readConfig(path: string): ConfigFile | undefined {
  try {
    if (!statSync(path, { throwIfNoEntry: false })) return undefined
    const text = new TextDecoder().decode(readFileSync(path))
    if (lastRead.get(path)?.text !== text) lastRead.set(path, { text, file: parsed(path, text) })
    return lastRead.get(path)?.file
  } catch {
    return undefined
  }
}

export const inWords = (code: string): string => code.replace(/\B[A-Z]/g, " $&").toLowerCase()

function placeOf(text: string, { offset, error }: ParseError): string {
  const lines = text.slice(0, offset).split("\n")
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}: ${inWords(printParseErrorCode(error))}`
}

export function parsed(path: string, text: string): ConfigFile {
  const errors: ParseError[] = []
  const content = Object(parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true })) as Fields
  return { path, content, problem: errors[0] ? placeOf(text, errors[0]) : badRuleIn(content) }
}

/** Where a text fails to be plain JSON. */
export function syntaxProblem(text: string): string | undefined {
  const errors: ParseError[] = []
  parse(text, errors, { disallowComments: true })
  return errors[0] && placeOf(text, errors[0])
}

const entriesOf = (value: unknown): [string, unknown][] =>
  typeof value === "object" && value ? Object.entries(value) : []

/** The configuration itself and each of its agents, with the way to each. */
const holdersOf = (content: Fields): [string, Fields][] => [
  ["", content],
  ...["agents", "agent"].flatMap((key) =>
    entriesOf(content[key]).map(([name, agent]): [string, Fields] => [`${key}.${name}.`, Object(agent)]),
  ),
]

function badRuleIn(content: Fields): string | undefined {
  const badEffect = (value: unknown, place: string): string[] =>
    EFFECTS.includes(value)
      ? []
      : typeof value === "object" && value
        ? entriesOf(value).flatMap(([key, inner]) => badEffect(inner, `${place}.${key}`))
        : [`${place}: expected "allow", "ask" or "deny"`]
  const badRule = ([index, rule]: [string, unknown], place: string): string[] => {
    const { action, resource, effect } = Object(rule) as Fields
    if (typeof action === "string" && typeof resource === "string")
      return badEffect(String(effect), `${place}[${index}].effect`)
    return [`${place}[${index}]: expected "action", "resource" and "effect"`]
  }
  return holdersOf(content).flatMap(([way, { permissions = [], permission = {} }]) => [
    ...(Array.isArray(permissions)
      ? entriesOf(permissions).flatMap((rule) => badRule(rule, `${way}permissions`))
      : [`${way}permissions: expected a list of rules`]),
    ...badEffect(permission, `${way}permission`),
  ])[0]
}

export function stampOf(cwd: string): Stamp {
  const stamp = (path: string): string => {
    const { ino, birthtimeMs, mtimeMs, size } = statSync(path, { throwIfNoEntry: false }) ?? {}
    return path === cwd ? `${ino} ${birthtimeMs}` : `${path} ${mtimeMs} ${size}`
  }
  const inside = (folder: string): string[] => {
    try {
      return statSync(folder, { throwIfNoEntry: false })
        ? readdirSync(folder).map((name) => stamp(join(folder, name)))
        : []
    } catch {
      return []
    }
  }
  const files = configFiles(cwd)
  const own = [globalFolder(), ...ancestorsOf(cwd).map((folder) => join(folder, ".opencode"))]
  const [agents, commands] = [
    ["agent", "agents"],
    ["command", "commands"],
  ].map((names) => own.flatMap((folder) => names.flatMap((name) => inside(join(folder, name)))))
  const logins = stamp(loginsFile())
  const held = files.flatMap(({ content }) =>
    holdersOf(content).map(([, { permission, permissions, tools }]) => [permission, permissions, tools]),
  )
  const [folder, rules] = [stamp(cwd), JSON.stringify([held.filter((rules) => rules.some(Boolean)), agents])]
  // opencode adds "$schema" to a file by itself.
  const contents = files.map(({ path, problem, content }) => [path, problem, { ...content, $schema: undefined }])
  return { folder, rules, all: JSON.stringify([folder, rules, contents, commands, logins]) }
}
