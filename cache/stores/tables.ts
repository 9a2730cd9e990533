/**
 * What the stores in databases share. Each has four tables: `store` names the layout and the format, `catalog` and
 * `records` hold the present state, and `log` holds the latest commits, from which other sessions catch up.
 */

import { quoted } from "../../internal/printable.ts";
import { catalogOf, decodeCatalogEntry } from "../catalog.ts";
import { CacheError } from "../error.ts";
import type { StoredRecord } from "../stored_record.ts";
import { decodePiece, encodeCommit, type Piece, type Schemas } from "./change_log.ts";
import { V1, V3 } from "./formats.ts";
import type { StoreChange, StoreFormat, StoreNews } from "./port.ts";
import type { Steps } from "../../internal/slices.ts";

/** The version of the tables. A build that older ones cannot work beside raises it, and they then refuse to go on. */
export const LAYOUT = 1;
/** How many rows of records are read at a time. */
export const ROWS_PER_FETCH = 2000;
/** A condition that holds while this build may use the tables. `store` is the name of that table. */
export const isUsable = (store: string): string =>
  `exists (select 1 from ${store} where layout = ${LAYOUT} and format in ('${V1}', '${V3}'))`;

/** What a row of the log is counted as beyond its changes, which also gives an empty commit a position of its own. */
const LOG_ROW_BYTES = 64;
/** The log is trimmed each time it has grown by this share of its limit. */
const TRIM_SHARE = 1 / 64;
/** PostgreSQL sends a record as hex in one string, and V8's strings end at 512 MiB. */
const MAX_RECORD_BYTES = 128 * 1024 * 1024;

/** How far a session has read. */
export interface Head {
  /** How many bytes had ever been logged by the end of the last commit. */
  readonly position: number;
  /** That commit's random id, which tells apart the histories before and after a backup was restored. */
  readonly commit: string;
  readonly schemas: Schemas;
}

/** News, and where it leaves the session. */
export interface Progress {
  readonly head: Head;
  readonly news: StoreNews;
}

/** A row of the log. */
export interface LogRow {
  readonly position: number | string;
  readonly commit: string;
  readonly changes: Uint8Array;
}

/** Refuses a record that is too large for a row. */
export function checkSize(path: string, { key, record }: StoreChange): void {
  const size = record ? record.end - record.start : 0;
  if (size <= MAX_RECORD_BYTES) return;
  const reason = `the record ${quoted(key)} has ${size} bytes, and the limit is ${MAX_RECORD_BYTES}`;
  throw new CacheError("io", `Cannot write ${path}: ${reason}`, { path, key });
}

/** The format in the row of the table `store`, if this build can use the tables. */
export function checkFormat(store: { layout: number; format: string } | undefined): StoreFormat {
  if (!store) throw new CacheError("damaged", "its table named store is empty");
  const { layout, format } = store;
  if (layout !== LAYOUT) {
    throw new CacheError("unsupported_format", `its tables have layout ${layout}, and this build knows only ${LAYOUT}`);
  }
  if (format === V1 || format === V3) return format;
  throw new CacheError("unsupported_format", `its format is ${quoted(format)}, not ${V1} or ${V3}`);
}

/** The head that the log's last row and the catalog's rows come to. */
export function headOf(
  last: Omit<LogRow, "changes"> | undefined,
  catalog: readonly { schema_id: Uint8Array; entry: Uint8Array }[],
): Head {
  if (!last) throw new CacheError("damaged", "its table named log is empty");
  const schemas: Schemas = new Map();
  for (const row of catalog) {
    const schemaId = new TextDecoder("utf-8", { ignoreBOM: true }).decode(row.schema_id);
    schemas.set(schemaId, { schemaId, entry: decodeCatalogEntry(row.entry) });
  }
  return { position: Number(last.position), commit: last.commit, schemas };
}

/** The progress of a session that has read every record. */
export function loaded(head: Head, format: StoreFormat, records: StoredRecord[]): Progress {
  return { head, news: { contents: { format, catalog: catalogOf(records), records }, commits: [] } };
}

/** Reads the rows of the log from `head`'s own on. Undefined if they do not follow it, so that all must be loaded. */
export function* replay(head: Head, [anchor, ...rows]: readonly LogRow[]): Steps<Progress | undefined> {
  let { position, commit } = head;
  if (Number(anchor?.position) !== position || anchor.commit !== commit) return undefined;
  const schemas = rows.length > 0 ? new Map(head.schemas) : head.schemas;
  const commits: StoreChange[][] = [];
  for (const row of rows) {
    position += LOG_ROW_BYTES + row.changes.length;
    if (Number(row.position) !== position) return undefined;
    if (row.commit !== commit) commits.push([]);
    commit = row.commit;
    yield decodePiece(row.changes, schemas, commits.at(-1)!);
  }
  return { head: { position, commit, schemas }, news: { commits } };
}

/** One piece of a commit, as a database is to store it. */
export interface StagedPiece extends Piece {
  /** Its row in the log. After the last piece, it is the session's head. */
  readonly head: Head;
  /** If set, the rows of the log before this position are to go. */
  readonly trimBefore: number | undefined;
}

/** Cuts a commit into pieces, and gives each its place in the log. */
export function* stage(head: Head, changes: readonly StoreChange[], maxLogBytes: number): Generator<StagedPiece> {
  const commit = crypto.randomUUID();
  const schemas = new Map(head.schemas);
  const stepOf = (position: number): number => Math.floor(position / (maxLogBytes * TRIM_SHARE));
  for (const piece of encodeCommit(changes, schemas)) {
    const position = head.position + LOG_ROW_BYTES + piece.bytes.length;
    const trimBefore = stepOf(position) > stepOf(head.position) ? position - maxLogBytes : undefined;
    yield { ...piece, head: head = { position, commit, schemas }, trimBefore };
  }
}
