/** How `dialVerse` and `dialAuthorised` choose among the places that an authority may be. */

import { DirectoryError } from "../../error/directory.ts";
import { OptionError } from "../../internal/options.ts";
import { printable } from "../../internal/printable.ts";
import { isFinal } from "../client/link_keeper.ts";

/** Each dead endpoint can cost a whole `connectTimeoutMs`, and it is others who list them. */
export const MAX_ENDPOINTS = 8;

/** Gives the first attempt that succeeds, or rejects with `no_usable_peer` and every failure as the cause. */
export async function firstUsable<T>(
  wanted: string,
  attempts: Iterable<() => Promise<T>>,
  signal: AbortSignal | undefined,
): Promise<T> {
  const failures: unknown[] = [];
  for (const attempt of attempts) {
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof OptionError || isFinal(error)) throw error;
      const isNested = error instanceof DirectoryError && error.cause instanceof AggregateError;
      failures.push(...isNested ? (error.cause as AggregateError).errors : [error]);
    }
  }
  const last = printable((failures.at(-1) as Error | undefined)?.message ?? "it has no endpoint");
  throw new DirectoryError("no_usable_peer", `Cannot dial ${wanted}: ${last}`, { cause: new AggregateError(failures) });
}
