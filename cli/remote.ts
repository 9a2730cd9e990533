/** A server's records, as the commands that have no codec reach them. */

import { quoted } from "../internal/printable.ts";
import type { RawDocumentRecord } from "../contracts/messages/documents.ts";
import type { Client } from "../mesh/client/api.ts";
import type { DialOptions } from "../mesh/client/options.ts";
import { dial } from "../mesh/client/dial.ts";
import { Failure } from "./failure.ts";
import { dialOptions } from "./link_options.ts";
import type { Options } from "./options.ts";
import type { Terminal } from "./terminal.ts";
import { shortened } from "./text.ts";

/** Connects as the options say. */
export async function dialServer(url: string, options: Options, overrides?: DialOptions): Promise<Client> {
  return await dial(url, { ...await dialOptions(options), ...overrides });
}

/**
 * Explains an empty answer, since a server gives one for a mistyped name too. It is no proof, because hello lists names
 * and not ids. A server that sends hello has sent it before that answer.
 */
async function unlistedType(client: Client, type: string): Promise<string | undefined> {
  const listed = (await client.hello({ timeoutMs: 1 }).catch(() => undefined))?.supportedDocumentTypes;
  if (!listed?.length || listed.includes(type)) return undefined;
  return `Found nothing under ${quoted(type)}; the server's types are ${shortened(listed.join(", "), 300)}`;
}

/** Says so on standard error, if there is such an explanation. */
export async function warnIfUnlisted(client: Client, type: string, terminal: Terminal): Promise<void> {
  const explanation = await unlistedType(client, type);
  if (explanation) terminal.warn(`cultwire: ${explanation}`);
}

/** The record of a type under a key, if there is one. */
export async function findRecord(client: Client, type: string, key: string): Promise<RawDocumentRecord | undefined> {
  const records = (await client.rawSnapshot({ schemaIds: [type], keys: [key] }))
    .filter(({ recordKey }) => recordKey === key);
  if (records.length <= 1) return records[0];
  const ids = records.map(({ schemaId }) => quoted(schemaId)).join(" and ");
  throw new Failure("usage", `Cannot tell which record is meant: ${quoted(key)} is stored under ${ids}; give one id`);
}

/** The same, but it must be there. */
export async function requireRecord(client: Client, type: string, key: string): Promise<RawDocumentRecord> {
  const record = await findRecord(client, type, key);
  if (record) return record;
  const missing = `The server has no ${quoted(type)} under ${quoted(key)}`;
  throw new Failure("not_found", await unlistedType(client, type) ?? missing);
}
