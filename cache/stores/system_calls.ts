/** What file stores need that Deno and Bun, or the systems under them, do differently. */

import * as fs from "node:fs";
import process from "node:process";
import { promisify } from "node:util";
import { systemCode } from "./failures.ts";

/** Whether this is Windows. */
export const WINDOWS: boolean = process.platform === "win32";
const MACOS = process.platform === "darwin";
const DENO = "Deno" in globalThis;
const FLOCK_EXCLUSIVE_WITHOUT_WAITING = 2 | 4;
const F_FULLFSYNC = 51;
/** Below this, handing bytes to another thread costs more than writing them. */
const THREAD_BYTES = 256 * 1024;

type Libc = Record<"flock" | "fcntl", (descriptor: number, operation: number) => number>;
let loaded: Libc | undefined;

function bunLibc(): Libc {
  const call = { args: ["i32", "i32"], returns: "i32" };
  const ffi = process.getBuiltinModule("bun:ffi") as { dlopen(library: string, calls: object): { symbols: Libc } };
  return loaded ??= ffi.dlopen(MACOS ? "libSystem.B.dylib" : "libc.so.6", { flock: call, fcntl: call }).symbols;
}

interface LockFile extends Disposable {
  tryLock(): boolean;
}

function openLockFile(path: string, write: boolean): LockFile {
  if (DENO) {
    const file = Deno.openSync(path, { read: !write, write });
    return { tryLock: () => file.tryLockSync(true), [Symbol.dispose]: () => file.close() };
  }
  if (WINDOWS) throw new Error("Bun cannot take the store's lock on Windows; use Deno there, or sqliteStore");
  const { flock } = bunLibc();
  const descriptor = fs.openSync(path, write ? "r+" : "r");
  return {
    tryLock: () => flock(descriptor, FLOCK_EXCLUSIVE_WITHOUT_WAITING) === 0,
    [Symbol.dispose]: () => fs.closeSync(descriptor),
  };
}

/**
 * Takes the kernel lock that every CultCache runtime takes on a lock file, unless another has it. The file is not kept
 * open between tries, since on Windows C# locks it by opening it alone.
 */
export function tryLockFile(path: string): Disposable | undefined {
  let file: LockFile;
  try {
    file = openLockFile(path, true);
  } catch (error) {
    // That is how Windows' sharing violation arrives.
    if (systemCode(error) === "EBUSY") return undefined;
    if (!["EACCES", "EPERM", "EROFS"].includes(systemCode(error))) throw error;
    // Another user made it. Only NFS needs it to be open for writing.
    file = openLockFile(path, false);
  }
  using unlessLocked = new DisposableStack();
  return unlessLocked.use(file).tryLock() ? unlessLocked.move() : undefined;
}

const [write, fsync] = [promisify(fs.write), promisify(fs.fsync)];

/** Adds bytes to the file that is open for appending at `path`, without holding up the event loop. */
export async function append(descriptor: number, path: string, bytes: Uint8Array): Promise<void> {
  // Deno's `node:fs` writes on the main thread, where a busy disk would stall everything.
  if (DENO && bytes.length >= THREAD_BYTES) return await Deno.writeFile(path, bytes, { append: true, create: false });
  for (let at = 0; at < bytes.length;) at += (await write(descriptor, bytes, at, bytes.length - at)).bytesWritten;
}

/** Waits until what was written has reached the disk. */
export async function syncToDisk(descriptor: number): Promise<void> {
  await fsync(descriptor);
  // On macOS `fsync` stops at the drive's cache. Deno goes further by itself, and some file systems cannot.
  if (MACOS && !DENO) bunLibc().fcntl(descriptor, F_FULLFSYNC);
}
