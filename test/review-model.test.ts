// The review's decisions, and its two steps against a model of Zed's buffer.
import assert from "node:assert/strict"
import { test } from "node:test"
import * as Effect from "effect/Effect"
import * as fc from "fast-check"
import { decide, RELOAD_MS } from "../src/session/review/decide.ts"
import { merged } from "../src/session/review/merge.ts"
import { afterWrite, save, view, type Known } from "../src/session/review/steps.ts"
import { ZedFile } from "./review/buffer.ts"
import { Time } from "./simulation/clock.ts"

const SEED = 20_270_104
const LOOK = { disk: { text: "disk", stamp: "2", changedAt: 1000 }, buffer: "buffer", now: 9000, commands: [] }

for (const [meaning, change] of [
  ["clean", { buffer: "disk" }],
  ["unsaved", { agreed: { text: "disk", stamp: "2" }, now: 1001 }],
  ["perhaps stale", { agreed: { text: "disk", stamp: "1" }, now: 1000 + RELOAD_MS - 1 }],
  ["never reloads", { agreed: { text: "buffer", stamp: "1" } }],
  ["conflict", { agreed: { text: "disk", stamp: "1" }, commands: [{ from: 900, to: 1100 }] }],
  ["conflict", { commands: [{ from: 900 }] }],
  ["unclear", { commands: [{ from: 100, to: 200 }] }],
] as const)
  test(`a buffer is ${meaning} with ${JSON.stringify(change)}`, () =>
    assert.equal(decide({ ...LOOK, ...change }), meaning))

test("a buffer is trusted over the disk only while the disk is the one that it has agreed with", async () => {
  const [text, stamp, time] = [fc.constantFrom("a", "b", "c"), fc.constantFrom("1", "2"), fc.nat(4000)]
  const agreed = fc.option(fc.record({ text, stamp }), { nil: undefined })
  const commands = fc.array(fc.record({ from: time, to: time }), { maxLength: 2 })
  const looks = fc.record({
    disk: fc.record({ text, stamp, changedAt: time }),
    buffer: text,
    agreed,
    now: time,
    commands,
  })
  const holds = fc.property(looks, (look) => {
    const [meaning, differs] = [decide(look), look.buffer !== look.disk.text]
    assert.equal(meaning === "clean", !differs)
    assert.equal(meaning === "unsaved", differs && look.agreed?.stamp === look.disk.stamp)
    assert.ok(meaning !== "perhaps stale" || decide({ ...look, now: look.disk.changedAt + RELOAD_MS }) !== meaning)
  })
  await fc.assert(holds, { seed: SEED, numRuns: 2000 })
})

test("changes to different lines both stand after a merge, and those to one line are refused", async () => {
  const lines = Array.from({ length: 8 }, (_, n) => `line ${n}\n`)
  const changed = (...edits) => lines.map((line, n) => edits.find(([at]) => at === n)?.[1] ?? line).join("")
  const edit = (name: string) => fc.tuple(fc.nat(7), fc.constantFrom(`${name}\n`, `${name} 1\n${name} 2\n`))
  const holds = fc.property(edit("ours"), edit("theirs"), (ours, theirs) =>
    assert.equal(
      merged(changed(), changed(ours), changed(theirs)),
      ours[0] === theirs[0] ? undefined : changed(ours, theirs),
    ),
  )
  await fc.assert(holds, { seed: SEED, numRuns: 300 })
})

const moment = fc.record({
  /** What else happens to the file, and how long after the edit has begun. */
  others: fc.array(fc.tuple(fc.constantFrom("type", "type", "type words", "save"), fc.nat(1500)), { maxLength: 3 }),
  shell: fc.constantFrom("none", "none", "none", "before", "there and back", "during the ask"),
  line: fc.nat(9),
  askMs: fc.nat(1000),
  reloadMs: fc.nat(770),
  latencyMs: fc.nat(60),
})

test("no character is lost or doubled in 1,000 edits, with typing, saves, shell writes and late reloads", async () => {
  const time = new Time()
  const run = <A>(effect: Effect.Effect<A>) => {
    let result!: A
    let done = false
    Effect.runForkWith(time.context)(Effect.map(effect, (value) => ([result, done] = [value, true])))
    time.runUntil(Infinity, () => done)
    return result
  }
  const counts = { made: 0, refused: 0, merged: 0 }
  let [file, known, expected] = [undefined as unknown as ZedFile, {} as Known, [] as string[]]
  const commands: { from: number; to: number }[] = []
  const endOf = (text: string, line: number) => text.split("\n", line + 1).join("\n").length

  const moments = await fc.sample(moment, { seed: SEED, numRuns: 1000, unbiased: true })
  for (const [n, { others, shell, line, askMs, reloadMs, latencyMs }] of moments.entries()) {
    if (n % 20 === 0)
      [file, known, expected] = [
        new ZedFile(Array.from({ length: 10 }, (_, at) => `${at}:\n`).join(""), () => time.now),
        {},
        [],
      ]
    let pending = 0
    let behind = false
    function command(there = `<s${n}>`) {
      const before = file.disk.text
      commands.push({ from: time.now, to: time.now + 1 })
      file.overwrite(`${before}${there}\n`)
      if (shell === "there and back") {
        file.reload()
        file.overwrite(before)
      } else expected.push(there)
      behind = true
      time.after(reloadMs, () => ((behind = file.dirty), file.reload()))
    }
    if (shell === "before" || shell === "there and back") command()
    for (const [index, [what, after]] of others.entries()) {
      const word = `<u${n}.${index}>`
      const type = (text: string) => file.type(endOf(file.buffer, (line + index) % 10), text)
      pending++
      time.after(after, () => {
        // Zed warns a user who would save over a change on disk.
        if (what === "save") return void (pending--, behind || !file.dirty || file.save())
        if (what === "type") return void (pending--, type(word), expected.push(word))
        if (file.buffer.split("\n")[(line + index) % 10].endsWith(" ")) return void pending--
        const typedAt = time.now
        type(`${word} `)
        time.after(200, () => (pending--, type("end"), expected.push(file.strippedAt >= typedAt ? word : `${word} `)))
      })
    }

    const path = "/a"
    const read = () =>
      Effect.andThen(
        time.sleep(latencyMs),
        Effect.sync(() => file.read()),
      )
    const access = { path, disk: () => file.disk, buffers: { read }, confirm: () => Effect.sync(() => !behind) }
    const request = { id: "", session: "", path, commands }
    const viewed = run(view(access, known, { ...request, step: "edit" }))
    const base = viewed.answer.text ?? file.disk.text
    const text = base.replace(`${line}:`, `${line}:<a${n}>`)
    known = viewed.known
    run(time.sleep(askMs))
    if (shell === "during the ask") command()
    const saving = { ...request, step: "save", text, viewed: viewed.answer.text !== undefined } as const
    const saved = viewed.answer.refusal ? viewed : run(save(access, known, saving))
    known = saved.known
    assert.ok(saved.write ?? saved.answer.refusal, `edit ${n} was left to opencode`)
    if (saved.write) {
      run(time.sleep(latencyMs))
      file.write(saved.write.to)
      known = afterWrite(path, file.disk, saving).known
      expected.push(`<a${n}>`)
      counts.merged += Number(saved.write.to !== text)
    }
    counts[saved.write ? "made" : "refused"]++
    while (pending > 0) run(time.sleep(100))
    run(time.sleep(800))

    const kept = behind ? [file.buffer, file.disk.text] : [file.buffer]
    for (const word of expected)
      assert.equal(Math.max(...kept.map((each) => each.split(word).length - 1)), 1, `${word} after edit ${n}`)
    // The user settles a conflict by taking the command's line in.
    if (behind)
      file.buffer += expected
        .filter((word) => !file.buffer.includes(word))
        .map((word) => `${word}\n`)
        .join("")
    if (behind) file.save()
  }
  assert.ok(counts.made > 500 && counts.merged > 100 && counts.refused > 50, JSON.stringify(counts))
})
