/** Off a whole second, since the server cuts its timestamps and deadlines must allow for that. */
export const START = Date.UTC(2030, 0, 1, 0, 0, 0, 700);

/** Time that moves only from one timer to the next. Timers of one instant fire in the order set. */
export class VirtualClock {
  time = START;
  /** Latest first. There are seldom more than a few dozen. */
  timers = [];

  now() {
    return this.time;
  }

  /** A timer whose `process` has died never fires. */
  after(ms, callback, process) {
    const timer = { at: this.time + Math.max(ms, 0), callback, process };
    let at = this.timers.length;
    for (; at > 0 && this.timers[at - 1].at <= timer.at; at--)
      this.timers[at] = this.timers[at - 1];
    this.timers[at] = timer;
    return () => void (timer.callback = undefined);
  }

  /** Infinity when nothing is left to happen. */
  get nextAt() {
    for (let timer; (timer = this.timers.at(-1)); this.timers.pop())
      if (timer.callback && !timer.process?.isDead) return timer.at;
    return Infinity;
  }

  /** Call only when `nextAt` is finite. */
  fireNext() {
    const { at, callback } = this.timers.pop();
    this.time = at;
    callback();
  }
}

/** A tick that is asked for from a promise runs only when no other promise is left to run. */
export function promisesSettled() {
  return new Promise((resolve) => process.nextTick(resolve));
}

/** Every history starts at the same time, so the same seconds come up again and again. */
const stamps = new Map();

export function stamp(ms) {
  const second = Math.floor(ms / 1000);
  if (!stamps.has(second)) stamps.set(second, `${new Date(ms).toISOString().slice(0, 19)}Z`);
  return stamps.get(second);
}
