interface Timer {
  readonly at: number;
  /** Timers that are due together run in the order that they were set. */
  readonly serial: number;
  task: (() => void) | undefined;
}

/** A clock that jumps from one timer to the next. */
export class VirtualClock {
  /** Milliseconds since it was created. */
  now = 0;

  /** A binary heap, earliest first. */
  readonly #timers: Timer[] = [];
  #timersSet = 0;

  /** When the next timer is due; Infinity if there is none. */
  get nextAt(): number {
    while (this.#timers.length > 0 && !this.#timers[0].task) this.#pop();
    return this.#timers[0]?.at ?? Infinity;
  }

  /** Calls `task` after `delayMs`, unless the function that it returns is called first. */
  after(delayMs: number, task: () => void): () => void {
    const timers = this.#timers,
      timer: Timer = { at: this.now + Math.max(0, delayMs), serial: this.#timersSet++, task };
    let index = timers.length;
    for (let parent; index > 0 && isEarlier(timer, timers[parent = (index - 1) >> 1]); index = parent) {
      timers[index] = timers[parent];
    }
    timers[index] = timer;
    return () => timer.task = undefined;
  }

  /** Moves to `nextAt` and runs the timers that were due by then. Those that they set wait for the next call. */
  step(): void {
    this.now = this.nextAt;
    for (const set = this.#timersSet; this.nextAt <= this.now && this.#timers[0].serial < set;) this.#pop().task!();
  }

  #pop(): Timer {
    const timers = this.#timers, first = timers[0], last = timers.pop()!;
    let index = 0;
    for (let child = 1; child < timers.length; index = child, child = 2 * child + 1) {
      if (child + 1 < timers.length && isEarlier(timers[child + 1], timers[child])) child++;
      if (!isEarlier(timers[child], last)) break;
      timers[index] = timers[child];
    }
    if (timers.length > 0) timers[index] = last;
    return first;
  }
}

function isEarlier(a: Timer, b: Timer): boolean {
  return a.at < b.at || (a.at === b.at && a.serial < b.serial);
}
