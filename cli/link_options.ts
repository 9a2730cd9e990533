/** The options that say how to reach a server, or how to be one. */

import process from "node:process";
import type { DialOptions } from "../mesh/client/options.ts";
import { Failure } from "./failure.ts";
import { operandText, readText } from "./input.ts";
import { milliseconds, type Options, wholeNumber } from "./options.ts";

const KEY_VARIABLE = "CULTWIRE_KEY";
const DEFAULT_TIMEOUT_MS = 10_000;

async function connectionKeyOf({ "key-file": file }: Options): Promise<string | undefined> {
  if (file !== undefined) return (await readText(file)).replace(/\r?\n$/, "");
  // Deno would stop to ask everyone for a variable that few have set.
  const mayRead = !("Deno" in globalThis) ||
    Deno.permissions.querySync({ name: "env", variable: KEY_VARIABLE }).state === "granted";
  return mayRead ? process.env[KEY_VARIABLE] : undefined;
}

/** What both ends of a RUDP connection must agree on. */
export async function rudpOptions(options: Options): Promise<Pick<DialOptions, "connectionKey" | "connectionId">> {
  return { connectionKey: await connectionKeyOf(options), connectionId: wholeNumber(options, "connection-id") };
}

async function headersOf({ header = [] }: Options): Promise<Record<string, string>> {
  const headers = new Headers();
  for (const text of await Promise.all(header.map(operandText))) {
    for (const line of text.split(/\r?\n/).filter((line) => line.trim())) {
      const [, name = "", value] = /^(.*?):(.*)$/.exec(line) ?? [];
      try {
        headers.append(name, value);
      } catch {
        // The runtime's message would repeat the value, which is often a secret.
        throw new Failure("usage", "Cannot use a --header: it must look like 'Name: value'");
      }
    }
  }
  return Object.fromEntries(headers);
}

/** The options of `dial`, for one command's worth of work. */
export async function dialOptions(options: Options): Promise<DialOptions & { timeoutMs: number }> {
  const timeoutMs = milliseconds(options, "timeout") ?? DEFAULT_TIMEOUT_MS;
  return {
    ...await rudpOptions(options),
    token: options["token-file"] === undefined ? undefined : (await readText(options["token-file"])).trim(),
    headers: options.header && await headersOf(options),
    trustedCerts: options.ca === undefined ? undefined : [await readText(options.ca)],
    timeoutMs,
    connectTimeoutMs: timeoutMs,
    closeTimeoutMs: 500,
    reconnect: false,
  };
}
