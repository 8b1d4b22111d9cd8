// A private server and all that it started, on POSIX. Commands run in groups of their own and outlive their parents,
// so they are known by a variable that they inherit. As `env -i` drops that, and macOS may hide it for its own
// programs, they are also known by their parents and by the groups that an earlier look has found.
import { readTable, type Process, type ReadTable } from "./process-table.ts"

/** Process groups by id, each with the time at which its oldest process started. */
export type Groups = ReadonlyMap<number, number>

/** 2.x sets this for its commands, and not for its MCP servers. */
export const COMMAND_VARIABLE = "OPENCODE_TERMINAL"

const has = (each: Process, variable: string): boolean => each.environment()?.includes(`${variable}=`) === true

export class Family {
  readonly marker: string
  readonly server: number
  groups: Groups
  readonly #read: ReadTable

  constructor(marker: string, server: number, read: ReadTable = readTable) {
    this.marker = marker
    this.server = server
    this.groups = new Map([[server, Infinity]])
    this.#read = read
  }

  async members(): Promise<Process[]> {
    return (await this.#look()).members
  }

  /** Whether a process that a shell command started is alive, or may be. */
  async hasCommands(major: 1 | 2): Promise<boolean> {
    const { members, strangers } = await this.#look()
    // 1.x keeps its MCP and language servers in its own group. 2.x gives each a group, as it does a command.
    const isHelper = (group: Process[]): boolean =>
      major === 2 && group.some((each) => has(each, this.marker)) && !group.some((each) => has(each, COMMAND_VARIABLE))
    // A daemon that shows no environment, and whose shell came and went between two looks, may be ours.
    const isUntraceable = (each: Process): boolean =>
      each.pid !== each.group && each.environment() !== undefined && !has(each, "PATH")
    return (
      [...byGroup(members)].some(([id, group]) => id !== this.server && !isHelper(group)) ||
      [...byGroup(strangers).values()].some((group) => group.every(isUntraceable))
    )
  }

  /** The strangers are the other processes in groups that are younger than we are. */
  async #look(): Promise<{ members: Process[]; strangers: Process[] }> {
    const table = await this.#read()
    const us = table.find(({ pid }) => pid === process.pid)
    if (!us) throw new Error("the list of processes is incomplete")
    const groups = byGroup(table)
    const oldest = (id: number): number => Math.min(...(groups.get(id) ?? []).map(({ started }) => started))
    // The id of a group that has emptied can go to a new leader.
    const known = [...this.groups].flatMap(([id, started]) =>
      groups.get(id)?.some((each) => each.pid === id && each.started > started) ? [] : id,
    )
    // A program that was running already, such as the editor, may start a process with a command's environment.
    const young = [...groups.keys()].filter((id) => id > 0 && id !== us.group && oldest(id) >= us.started)
    const eligible = new Set([...known, ...young])

    const members = new Set([
      ...known.flatMap((id) => groups.get(id) ?? []),
      ...table.filter((each) => each.started >= us.started && has(each, this.marker)),
    ])
    for (const { pid, group } of members)
      for (const each of table)
        if (each.parent === pid || (each.group === group && eligible.has(group))) members.add(each)

    const found = [...members].map(({ group }) => group).filter((id) => eligible.has(id))
    this.groups = new Map([...new Set(found)].map((id) => [id, oldest(id)]))
    return { members: [...members], strangers: table.filter((each) => eligible.has(each.group) && !members.has(each)) }
  }
}

const byGroup = (processes: Process[]): Map<number, Process[]> => Map.groupBy(processes, ({ group }) => group)
