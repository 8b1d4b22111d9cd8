// Checks the built command in real Zed, and leaves pictures. Arguments pick checks by name.
import assert from "node:assert/strict"
import { gate } from "../../test/lab/lab.ts"
import { textOf } from "../../test/lab/model.ts"
import { eventually } from "../../test/lab/processes.ts"
import { CART, COUNT_QUANTITY, FILES, PATH, STOP_AT_ZERO } from "./project.ts"
import { PICTURES, withZed, type Zed, type ZedOptions } from "./zed.ts"

const UNSAVED = "// TODO: add shipping\n"
const FIX = "The subtotal ignores quantities. Fix it."
const FIXED = CART.replace(...COUNT_QUANTITY)

const REVIEW: ZedOptions = { args: ["--review"], permissions: { edit: "allow", shell: "allow" } }

const read = (zed: Zed) => [zed.lab.tools.read(PATH)]
const edit = (zed: Zed, [before, after]: readonly string[]) => [zed.lab.tools.edit(PATH, before, after)]
const texts = async (zed: Zed) => ({ disk: zed.disk(PATH), buffer: await zed.buffer(PATH) })
const both = (text: string) => ({ disk: text, buffer: text })
const statuses = ({ calls }) => calls.map(({ status }) => status)

async function thread(zed: Zed) {
  const asking = await zed.send("What is six times seven?", [zed.lab.tools.shell("echo $((6 * 7))")], "It is 42.")
  await zed.ask()
  await zed.picture("thread-ask")
  assert.equal((await zed.answer("once")).optionId, "once")
  assert.match((await asking.ended()).calls[0].output, /42/)

  const half = gate()
  const slow = await zed.send("Count to a million.", ["One, two, ", half.wait])
  await half.reached
  await zed.cancel()
  assert.equal((await slow.ended()).stopReason, "cancelled")

  await zed.restart()
  assert.match((await zed.reopenThread()).text, /It is 42\./)
  const next = await zed.prompt("What did I ask first?", "For six times seven.")
  assert.equal(next.stopReason, "end_turn")
  assert.match(JSON.stringify(next.requests[0].messages), /six times seven/)
  await zed.picture("thread-reopened")
}

async function edits(zed: Zed) {
  const turn = await zed.prompt(
    "Three mugs cost the same as one, and a big coupon makes the total negative. Fix both.",
    read(zed),
    edit(zed, COUNT_QUANTITY),
    edit(zed, STOP_AT_ZERO),
    "`subtotal` now multiplies by the quantity, and `total` stops at zero.",
  )
  const edited = FIXED.replace(...STOP_AT_ZERO)
  assert.deepEqual(statuses(turn), ["completed", "completed", "completed"])
  assert.deepEqual(turn.asks, [])
  assert.deepEqual(
    turn.writes.map(({ content }) => content),
    [FIXED, edited],
  )
  assert.deepEqual(await texts(zed), both(edited))
  await zed.review()
  await zed.picture("edits")
  await zed.keepAll()
  assert.deepEqual(await texts(zed), both(edited))
}

async function rejectAll(zed: Zed) {
  await zed.prompt(FIX, read(zed), edit(zed, COUNT_QUANTITY), "Fixed.")
  await zed.keepAll()
  await zed.prompt("Keep the total from going negative.", edit(zed, STOP_AT_ZERO), "It stops at zero now.")
  assert.deepEqual(await texts(zed), both(FIXED.replace(...STOP_AT_ZERO)))
  await zed.rejectAll()
  await eventually(() => zed.disk(PATH) === FIXED, "Reject All has undone the edit that was not kept")
  assert.deepEqual(await texts(zed), both(FIXED))
  await zed.picture("reject-all")
}

async function editOverUnsaved(zed: Zed, button: "once" | "reject") {
  await zed.type(PATH, UNSAVED)
  assert.deepEqual(await texts(zed), { disk: CART, buffer: CART + UNSAVED })
  const reply = button === "once" ? "Fixed, and your note is still there." : "I left the file as it is."
  const sent = await zed.send(FIX, read(zed), edit(zed, COUNT_QUANTITY), reply)
  assert.deepEqual(
    (await zed.ask()).options.map(({ optionId }) => optionId),
    ["once", "reject"],
  )
  assert.ok(textOf(sent.requests[1].messages.at(-1)).includes(UNSAVED.trim()), "The model did not see the unsaved text")
  assert.equal(zed.disk(PATH), CART)
  await zed.picture("unsaved-ask")
  assert.equal((await zed.answer(button)).optionId, button)
  return sent.ended()
}

async function unsavedAllowed(zed: Zed) {
  const turn = await editOverUnsaved(zed, "once")
  assert.deepEqual(statuses(turn), ["completed", "completed"])
  assert.deepEqual(await texts(zed), both(FIXED + UNSAVED))
  await zed.picture("unsaved-allowed")
  await zed.rejectAll()
  await eventually(() => zed.disk(PATH) === CART + UNSAVED, "Reject All has undone the agent's edit alone")
  assert.deepEqual(await texts(zed), both(CART + UNSAVED))
}

async function unsavedRejected(zed: Zed) {
  const turn = await editOverUnsaved(zed, "reject")
  assert.deepEqual(statuses(turn), ["completed", "failed"])
  assert.deepEqual(turn.writes, [])
  assert.deepEqual(await texts(zed), { disk: CART, buffer: CART + UNSAVED })
  await zed.picture("unsaved-rejected")
}

async function conflict(zed: Zed) {
  const line = "export const TAX = 0.2"
  await zed.type(PATH, UNSAVED)
  const turn = await zed.prompt(
    "Add a tax rate, and fix the subtotal.",
    [zed.lab.tools.shell(`echo '${line}' >> ${PATH}`)],
    edit(zed, COUNT_QUANTITY),
    "The file has unsaved changes that conflict with the disk, so I could not edit it.",
  )
  assert.deepEqual(statuses(turn), ["completed", "failed"])
  assert.deepEqual(turn.writes, [])
  assert.deepEqual(await texts(zed), { disk: `${CART}${line}\n`, buffer: CART + UNSAVED })
  await zed.picture("conflict")
}

const CHECKS: Record<string, [ZedOptions, (zed: Zed) => Promise<void>]> = {
  thread: [{ permissions: { shell: "ask" } }, thread],
  edits: [REVIEW, edits],
  "reject-all": [REVIEW, rejectAll],
  "unsaved-allowed": [REVIEW, unsavedAllowed],
  "unsaved-rejected": [REVIEW, unsavedRejected],
  conflict: [REVIEW, conflict],
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CHECKS)
for (const name of names) assert.ok(name in CHECKS, `The checks are: ${Object.keys(CHECKS).join(", ")}`)

for (const name of names) {
  const [options, check] = CHECKS[name]
  try {
    await withZed({ project: "shop", files: FILES, failure: `${name}-failure`, ...options }, async (zed) => {
      await zed.newThread()
      await zed.open(PATH)
      await zed.toggleFileTree()
      await check(zed)
    })
    console.log(`ok      ${name}`)
  } catch (error) {
    console.log(`FAILED  ${name}\n`, error)
    process.exitCode = 1
  }
}
console.log(`The pictures are in ${PICTURES}`)
