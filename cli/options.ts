/** Every option of every command, as `parseArgs` and the help need it. */

import { parseArgs, type ParseArgsOptionsConfig } from "node:util";
import { quoted } from "../internal/printable.ts";
import { Failure } from "./failure.ts";

/** The options by name. `value` is what the help calls an option's argument. */
export const OPTIONS = {
  "json": { type: "boolean", help: "Print JSON, for programs" },
  "help": { type: "boolean", short: "h", help: "Print this help" },
  "limit": { type: "string", value: "N", help: "List at most N records (default: 50, or all with --json)" },
  "all": { type: "boolean", help: "List every record" },
  "stamps": { type: "boolean", help: "Count a record as changed if only its storedAt differs" },
  "codecs": { type: "string", value: "FILE", help: "Show and take values by name, through this module's exports" },
  "replace": { type: "boolean", help: "Replace all that the target holds" },
  "listen": { type: "string", multiple: true, value: "URL", help: "Serve here (default: rudp://127.0.0.1:0)" },
  "write": { type: "boolean", help: "Let peers put and delete" },
  "public": { type: "boolean", help: "Serve other machines without a connection key" },
  "type": { type: "string", multiple: true, value: "NAME", help: "Also serve a type that the store lacks so far" },
  "origin": { type: "string", multiple: true, value: "ORIGIN", help: "Let this site's pages open a WebSocket" },
  "tls-cert": { type: "string", value: "FILE", help: "The PEM certificate for wss:// and quic://" },
  "tls-key": { type: "string", value: "FILE", help: "Its PEM private key" },
  "shrink": { type: "boolean", help: "Allow an array or a map to lose items" },
  "force": { type: "boolean", help: "Store the value as written, whatever is stored now" },
  "out": { type: "string", short: "o", value: "FILE", help: "The file to write" },
  "config": { type: "string", value: "FILE", help: "JSON that says what the C# does not: resolvers, symbols, codecs" },
  "check": { type: "boolean", help: "Write nothing; fail if the file is stale, and list the unsafe changes" },
  "partial": { type: "boolean", help: "Leave out the types that cannot be resolved, and write the rest" },
  "count": { type: "string", short: "c", value: "N", help: "Stop after N" },
  "interval": { type: "string", value: "SECONDS", help: "The pause between requests (default: 0.2)" },
  "idempotency-key": { type: "string", value: "KEY", help: "Run a command once, however often it is sent" },
  "if-version": { type: "string", value: "VERSION", help: "Run a command only on this version" },
  "days": { type: "string", value: "N", help: "How long the certificate lasts (default: 90)" },
  "priority": { type: "string", value: "N", help: "Clients try the route with the lowest first (default: 0)" },
  "key-file": { type: "string", value: "FILE", help: "Read the RUDP connection key here (default: $CULTWIRE_KEY)" },
  "token-file": { type: "string", value: "FILE", help: "Log in with the token in this file" },
  "connection-id": { type: "string", value: "ID", help: "The service's RUDP id (default: 0x43554c54)" },
  "header": { type: "string", multiple: true, value: "LINE", help: "Send 'Name: value', or each line of @FILE" },
  "ca": { type: "string", value: "FILE", help: "Trust this PEM certificate for wss:// and quic://" },
  "timeout": { type: "string", value: "SECONDS", help: "How long to wait for a connection or an answer (default: 10)" },
} as const;

/** The name of an option. */
export type OptionName = keyof typeof OPTIONS;

/** The options that were given. */
export type Options = {
  readonly [Name in OptionName]?: typeof OPTIONS[Name] extends { multiple: true } ? string[]
    : typeof OPTIONS[Name] extends { type: "string" } ? string
    : boolean;
};

/** Takes a command's arguments apart. */
export function parseArguments(command: string, args: string[], options: ParseArgsOptionsConfig) {
  try {
    return parseArgs({ args, options, allowPositionals: true });
  } catch (error) {
    throw new Failure("usage", `${(error as Error).message.split(/\.\s/)[0]}; see cultwire ${command} --help`);
  }
}

const MAX_SECONDS = 2_000_000;

function badOption(name: OptionName, text: string, expected: string): Failure {
  return new Failure("usage", `Cannot use --${name} ${quoted(text)}: it must be ${expected}`);
}

/** An option's whole number, in decimal or with `0x`. */
export function wholeNumber(
  options: Options,
  name: "limit" | "count" | "connection-id" | "days" | "priority",
  min = 0,
): number | undefined {
  const text = options[name];
  if (text === undefined) return undefined;
  if (/^(\d+|0x[\da-f]+)$/i.test(text) && Number(text) >= min) return Number(text);
  throw badOption(name, text, `a whole number, ${min} or more`);
}

/** An option's seconds, as whole milliseconds. */
export function milliseconds(options: Options, name: "timeout" | "interval"): number | undefined {
  const text = options[name];
  if (text === undefined) return undefined;
  if (Number(text) > 0 && Number(text) <= MAX_SECONDS) return Math.ceil(Number(text) * 1000);
  throw badOption(name, text, `a number of seconds above 0, up to ${MAX_SECONDS}`);
}
