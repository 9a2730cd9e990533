/** The kernel lock that every CultCache runtime takes on `<store>.lock`. This is the adapter for Deno and Bun. */

import { closeSync, openSync } from "node:fs";
import process from "node:process";
import { sleep } from "../../internal/timers.ts";
import { CacheError } from "../error.ts";

const POLL_MS = 10;
/** A writer that has kept retaking the lock for this long leaves it free for `PAUSE_MS`, which outlasts a poll. */
const TURN_MS = 500;
const PAUSE_MS = POLL_MS * 1.5;
const FLOCK_EXCLUSIVE_WITHOUT_WAITING = 2 | 4;

interface LockFile {
  tryLock(): boolean;
  close(): void;
}

type Flock = (descriptor: number, operation: number) => number;
type BunFfi = { dlopen(library: string, symbols: object): { symbols: { flock: Flock } } };
let flock: Flock | undefined;

function openLockFile(path: string): LockFile {
  if ("Deno" in globalThis) {
    const file = Deno.openSync(path, { create: true, write: true });
    return { tryLock: () => file.tryLockSync(true), close: () => file.close() };
  }
  if (process.platform === "win32") throw new Error("Bun cannot take the store's lock on Windows; use Deno there");
  flock ??= (process.getBuiltinModule("bun:ffi") as BunFfi).dlopen(
    process.platform === "darwin" ? "libSystem.B.dylib" : "libc.so.6",
    { flock: { args: ["i32", "i32"], returns: "i32" } },
  ).symbols.flock;
  const descriptor = openSync(path, "a");
  return {
    tryLock: () => flock!(descriptor, FLOCK_EXCLUSIVE_WITHOUT_WAITING) === 0,
    close: () => closeSync(descriptor),
  };
}

/** One writer's use of a store's lock. */
export class StoreLock {
  /** When it last took the lock after leaving it free for long enough that a waiter would have won it. */
  #turnStartedAt = 0;
  #releasedAt = -Infinity;

  constructor(readonly timeoutMs: number) {}

  /** Waits for the exclusive lock on a store, and holds it until the result is disposed. */
  async take(path: string): Promise<Disposable> {
    // Waiters poll, here and upstream, so a writer that never paused would starve them.
    const isSameTurn = performance.now() - this.#releasedAt < PAUSE_MS;
    const mustPause = isSameTurn && performance.now() - this.#turnStartedAt > TURN_MS;
    if (mustPause) await sleep(PAUSE_MS);
    using held = new DisposableStack();
    const file = held.adopt(openLockFile(`${path}.lock`), (file) => file.close());
    const hasWaited = await this.#wait(file, path);
    if (!isSameTurn || mustPause || hasWaited) this.#turnStartedAt = performance.now();
    held.defer(() => this.#releasedAt = performance.now());
    return held.move();
  }

  /** Says whether another writer had the lock. */
  async #wait(file: LockFile, path: string): Promise<boolean> {
    const deadline = performance.now() + this.timeoutMs;
    if (file.tryLock()) return false;
    do {
      if (performance.now() >= deadline) {
        const message = `Cannot write ${path}: another writer held its lock for lockTimeoutMs (${this.timeoutMs})`;
        throw new CacheError("lock_timeout", message, { path });
      }
      await sleep(POLL_MS);
    } while (!file.tryLock());
    return true;
  }
}
