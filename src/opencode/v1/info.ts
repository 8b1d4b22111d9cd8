// An opencode 1 session's own row in our words.
import type { Session } from "@opencode-ai/sdk/v2/types"
import type { Info, Notes as SharedNotes } from "../../session/ports/store.ts"
import { totalTokens } from "../../session/model/content.ts"
import type { Selection } from "../../session/model/events.ts"
import { METADATA_KEY } from "../mapping/ids.ts"
import { object, text } from "../connection/shape.ts"

/** What 1.x has no place of its own for. */
export interface Notes extends SharedNotes {
  readonly alias?: string
  readonly instructions?: Readonly<Record<string, string>>
  /** A fork's, until its first prompt: nothing else sets a session's model or agent. */
  readonly selection?: Selection
  /** What `/undo` has set aside. opencode's own revert would reset files. It holds while `last` is the last message. */
  readonly undone?: { readonly from: string; readonly last: string }
}

export const notesOf = ({ metadata }: Session): Notes => (metadata?.[METADATA_KEY] as Notes | undefined) ?? {}

export const titleOf = ({ title }: Session): string | undefined =>
  /^New session - \d{4}-/.test(title) ? undefined : title

/** The one that its last prompt had. */
export const lastSelection = ({ agent, model }: Session): Selection | undefined =>
  model && {
    agent,
    model: `${model.providerID}/${model.id}`,
    variant: model.variant === "default" ? undefined : model.variant,
  }

export function infoOf(session: Session): Info {
  const { id, directory, cost = 0, time, agent, model, tokens, parentID, revert } = object(session)
  const title = titleOf(session)
  const notes = notesOf(session)
  return {
    id: text(id),
    cwd: text(directory),
    title,
    alias: notes.alias,
    hasFolders: notes.hasFolders,
    selection: lastSelection(session) ?? notes.selection ?? { agent },
    cost,
    parent: parentID,
    archived: Boolean(object(time).archived),
    undone: revert && { from: revert.messageID, bySnapshot: true },
    created: time.created,
    updated: time.updated,
    blank: title === undefined && !model && !(tokens && totalTokens(tokens)),
  }
}
