import { clearTimeout, setImmediate, setTimeout } from "node:timers";
import type { RowChange } from "../../cache/stored_view.ts";
import { OutgoingCommit } from "./outgoing_change.ts";
import type { Share } from "./turns.ts";

/** What hears of commits. */
export interface Subscriber {
  /** Takes one commit, and says how many of its changes it has to send. It does not throw. */
  committed(commit: OutgoingCommit): number;
  /** Ends it, and tells its peer why. */
  fail(reason: unknown): void;
}

/** About how many sockets can be written to in a millisecond. */
const SENDS_PER_MS = 50;
const MAX_PAUSE_MS = 20;
/** How many changes are tested or handed over in one step. */
const CHANGES_PER_STEP = 4096;
/** Past so many waiting changes, writers are held up until the subscribers have been given them all. */
const MAX_WAITING_CHANGES = 2 ** 18;

/**
 * Hands commits to subscribers. A commit goes out at once, unless the last went to so many that sending it took a
 * while. Then the next wait about as long and share their packets, and the server has time left for its writers.
 */
export class FanOut {
  /** For each, the number of the last commit before it began. */
  readonly #subscribers = new Map<Subscriber, number>();
  #waiting: OutgoingCommit[] = [];
  #waitingChanges = 0;
  #commitCount = 0;
  #round: Generator<void, number> | undefined;
  #pause: ReturnType<typeof setTimeout> | undefined;

  constructor(readonly share: Share) {}

  /** Has a subscriber hear of the commits that come after this call, and of no earlier ones. */
  add(subscriber: Subscriber): void {
    this.#subscribers.set(subscriber, this.#commitCount);
  }

  /** Removes a subscriber. */
  delete(subscriber: Subscriber): void {
    this.#subscribers.delete(subscriber);
  }

  /** Passes on a commit. */
  publish(changes: readonly RowChange[]): void {
    if (this.#subscribers.size === 0) return;
    if (this.#waitingChanges > MAX_WAITING_CHANGES) this.flush();
    this.#waiting.push(new OutgoingCommit(changes, ++this.#commitCount));
    this.#waitingChanges += changes.length;
    if (!this.#round && this.#pause === undefined) this.#advance();
  }

  /** Hands over all that waits, now. */
  flush(): void {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    for (const round of [this.#round, this.#handOver()]) while (round && !round.next().done);
    this.#round = undefined;
  }

  /** Ends every subscription, after handing over what waits. */
  failAll(reason: unknown): void {
    this.flush();
    for (const subscriber of this.#subscribers.keys()) subscriber.fail(reason);
  }

  #advance(): void {
    this.#pause = undefined;
    const round = this.#round ??= this.#handOver();
    const { done, value: reached } = round.next();
    if (!done) return void this.share.step(() => round === this.#round && this.#advance());
    this.#round = undefined;
    const pauseMs = Math.min(Math.floor(reached / SENDS_PER_MS), MAX_PAUSE_MS);
    if (pauseMs === 0 && this.#waiting.length === 0) return;
    const pause = this.#pause = setTimeout(() => this.#advance(), pauseMs);
    // The sockets are written at the end of this turn, which may itself take as long as the pause.
    setImmediate(() => this.#pause === pause && pause.refresh());
  }

  /** Gives each subscriber the commits that wait, in steps, and returns how many subscribers got something. */
  *#handOver(): Generator<void, number> {
    const commits = this.#waiting;
    if (commits.length === 0) return 0;
    this.#waiting = [];
    this.#waitingChanges = 0;
    let [reached, work] = [0, 0];
    for (const [subscriber, since] of this.#subscribers) {
      let sent = 0;
      for (const commit of commits) {
        if (commit.number <= since) continue;
        const { tested } = commit;
        sent += subscriber.committed(commit);
        work += commit.tested - tested;
      }
      if (sent > 0) reached++;
      if ((work += sent) < CHANGES_PER_STEP) continue;
      work = 0;
      yield;
    }
    return reached;
  }
}
