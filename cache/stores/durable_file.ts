/** Reading a file whole, and replacing it so that a crash leaves the old content or the new. */

import { Buffer } from "node:buffer";
import * as fs from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import process from "node:process";
import { promisify } from "node:util";
import { sleep } from "../../internal/timers.ts";

const WINDOWS = process.platform === "win32";
const RENAME_TRIES = 25;
const RENAME_RETRY_MS = 20;
/** Deno reads and writes on the main thread, so the event loop gets a turn after this much. */
const MAX_CALL_BYTES = 4 << 20;
const TEMPORARY_SUFFIX = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\.tmp$/;
const UNLESS_MISSING = { throwIfNoEntry: false } as const;

// Plain descriptors are used, since a `FileHandle` that a program never closed would throw when it was collected.
const [read, write, sync] = [promisify(fs.read), promisify(fs.write), promisify(fs.fsync)];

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

async function writeAll(descriptor: number, bytes: Uint8Array): Promise<void> {
  for (let at = 0; at < bytes.length;) {
    at += (await write(descriptor, bytes, at, Math.min(bytes.length - at, MAX_CALL_BYTES))).bytesWritten;
  }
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

/** The path to replace, so that a link stays a link. Missing folders on the way are made, durably. */
export async function prepareTarget(path: string): Promise<string> {
  if (fs.existsSync(path)) return fs.realpathSync(path);
  const missing: string[] = [];
  for (let folder = dirname(path); !fs.statSync(folder, UNLESS_MISSING); folder = dirname(folder)) missing.push(folder);
  await mkdir(dirname(path), { recursive: true });
  for (const folder of missing) await syncFolderOf(folder);
  return path;
}

/** Puts synced bytes in a file's place, keeping its permissions. If this fails, the file is as it was. */
export async function replaceFile(path: string, pieces: Iterable<Uint8Array>): Promise<FileMark> {
  const old = fs.statSync(path, UNLESS_MISSING);
  // A rename would go ahead over a file that its owner has made read-only. Deno's `access` needs --allow-sys.
  if (old) fs.closeSync(fs.openSync(path, "r+"));
  const temporary = join(dirname(path), `.${basename(path)}.${crypto.randomUUID()}.tmp`);
  const descriptor = fs.openSync(temporary, "wx", old && 0o600);
  try {
    for (const piece of pieces) await writeAll(descriptor, piece);
    if (old) fs.fchmodSync(descriptor, old.mode & 0o777);
    await sync(descriptor);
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
      const isHeld = WINDOWS && ["EPERM", "EACCES", "EBUSY"].includes((error as { code: string }).code);
      if (!isHeld || tries === RENAME_TRIES) throw error;
      await sleep(RENAME_RETRY_MS);
    }
  }
}

/** Makes a new name in a folder survive a power cut. Windows has no such call. */
export async function syncFolderOf(path: string): Promise<void> {
  if (WINDOWS) return;
  const folder = fs.openSync(dirname(path), "r");
  await sync(folder).finally(() => fs.closeSync(folder));
}
