// A session's lock is a socket that its holder listens on. The system closes that when the holder dies, and another
// adapter can ask through it for a cancel.
import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { connect, createServer, type Server } from "node:net"
import { tmpdir, userInfo } from "node:os"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { log } from "../../session/model/log.ts"
import { Locks } from "../../session/ports/locks.ts"
import { digest, inputId } from "../mapping/ids.ts"

const WINDOWS = process.platform === "win32"
const CANCEL = "cancel"
const US = inputId()

let checked: string | undefined

/** Not under TMPDIR, which can differ between an editor and a terminal, and can be too long for a socket's name. */
function folder(): string {
  if (checked) return checked
  const uid = process.getuid?.()
  const path = WINDOWS ? join(tmpdir(), "acp-opencode") : `/tmp/acp-opencode-${uid}`
  mkdirSync(path, { recursive: true, mode: 0o700 })
  const stats = lstatSync(path)
  if (!WINDOWS && (stats.uid !== uid || !stats.isDirectory() || stats.mode & 0o077))
    throw new Error(`${path} is not ours alone`)
  return (checked = path)
}

const fileOf = (session: string): string => join(folder(), digest(session).slice(0, 32))

const socketOf = (session: string): string =>
  WINDOWS
    ? `\\\\.\\pipe\\acp-opencode-${digest(userInfo().username + session).slice(0, 32)}`
    : `${fileOf(session)}.sock`

/** Whether somebody listens. */
const call = (session: string, words = ""): Promise<boolean> =>
  new Promise((resolve) => {
    const path = socketOf(session)
    if (!WINDOWS && !lstatSync(path, { throwIfNoEntry: false })) return resolve(false)
    const socket = connect(path, () => socket.end(words, () => resolve(true)).unref())
    socket.on("error", ({ code }: NodeJS.ErrnoException) => resolve(code === "EAGAIN"))
  })

async function listen(session: string, onCancel: () => void, again = true): Promise<Server | undefined> {
  const server = createServer((socket) =>
    socket
      .on("error", () => {})
      .on("data", onCancel)
      .unref(),
  )
  const refusal = await new Promise<NodeJS.ErrnoException | undefined>((resolve) =>
    server.on("error", resolve).listen(socketOf(session), () => resolve(undefined)),
  )
  if (!refusal) return server
  if (refusal.code === "ENOENT" || refusal.code === "EACCES") checked = undefined
  if (refusal.code !== "EADDRINUSE" && !again) throw refusal
  if (!again || (await call(session))) return undefined
  // Its holder has died.
  if (!WINDOWS) rmSync(socketOf(session), { force: true })
  return listen(session, onCancel, false)
}

function changedHands(session: string): boolean {
  const file = fileOf(session)
  const last = lstatSync(file, { throwIfNoEntry: false }) && readFileSync(file, "utf8")
  if (last !== US) writeFileSync(file, US)
  return last !== undefined && last !== US
}

export const locksLayer: Layer.Layer<Locks> = Layer.sync(Locks, () => {
  const held = new Map<string, Server>()
  let warned = false
  const orAlone = <A>(task: () => Promise<A>, alone: A): Effect.Effect<A> =>
    Effect.promise(() =>
      task().catch((cause) => {
        if (!warned) log(`Sessions cannot be locked, so two editors could write to one at once: ${String(cause)}`)
        warned = true
        return alone
      }),
    )
  return {
    take: (session, onCancel) =>
      Effect.acquireRelease(
        orAlone(
          async () => {
            const server = await listen(session, onCancel)
            if (server) held.set(session, server)
            return server && { changedHands: changedHands(session) }
          },
          { changedHands: false },
        ),
        () => Effect.sync(() => (held.get(session)?.close(), held.delete(session))),
      ),
    isHeldElsewhere: (session) =>
      orAlone(async () => !held.has(session) && (await call(session)) && !held.has(session), false),
    cancel: (session) => orAlone(async () => !held.has(session) && call(session, CANCEL), false),
  }
})
