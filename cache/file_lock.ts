/** The kernel lock that every CultCache runtime takes on `<store>.lock`. This is the adapter for Deno and Bun. */

import { closeSync, openSync } from "node:fs";
import process from "node:process";
import { CacheError } from "./cache_error.ts";

const POLL_MS = 10;
const FLOCK_EXCLUSIVE_WITHOUT_WAITING = 2 | 4;

interface BunFfi {
  dlopen(library: string, symbols: object): { symbols: { flock(descriptor: number, operation: number): number } };
}

let flock: ReturnType<BunFfi["dlopen"]>["symbols"]["flock"] | undefined;

function openLockFile(path: string): { tryLock(): boolean; close(): void } {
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

/** Waits for the exclusive lock on a store, and holds it until the result is disposed. */
export async function lockStore(path: string, timeoutMs: number): Promise<Disposable> {
  const file = openLockFile(`${path}.lock`);
  const deadline = performance.now() + timeoutMs;
  try {
    while (!file.tryLock()) {
      if (performance.now() >= deadline) {
        const message = `Cannot write ${path}: another writer held its lock for lockTimeoutMs (${timeoutMs})`;
        throw new CacheError("lock_timeout", message, { path });
      }
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  } catch (error) {
    file.close();
    throw error;
  }
  return { [Symbol.dispose]: file.close };
}
