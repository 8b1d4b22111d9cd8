// What the simulation draws.
import * as fc from "fast-check"

const rarely = <T>(arbitrary: fc.Arbitrary<T>) =>
  fc.oneof({ weight: 4, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary })
const often = <const T>(usual: T, weight: number, ...others: T[]) =>
  fc.constantFrom(...Array<T>(weight).fill(usual), ...others)

const action = fc.record({
  /** Since the one before. */
  after: fc.oneof(fc.nat(20), fc.nat(400), fc.nat(2000)),
  /** Two adapters share the session. */
  by: often("A", 4, "B"),
  does: often(
    "prompt",
    5,
    "cancel",
    "cancel",
    "steer",
    "load",
    "close and load",
    "close and resume",
    "other client",
    "other client queues",
    "/stop",
    "/status",
  ),
  script: fc.record({
    tools: fc.array(
      fc.constantFrom(
        "plain",
        "asks",
        "edits",
        "subagent",
        "background subagent",
        "nested background",
        "background shell",
      ),
      { maxLength: 2 },
    ),
    ending: often("succeeds", 6, "fails", "fails before delivery"),
    writes: rarely(rarely(fc.nat(12))),
  }),
  fate: often("answered", 9, "answer lost", "vanishes", "refused"),
  budget: rarely(rarely(fc.constantFrom({ maxSteps: 1 }, { maxSteps: 3 }, { timeout: 300 }))),
})

export const cases = fc.record({
  major: often(2, 2, 1) as fc.Arbitrary<1 | 2>,
  actions: fc.array(action, { minLength: 1, maxLength: 6 }),
  network: fc.record({
    gaps: fc.array(fc.record({ at: fc.nat(3000), lasts: fc.integer({ min: 1, max: 3000 }), silent: fc.boolean() }), {
      maxLength: 2,
    }),
    repeats: fc.boolean(),
    failingReplies: often(0, 6, 1, 5),
  }),
  answers: fc.array(often("once", 2, "reject") as fc.Arbitrary<"once" | "reject">, { minLength: 1, maxLength: 3 }),
  /** Used in turn for every delay: of the server's work, the feed, requests, responses and the user. */
  delays: fc.array(fc.oneof({ weight: 30, arbitrary: fc.nat(60) }, { weight: 1, arbitrary: fc.nat(2500) }), {
    minLength: 7,
    maxLength: 23,
  }),
})

export type Case = typeof cases extends fc.Arbitrary<infer T> ? T : never
