// Putting work into a session, watching it, and taking it out again.
import type { Block } from "../model/content.ts"
import type { Ask, Report, Selection } from "../model/events.ts"
import type { Spelling } from "../model/paths.ts"
import type { Task } from "./backend.ts"
import type { Ref } from "./store.ts"

export type Input =
  | {
      readonly type: "prompt"
      readonly blocks: readonly Block[]
      /** Our own words, which follow the user's and are never replayed. */
      readonly framing?: string
      readonly skill?: string
      /** Joins the running execution, and never starts one. */
      readonly steer?: boolean
    }
  | { readonly type: "follow-up"; readonly text: string }
  | { readonly type: "command"; readonly name: string; readonly blocks: readonly Block[] }
  | { readonly type: "compact" }

export type Submission = Input & {
  readonly id: string
  readonly selection: Selection
  readonly spellings: readonly Spelling[]
  /** Other work is under way, which it should wait for and not join. */
  readonly queued?: boolean
}

/** What a submission became: an input, a background subagent, or for some commands a text or nothing. */
export interface Receipt {
  readonly id?: string
  readonly child?: string
  readonly text?: string
  /** Attachments that the server could not read. */
  readonly unread?: readonly string[]
}

export type Reply =
  | { readonly type: "once" | "always" }
  | { readonly type: "answers"; readonly answers: Readonly<Record<string, string | number | boolean | string[]>> }
  | { readonly type: "reject"; readonly message: string }

export interface OutputPage {
  readonly text: string
  /** These two count bytes. */
  readonly cursor: number
  readonly size: number
}

export interface Work {
  /** A key gives the same id every time. */
  inputId(key?: string): string
  /** Whether acp-opencode, in any run, made this id. */
  isOurs(id: string): boolean
  /** Sends it once. A failure's `accepted` is "unknown" where it may have arrived all the same. */
  submit(session: Ref, submission: Submission): Task<Receipt>
  /** Returns once the session has been idle. */
  wait(session: Ref): Task
  /** Returns once the feed has brought all that the session has stored; never, if that cannot be told. */
  caughtUp(session: Ref): Task
  /** Whether the agent has got this input. */
  isDelivered(session: Ref, id: string): Task<boolean>
  /** Interrupts these sessions and their foreground subagents, and returns when all are idle. */
  interrupt(sessions: readonly Ref[]): Task
  /** Takes an input back. False if the agent has it already. */
  withdraw(session: Ref, id: string): Task<boolean>
  /** Takes back what an earlier run of ours left undelivered. */
  sweep(session: Ref): Task

  asks(cwd: string): Task<readonly Ask[]>
  /** An ask that is already settled is no failure. */
  reply(cwd: string, ask: Ask, reply: Reply): Task

  /** `final` also gives a last character that is not whole. */
  output(cwd: string, shell: string, cursor: number, final: boolean): Task<OutputPage>
  /** The file that holds all of a command's output. */
  outputFile(cwd: string, shell: string): Task<string>

  /** Missing where nothing runs in the background. */
  readonly background?: Background
}

export interface Background {
  /** The ids of the folder's running commands. */
  shells(cwd: string): Task<readonly string[]>
  /** Its end wakes the session that started it. */
  removeShell(cwd: string, shell: string): Task
  /** The latest reports, waiting or delivered. */
  reports(session: Ref): Task<readonly { readonly id: string; readonly report: Report; readonly waiting: boolean }[]>
  /** While this is on, no tool of the session runs. */
  denyTools(session: Ref, on: boolean): Task
}
