import type { Options } from "./options.ts";
import type { Terminal } from "./terminal.ts";

/** Runs a command whose operands have been counted, and gives its exit code if that is not 0. */
export type Run = (operands: string[], options: Options, terminal: Terminal) => Promise<number | void>;
