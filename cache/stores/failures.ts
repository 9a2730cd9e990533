import { printable } from "../../internal/printable.ts";
import { CodecError } from "../codec/error.ts";
import { CacheError, type CacheErrorCode } from "../error.ts";

/** The error for a store whose bytes cannot be used. */
export function cannotOpen(code: CacheErrorCode, path: string, reason: string, cause?: unknown): CacheError {
  return new CacheError(code, `Cannot open ${path}: ${reason}`, { path, cause });
}

/** The error for a store that has gone. Starting again from nothing would drop every record, and report success. */
export function removed(path: string): CacheError {
  const message = `Cannot use ${path}: it has been removed since it was read; open it again to start anew`;
  return new CacheError("io", message, { path });
}

/** Whatever was thrown, as an error that names the store. One that names it already stays as it is. */
export function failure(action: string, path: string, cause: unknown, code?: CacheErrorCode): CacheError {
  if (cause instanceof CacheError && cause.path !== undefined) return cause;
  code ??= cause instanceof CacheError ? cause.code : cause instanceof CodecError ? "damaged" : "io";
  // A host name with several addresses fails with an AggregateError, which has a code and no message.
  const reason = (cause as Error).message || String(systemCode(cause));
  return new CacheError(code, `Cannot ${action} ${path}: ${printable(reason)}`, { path, cause });
}

/** Runs `work`, and turns what it throws into a {@linkcode failure}. */
export async function attempt<T>(
  action: string,
  path: string,
  work: () => T | Promise<T>,
  code?: CacheErrorCode,
): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw failure(action, path, cause, code);
  }
}

/** The code of a system's error, such as `ENOENT`. */
export function systemCode(error: unknown): string {
  return (error as { code?: string }).code ?? "";
}
