/** Reading a file whole, and replacing it so that a crash leaves the old content or the new. */

import { lstat, mkdir, open, readFile, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import process from "node:process";

const WINDOWS = process.platform === "win32";
const RENAME_TRIES = 25;
const RENAME_RETRY_MS = 20;

function codeOf(error: unknown): string | undefined {
  return (error as { code?: string }).code;
}

async function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** The file's bytes, or undefined if there is no such file. A link to nothing is an error. */
export async function readIfPresent(path: string): Promise<Uint8Array | undefined> {
  if (!await unlessMissing(lstat(path))) return undefined;
  const bytes = await readFile(path);
  return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** The path to replace, so that a link stays a link. Missing folders on the way are made, durably. */
export async function prepareTarget(path: string): Promise<string> {
  const existing = await unlessMissing(realpath(path));
  if (existing) return existing;
  const missing: string[] = [];
  for (let folder = dirname(path); !await unlessMissing(stat(folder)); folder = dirname(folder)) missing.push(folder);
  await mkdir(dirname(path), { recursive: true });
  for (const folder of missing) await syncFolderOf(folder);
  return path;
}

/** Puts synced bytes in a file's place, keeping its permissions. If this fails, the file is as it was. */
export async function replaceFile(path: string, pieces: Iterable<Uint8Array>): Promise<void> {
  const old = await unlessMissing(stat(path));
  // A rename would go ahead over a file that its owner has made read-only. Deno's `access` needs --allow-sys.
  if (old) await (await open(path, "r+")).close();
  const temporary = join(dirname(path), `.${basename(path)}.${crypto.randomUUID()}.tmp`);
  try {
    const file = await open(temporary, "wx", old && 0o600);
    try {
      for (const piece of pieces) await file.writeFile(piece);
      if (old) await file.chmod(old.mode & 0o777);
      await file.sync();
    } finally {
      await file.close();
    }
    await renamePatiently(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
}

/** On Windows a virus scanner may hold the target for a moment. */
async function renamePatiently(from: string, to: string): Promise<void> {
  for (let tries = 1;; tries++) {
    try {
      return await rename(from, to);
    } catch (error) {
      if (!WINDOWS || tries === RENAME_TRIES || !["EPERM", "EACCES", "EBUSY"].includes(codeOf(error)!)) throw error;
      await new Promise((resolve) => setTimeout(resolve, RENAME_RETRY_MS));
    }
  }
}

/** Makes a new name in a folder survive a power cut. Windows has no such call. */
export async function syncFolderOf(path: string): Promise<void> {
  if (WINDOWS) return;
  const folder = await open(dirname(path), "r");
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}
