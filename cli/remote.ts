/** A server's records, as the commands that have no codec reach them. */

import { quoted } from "../cache/printable.ts";
import type { RawDocumentRecord } from "../contracts/documents.ts";
import type { Client } from "../mesh/client.ts";
import type { DialOptions } from "../mesh/client_options.ts";
import { dial } from "../mesh/dial.ts";
import { Failure } from "./failure.ts";
import { dialOptions } from "./link_options.ts";
import type { Options } from "./options.ts";

/** Connects as the options say. */
export async function dialServer(url: string, options: Options, overrides?: DialOptions): Promise<Client> {
  return await dial(url, { ...await dialOptions(options), ...overrides });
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
  throw new Failure("not_found", `The server has no ${quoted(type)} under ${quoted(key)}`);
}
