// Time for the simulation: Effect's clock and scheduler, and the model's own events, all on one agenda.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"

/** A run that takes more is going round in circles. */
const MOVES = 200_000

export class Time {
  now = 1
  #agenda: { at: number; act?: () => void }[] = []

  /** Gives the way to call it off. */
  after = (ms: number, act: () => void) => {
    const entry: { at: number; act?: () => void } = { at: this.now + ms, act }
    // The agenda is kept latest first, and most entries are due soon.
    let index = this.#agenda.length
    while (index > 0 && this.#agenda[index - 1].at <= entry.at) index--
    this.#agenda.splice(index, 0, entry)
    return () => void (entry.act = undefined)
  }

  sleep = (ms: number) => Effect.callback<void>((resume) => Effect.sync(this.after(ms, () => resume(Effect.void))))

  /** False if there is still something to do by then. */
  runUntil(horizon: number, done = () => false) {
    for (let left = MOVES; this.#agenda.length > 0 && !done(); left--) {
      const { at, act } = this.#agenda.at(-1)!
      if ((act && at > horizon) || left === 0) return false
      this.#agenda.pop()
      if (act) this.now = at
      act?.()
    }
    return true
  }

  context = Context.make(Scheduler.Scheduler, new Scheduler.MixedScheduler("async", (act) => this.after(0, act))).pipe(
    Context.add(Clock.Clock, {
      currentTimeMillisUnsafe: () => this.now,
      currentTimeMillis: Effect.sync(() => this.now),
      sleep: (duration) => this.sleep(Duration.toMillis(duration)),
    } as Clock.Clock),
  )
}
