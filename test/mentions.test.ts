import assert from "node:assert/strict"
import { test } from "node:test"
import { fileUrl, placeOf } from "../src/opencode/mapping/mentions.ts"

const PLACES = {
  "file:///a%20b/%C3%A9%20100%25%20%231.txt": { path: "/a b/é 100% #1.txt" },
  "file:///a b/é 100% #1.txt": { path: "/a b/é 100% #1.txt" },
  "file://localhost/a.ts#L10": { path: "/a.ts", start: 10, end: 10 },
  "file:///a.ts#L10:12": { path: "/a.ts", start: 10, end: 12 },
  "file:///a.ts#L10-12": { path: "/a.ts", start: 10, end: 12 },
  "file:///a.ts?symbol=Main#L10-L12": { path: "/a.ts", start: 10, end: 12 },
  "zed:///agent/selection?path=%2Fa+b%2Fc%23.ts#L1:2": { path: "/a b/c#.ts", start: 1, end: 2 },
  "file:///C:/Users/Zo%C3%AB/a%20b.ts": { path: "C:/Users/Zoë/a b.ts" },
  "file:///c%3A/a.ts": { path: "c:/a.ts" },
  "file://C:\\a b\\c.ts": { path: "C:\\a b\\c.ts" },
  "C:\\a b\\100%.ts#L3": { path: "C:\\a b\\100%.ts", start: 3, end: 3 },
  "file://host/share/a.ts": { path: "\\\\host\\share\\a.ts" },
  "zed:///agent/thread/7?name=Old": undefined,
  "https://example.com/a.ts#L3": undefined,
}

for (const [uri, place] of Object.entries(PLACES))
  test(`the place of ${uri}`, () => assert.deepEqual(placeOf(uri), place))

test("a place becomes a URL for the server's system, whatever ours is", () => {
  assert.equal(
    fileUrl({ path: "/a b/100% #1?.txt", start: 1, end: 2 }),
    "file:///a%20b/100%25%20%231%3F.txt?start=1&end=2",
  )
  assert.equal(fileUrl({ path: "C:\\Zoë\\a b.ts" }), "file:///C:/Zo%C3%AB/a%20b.ts")
  assert.equal(fileUrl({ path: "\\\\host\\share\\a.ts" }), "file://host/share/a.ts")
})
