/** A server's records. */

import { nextStamp } from "../cache/stamp.ts";
import type { RawDocumentRecord } from "../contracts/messages/documents.ts";
import { MAX_PAGE } from "../contracts/messages/selection.ts";
import { quoted } from "../internal/printable.ts";
import type { Client } from "../mesh/client/api.ts";
import { dial } from "../mesh/dial.ts";
import type { DialOptions } from "../mesh/client/options.ts";
import { eachPage, EVERYTHING, isTooLarge, selectionRequest } from "../mesh/client/reads.ts";
import { fromWire } from "../mesh/wire_documents.ts";
import { dialOptions } from "./link_options.ts";
import type { Options } from "./options.ts";
import type { Access, Found, Records } from "./records.ts";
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

/** A record with all that the server said about it, which a put repeats. */
type Served = Found & { readonly wire: RawDocumentRecord };

function served(wire: RawDocumentRecord): Served {
  return { ...fromWire(wire), schemaName: wire.schemaName, wire };
}

/** Dials a server. */
export async function serverRecords(url: string, { options, terminal }: Access): Promise<Records> {
  const client = await dialServer(url, options);
  return {
    /** Only some servers give pages, so a snapshot is tried first. */
    async *list(type) {
      const schemaIds = type ? [type] : undefined;
      try {
        const records = await client.rawSnapshot({ schemaIds });
        if (type && records.length === 0) await warnIfUnlisted(client, type, terminal);
        yield records.values().map(served);
      } catch (error) {
        if (!isTooLarge(error)) throw error;
        const selection = { ...EVERYTHING, schemas: schemaIds ?? null, limit: MAX_PAGE };
        const pages = eachPage((cursor) => client.request(selectionRequest({ ...selection, cursor })));
        for await (const { documents } of pages) yield (documents ?? []).map(served);
      }
    },
    find: async (type, key) =>
      (await client.rawSnapshot({ schemaIds: [type], keys: [key] })).map(served).filter((record) => record.key === key),
    explainAbsence: async (type, key) =>
      await unlistedType(client, type) ?? `The server has no ${quoted(type)} under ${quoted(key)}`,
    async put(type, key, { payload, stored }) {
      const { schemaId = type, schemaName, schemaVersion, schemaContentHash, tags } = (stored as Served)?.wire ?? {};
      const storedAt = nextStamp(stored?.storedAt);
      const header = { schemaId, schemaName, schemaVersion, schemaContentHash, tags, recordKey: key, storedAt };
      await client.putRaw({ ...header, payloadEncoding: "messagepack", payload }, {
        signal: terminal.catchInterrupt(),
      });
      return { schemaId, storedAt };
    },
    async delete({ schemaId, key }) {
      await client.delete(schemaId, key, { signal: terminal.catchInterrupt() });
    },
    [Symbol.asyncDispose]: () => client.close(),
  };
}
