// What an editor would show after some updates, in either protocol version.
export class Shown {
  readonly updates: any[]

  constructor(updates: any[]) {
    this.updates = updates
  }

  of(kind: string) {
    return this.updates.filter((update) => update.sessionUpdate === kind)
  }

  get text() {
    return this.of("agent_message_chunk")
      .map(({ content }) => content.text)
      .join("")
  }

  get thoughts() {
    return this.of("agent_thought_chunk")
      .map(({ content }) => content.text)
      .join("")
  }

  /** The blocks of the user's messages. */
  get said() {
    return [...this.of("user_message_chunk"), ...this.of("user_message")].flatMap(({ content }) => content)
  }

  /** Each tool call in its last state, with `output` and `exit` from its terminal and `words` from its content. */
  get calls() {
    return this.#everyCall().filter(({ toolCallId }) => !toolCallId.startsWith("notice:"))
  }

  get notices(): string[] {
    const plain = this.#everyCall().filter(({ toolCallId }) => toolCallId.startsWith("notice:"))
    return [...this.of("notice"), ...plain].map(({ title }) => title)
  }

  #everyCall() {
    const calls = new Map<string, any>()
    for (const { sessionUpdate, _meta, ...fields } of this.updates) {
      const id = fields.toolCallId ?? fields.terminalId
      if (id === undefined) continue
      const call = calls.get(id) ?? { toolCallId: id, output: "", content: [] }
      calls.set(id, call)
      if (sessionUpdate === "terminal_output_chunk") call.output += Buffer.from(fields.data, "base64")
      else Object.assign(call, fields, fields.output && { output: atob(fields.output.data) })
      call.output += (_meta?.terminal_output ?? _meta?.terminal_output_delta)?.data ?? ""
      call.exit = _meta?.terminal_exit?.exit_code ?? fields.exitStatus?.exitCode ?? call.exit
      call.words = call.content.map((item) => item.content?.text ?? "").join("\n")
      call.diffs = call.content.filter(({ type }) => type === "diff")
    }
    return [...calls.values()]
  }
}
