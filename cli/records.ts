/** The records that `get`, `put` and `delete` work on, which are a server's or a store's. */

import type { DocumentType, RawRecord } from "../cache/document.ts";
import { quoted } from "../internal/printable.ts";
import type { Codecs } from "./codecs.ts";
import { Failure } from "./failure.ts";
import type { Options } from "./options.ts";
import { isUrl } from "./stores.ts";
import type { Terminal } from "./terminal.ts";

/** A record, with its schema's name if that is known. */
export interface Found extends RawRecord {
  readonly schemaName?: string | undefined;
}

/** A new payload for a key. */
export interface Replacement {
  readonly payload: Uint8Array;
  /** What `find` gave. */
  readonly stored: Found | undefined;
  /** The user's document that encoded it, if one did. */
  readonly document: DocumentType<unknown> | undefined;
}

/** A type is a schema's name or id. */
export interface Records extends AsyncDisposable {
  /** The records of a type, or of every type, in batches. */
  list(type: string | undefined): AsyncIterable<Iterable<Found>> | Iterable<Found>[];
  /** The records of a type under a key. There are several only if several schemas have that name. */
  find(type: string, key: string): Promise<Found[]>;
  /** Says why there is no such record. */
  explainAbsence(type: string, key: string): Promise<string>;
  put(type: string, key: string, replacement: Replacement): Promise<Pick<RawRecord, "schemaId" | "storedAt">>;
  delete(stored: Found): Promise<void>;
}

/** What opening them needs. */
export interface Access {
  readonly options: Options;
  readonly terminal: Terminal;
  readonly codecs: Codecs;
  /** The type that a put is about to write, which a store may lack so far. */
  readonly adding?: string;
}

/** Dials a server's URL, or opens a store. */
export async function openRecords(operand: string, access: Access): Promise<Records> {
  const isServer = isUrl(operand) && !/^postgres(ql)?:/i.test(operand);
  return isServer
    ? await (await import("./remote.ts")).serverRecords(operand, access)
    : await (await import("./local.ts")).storeRecords(operand, access);
}

/** The record of a type under a key, if there is one. */
export async function findRecord(records: Records, type: string, key: string): Promise<Found | undefined> {
  const found = await records.find(type, key);
  if (found.length <= 1) return found[0];
  const ids = found.map(({ schemaId }) => quoted(schemaId)).join(" and ");
  throw new Failure("usage", `Cannot tell which record is meant: ${quoted(key)} is stored under ${ids}; give one id`);
}

/** The same, but it must be there. */
export async function requireRecord(records: Records, type: string, key: string): Promise<Found> {
  const record = await findRecord(records, type, key);
  if (record) return record;
  throw new Failure("not_found", await records.explainAbsence(type, key));
}
