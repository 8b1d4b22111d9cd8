import type { SessionConfigSelect } from "@agentclientprotocol/sdk/unstable"
import type { Choices } from "../session/ports/editor.ts"
import { DEFAULT_EFFORT } from "../session/settings.ts"

export interface Option extends SessionConfigSelect {
  readonly id: string
  readonly type: "select"
  readonly name: string
  readonly category?: string
  readonly options: { value: string; name: string; description?: string }[]
}

const capital = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1)

/** A session can hold a value that the catalog lacks, such as a hidden agent, and a list must hold its own value. */
function select(
  id: string,
  category: string | undefined,
  current: string | undefined,
  options: Option["options"],
): Option[] {
  if (current === undefined) return []
  const listed = options.some(({ value }) => value === current)
    ? options
    : [...options, { value: current, name: current }]
  return [{ id, type: "select", name: capital(id), category, currentValue: current, options: listed }]
}

/** The ids are those that users have saved for `opencode acp`. */
export function optionsOf({ models, agents, selection, approval, review }: Choices): Option[] {
  const variants = models.find(({ id }) => id === selection.model)?.variants ?? []
  const efforts = [...new Set([DEFAULT_EFFORT, ...variants])].map((value) => ({ value, name: capital(value) }))
  return [
    ...select(
      "model",
      "model",
      selection.model,
      models.map(({ id, name }) => ({ value: id, name })),
    ),
    ...(variants.length > 0 ? select("effort", "thought_level", selection.variant ?? DEFAULT_EFFORT, efforts) : []),
    ...select(
      "mode",
      "mode",
      selection.agent,
      agents.map(({ agent, name, description }) => ({ value: agent, name: capital(name), description })),
    ),
    ...select("approval", undefined, approval, [
      { value: "ask", name: "Ask", description: "Ask wherever opencode's permission rules say so" },
      { value: "edits", name: "Edits", description: "Allow edits inside the workspace, and ask for all else" },
      { value: "auto", name: "Auto", description: "Allow whatever the rules do not deny" },
    ]),
    ...select("review", undefined, review, [
      { value: "off", name: "Review off", description: "opencode writes its edits straight to disk" },
      {
        value: "on",
        name: "Review on",
        description: "Edits go through the editor, to keep or reject, and unsaved text counts",
      },
    ]),
  ]
}
