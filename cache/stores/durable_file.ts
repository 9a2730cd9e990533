/** Reading a file whole, and replacing it so that a crash leaves the old content or the new. */

import { Buffer } from "node:buffer";
import * as fs from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { sleep } from "../../internal/timers.ts";
import { systemCode } from "./failures.ts";
import { append, syncToDisk, tryLockFile, WINDOWS } from "./system_calls.ts";

const RENAME_TRIES = 25;
const RENAME_RETRY_MS = 20;
/** Deno copies what it reads or writes on the main thread, so the event loop gets a turn after this much. */
const MAX_CALL_BYTES = 4 << 20;
const TEMPORARY_SUFFIX = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\.tmp$/;
/** How a file system says that it has no way to sync a folder, or that we may only pass through this one. */
const CANNOT_SYNC = ["EINVAL", "ENOTSUP", "EOPNOTSUPP", "ENOSYS", "EBADF", "EACCES"];
const UNLESS_MISSING = { throwIfNoEntry: false } as const;

// Plain descriptors are used, since a `FileHandle` that a program never closed would throw when it was collected.
const read = promisify(fs.read);

function identify({ dev, ino, size, mtimeMs, ctimeMs }: fs.Stats): string {
  return [dev, ino, size, mtimeMs, ctimeMs].join();
}

/**
 * Tells whether a path still names the file that was read or written, without reading it again. Clocks are too coarse
 * for that, and a freed inode's number is soon given to another file, so the file is kept open. Windows reuses no file
 * id, and would let nobody replace an open file.
 */
export class FileMark {
  #descriptor: number | undefined;
  readonly #identity: string;

  constructor(descriptor: number, stats: fs.Stats) {
    this.#identity = identify(stats);
    if (WINDOWS) fs.closeSync(descriptor);
    else this.#descriptor = descriptor;
  }

  /** Whether the file is at `path`, unchanged. */
  isAt(path: string): boolean {
    const stats = fs.statSync(path, UNLESS_MISSING);
    return stats !== undefined && identify(stats) === this.#identity;
  }

  /** Lets go of the file. */
  release(): void {
    if (this.#descriptor !== undefined) fs.closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

async function readAll(descriptor: number, size: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(Buffer.allocUnsafeSlow(size).buffer, 0, size);
  for (let at = 0; at < size;) {
    const { bytesRead } = await read(descriptor, bytes, at, Math.min(size - at, MAX_CALL_BYTES), at);
    if (bytesRead === 0) return bytes.subarray(0, at);
    at += bytesRead;
  }
  return bytes;
}

/**
 * Gives a new file the owner and the permissions of a store, as far as this user may. Otherwise one command that root
 * ran would shut out the store's owner.
 */
function takeAfter(descriptor: number, { uid, gid, mode }: fs.Stats): void {
  const own = fs.fstatSync(descriptor);
  for (const [user, group] of [[own.uid, gid], [uid, gid]]) {
    try {
      if (user !== own.uid || group !== own.gid) fs.fchownSync(descriptor, user, group);
    } catch { /* Only root may give a file away, and only a member may give it to a group. */ }
  }
  // Whoever may read a folder must be able to enter it.
  fs.fchmodSync(descriptor, own.isDirectory() ? mode & 0o666 | (mode & 0o444) >> 2 | 0o700 : mode & 0o777);
}

function withDescriptor(descriptor: number, work: (descriptor: number) => void): void {
  try {
    work(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Takes the lock on a store's lock file, unless another has it. A missing one is made, like the store. */
export function lockFile(path: string, store: string): Disposable | undefined {
  if (!fs.existsSync(path)) {
    const model = fs.statSync(store, UNLESS_MISSING);
    try {
      withDescriptor(fs.openSync(path, "wx"), (descriptor) => model && takeAfter(descriptor, model));
    } catch (error) {
      if (systemCode(error) !== "EEXIST") throw error;
    }
  }
  return tryLockFile(path);
}

/** The file's bytes, or undefined if there is no such file. A link to nothing is an error. */
export async function readIfPresent(path: string): Promise<{ bytes: Uint8Array; mark: FileMark } | undefined> {
  if (!fs.lstatSync(path, UNLESS_MISSING)) return undefined;
  if (!fs.statSync(path).isFile()) throw new Error("it is not a file");
  const descriptor = fs.openSync(path, "r");
  try {
    const stats = fs.fstatSync(descriptor);
    return { bytes: await readAll(descriptor, stats.size), mark: new FileMark(descriptor, stats) };
  } catch (error) {
    fs.closeSync(descriptor);
    throw error;
  }
}

/** The path to replace, so that a link stays a link. Missing folders on the way are made durably, and like `store`. */
export async function prepareTarget(path: string, store = path): Promise<string> {
  if (fs.existsSync(path)) return fs.realpathSync(path);
  const missing: string[] = [];
  for (let folder = dirname(path); !fs.statSync(folder, UNLESS_MISSING); folder = dirname(folder)) missing.push(folder);
  await mkdir(dirname(path), { recursive: true });
  const model = WINDOWS ? undefined : fs.statSync(store, UNLESS_MISSING);
  for (const folder of missing) {
    if (model) withDescriptor(fs.openSync(folder, "r"), (descriptor) => takeAfter(descriptor, model));
    await syncFolderOf(folder);
  }
  return path;
}

/** Puts synced bytes in a file's place, with the owner and permissions of `store`. If this fails, nothing has changed. */
export async function replaceFile(path: string, pieces: Iterable<Uint8Array>, store = path): Promise<FileMark> {
  const model = fs.statSync(store, UNLESS_MISSING);
  // A rename would go ahead over a file that its owner has made read-only. Deno's `access` needs --allow-sys.
  if (model) fs.closeSync(fs.openSync(store, "r+"));
  const temporary = join(dirname(path), `.${basename(path)}.${crypto.randomUUID()}.tmp`);
  const descriptor = fs.openSync(temporary, "ax", model && 0o600);
  try {
    for (const piece of pieces) {
      for (let at = 0; at < piece.length; at += MAX_CALL_BYTES) {
        await append(descriptor, temporary, piece.subarray(at, at + MAX_CALL_BYTES));
      }
    }
    if (model) takeAfter(descriptor, model);
    await syncToDisk(descriptor);
    await renamePatiently(temporary, path);
  } catch (error) {
    fs.closeSync(descriptor);
    await rm(temporary, { force: true });
    throw error;
  }
  return new FileMark(descriptor, fs.fstatSync(descriptor));
}

/** Removes the temporary files of writers that were killed. It needs the lock, which a live writer would hold. */
export async function removeLeftovers(path: string): Promise<void> {
  const prefix = `.${basename(path)}.`;
  const leftovers = (await readdir(dirname(path)))
    .filter((name) => name.startsWith(prefix) && TEMPORARY_SUFFIX.test(name.slice(prefix.length)));
  // One that belongs to another user is no reason to refuse the write.
  await Promise.allSettled(leftovers.map((name) => rm(join(dirname(path), name))));
}

/** On Windows a virus scanner may hold the target for a moment. */
async function renamePatiently(from: string, to: string): Promise<void> {
  for (let tries = 1;; tries++) {
    try {
      return await rename(from, to);
    } catch (error) {
      if (!WINDOWS && systemCode(error) === "EBUSY") {
        throw new Error("it is mounted on its own, so it cannot be replaced (EBUSY); mount its folder instead");
      }
      const isHeld = WINDOWS && ["EPERM", "EACCES", "EBUSY"].includes(systemCode(error));
      if (!isHeld || tries === RENAME_TRIES) throw error;
      await sleep(RENAME_RETRY_MS);
    }
  }
}

/** Makes a new name in a folder survive a power cut, where the system has a way to. */
export async function syncFolderOf(path: string): Promise<void> {
  if (WINDOWS) return;
  try {
    const folder = fs.openSync(dirname(path), "r");
    await syncToDisk(folder).finally(() => fs.closeSync(folder));
  } catch (error) {
    if (!CANNOT_SYNC.includes(systemCode(error))) throw error;
  }
}
