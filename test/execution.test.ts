import assert from "node:assert/strict"
import { test } from "node:test"
import { advance, begin } from "../src/session/turn/execution.ts"
import { failure } from "../src/session/model/failure.ts"

const MARKS = {
  admitted: { type: "admitted", id: "ours" },
  started: { type: "started" },
  delivered: { type: "delivered", id: "ours" },
  succeeded: { type: "ended", outcome: { type: "succeeded" } },
  failed: { type: "ended", outcome: { type: "failed", failure: failure("server.error", "No") } },
}

/** `+mark` is heard on the feed, and `=mark` is found by the next read of the record. */
function inputsOf(words: string) {
  const stored: unknown[] = []
  return words.split(" ").flatMap((word): object[] => {
    if (word[0] === "=") return (stored.push(MARKS[word.slice(1)]), [])
    if (word[0] === "+") return [{ type: "heard", mark: MARKS[word.slice(1)] }]
    if (word === "read" || word === "busy") return [{ type: "read", busy: word === "busy", marks: stored.splice(0) }]
    return [word === "ack" ? { type: "acknowledged", id: "ours" } : { type: word }]
  })
}

const RUNNING = "ack +admitted +started +delivered"

for (const [rule, inputs, expected] of [
  ["idle ends nothing", `${RUNNING} idle`, undefined],
  ["a failure after idle is the answer", `${RUNNING} idle +failed`, "failed true"],
  ["an earlier execution's end is not ours", "ack +admitted +succeeded +failed", undefined],
  ["a failure before delivery is ours, and leaves the input", "ack +admitted +started +failed", "failed false input"],
  ["a new execution before our end means that ours is lost", `${RUNNING} +started`, "lost true"],
  [
    "an earlier outcome in the record does not count",
    `${RUNNING} idle timer reading =succeeded =delivered read`,
    "lost true",
  ],
  ["our outcome in the record is the answer", `${RUNNING} idle timer reading =delivered =failed read`, "failed true"],
  ["a read from before the drain's end proves nothing", `${RUNNING} idle reading timer =delivered read`, undefined],
  ["a busy session has lost nothing", `${RUNNING} idle timer reading =delivered busy`, undefined],
  ["after a gap the feed decides nothing", `${RUNNING} gap +succeeded`, undefined],
  ["a lost acknowledgement with no trace is unknown", "unacknowledged idle timer reading read", "failed unknown input"],
  [
    "delivery that only an earlier read showed still counts",
    "ack gap reading =delivered busy idle timer reading read",
    "lost true",
  ],
])
  test(rule!, () => {
    let state = begin({ target: "ours", heard: [], gap: false, drainMs: 1000 })
    const verdicts = inputsOf(inputs!).flatMap((input) => {
      const [next, orders] = advance(state, input as any)
      state = next
      return orders.flatMap((order) => (order.type === "finish" ? [order.verdict] : []))
    })
    assert.deepEqual(
      verdicts.map(({ outcome, accepted, left = "" }) => `${outcome.type} ${accepted} ${left}`.trim()),
      expected ? [expected] : [],
    )
  })
