/**
 * The `cultwire` command, for stores, servers and captured bytes. Run this module, or call {@linkcode main}.
 *
 * @module
 */

import process from "node:process";
import { parseCommandLine } from "./command_line.ts";
import { reportFailure } from "./failure.ts";
import { exit, Terminal } from "./terminal.ts";

/**
 * Runs one command line on the process's own streams, and gives its exit code.
 *
 * @example
 * ```ts
 * import { main } from "@cultwire/core/cli";
 *
 * console.log(await main(["verify", "missing.cc"])); // 3
 * ```
 */
export async function main(args: readonly string[]): Promise<number> {
  using terminal = new Terminal();
  try {
    return await parseCommandLine(args)(terminal) ?? 0;
  } catch (error) {
    return reportFailure(terminal, error, args.includes("--json"));
  }
}

if (import.meta.main) await exit(await main(process.argv.slice(2)));
