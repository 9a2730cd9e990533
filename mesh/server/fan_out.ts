import { OutgoingChange } from "./outgoing_change.ts";
import type { RowChange } from "../../cache/stored_view.ts";

/** What hears of commits. */
export interface Subscriber {
  /** Takes one commit, and says whether it had anything to send for it. */
  committed(commit: readonly OutgoingChange[]): boolean;
}

/** About how many sockets can be written to in a millisecond. */
const SENDS_PER_MS = 50;
const MAX_PAUSE_MS = 20;

/**
 * Hands commits to subscribers. A commit goes out at once, unless the last went to so many that sending it took a
 * while. Then the next wait about as long and share their packets, and the server has time left for its writers.
 */
export class FanOut {
  readonly #subscribers = new Set<Subscriber>();
  #waiting: OutgoingChange[][] = [];
  #pause: ReturnType<typeof setTimeout> | undefined;
  #changeCount = 0;

  /** Adds a subscriber, which hears of the commits that come after this call. */
  add(subscriber: Subscriber): void {
    this.flush();
    this.#subscribers.add(subscriber);
  }

  /** Removes a subscriber. */
  delete(subscriber: Subscriber): void {
    this.#subscribers.delete(subscriber);
  }

  /** Passes on a commit. */
  publish(changes: readonly RowChange[]): void {
    if (this.#subscribers.size === 0) return;
    this.#waiting.push(changes.map((change) => new OutgoingChange(change, `change-${++this.#changeCount}`)));
    if (this.#pause === undefined) this.#sendAndPause();
  }

  /** Sends all that waits, and says how many subscribers got some of it. */
  flush(): number {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    const commits = this.#waiting;
    if (commits.length === 0) return 0;
    this.#waiting = [];
    let reached = 0;
    for (const subscriber of this.#subscribers) {
      let hasSent = false;
      for (const commit of commits) if (subscriber.committed(commit)) hasSent = true;
      if (hasSent) reached++;
    }
    return reached;
  }

  #sendAndPause(): void {
    const pauseMs = Math.min(Math.floor(this.flush() / SENDS_PER_MS), MAX_PAUSE_MS);
    if (pauseMs > 0) this.#pause = setTimeout(() => this.#sendAndPause(), pauseMs);
  }
}
