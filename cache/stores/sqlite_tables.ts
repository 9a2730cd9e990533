/** A store's tables in SQLite, and every statement that touches them. */

import { Buffer } from "node:buffer";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { CacheError } from "../error.ts";
import type { StoredRecord } from "../stored_record.ts";
import { decodeRecords } from "./change_log.ts";
import { V1 } from "./formats.ts";
import type { StoreFormat } from "./port.ts";
import {
  checkFormat,
  type Head,
  headOf,
  isUsable,
  LAYOUT,
  loaded,
  type LogRow,
  type Progress,
  replay,
  ROWS_PER_FETCH,
  type StagedPiece,
} from "./tables.ts";
import type { Steps } from "../../internal/slices.ts";

/** What marks a database as a store: "Cult" in ASCII. */
const APPLICATION_ID = 0x43756c74;
/** After a large commit, the write-ahead log is cut back to this. */
const MAX_IDLE_WAL_BYTES = 16 << 20;

/** One connection to a store's file. A call throws "database is locked" instead of waiting. */
export class SqliteTables {
  readonly #database: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();
  #isConfigured = false;

  constructor(path: string) {
    this.#database = new DatabaseSync(path);
  }

  /** A number that changes when another connection commits. */
  get version(): number {
    return this.#rows<{ data_version: number }>("pragma data_version")[0].data_version;
  }

  /** Whether they have been created. A database that holds anything else is refused. */
  exist(): boolean {
    const [{ id, tables }] = this.#rows<{ id: number; tables: number }>(
      "select application_id as id, (select count(*) from sqlite_schema) as tables from pragma_application_id",
    );
    if (id === APPLICATION_ID || id === 0 && tables === 0) return id !== 0;
    throw new CacheError("unsupported_format", "it is an SQLite database of another program");
  }

  /** Begins a transaction that sees one state of the store, and excludes nobody. It says whether the tables exist. */
  beginReading(): boolean {
    this.#run("begin");
    return this.exist();
  }

  /** Begins a transaction that excludes other writers but no reader. */
  beginWriting(): void {
    if (!this.#isConfigured) {
      this.exist();
      // Only with `fullfsync` does a commit get past the drive's cache on macOS.
      this.#database.exec(`pragma journal_mode = wal; pragma synchronous = full; pragma fullfsync = on;
        pragma journal_size_limit = ${MAX_IDLE_WAL_BYTES}`);
      this.#isConfigured = true;
    }
    this.#run("begin immediate");
  }

  /** Makes the transaction durable. */
  commit(): void {
    this.#run("commit");
  }

  /** Ends the transaction, if there is one, and undoes it. */
  rollBack(): void {
    if (this.#database.isTransaction) this.#run("rollback");
  }

  /** Creates them. */
  create(): void {
    this.#database.exec(`
      pragma application_id = ${APPLICATION_ID};
      create table store (layout integer primary key, format text not null) strict;
      create table catalog (schema_id blob primary key, entry blob not null) strict;
      create table records (id blob primary key, record blob not null) strict;
      create table log (position integer primary key, "commit" text not null, changes blob not null) strict;
      insert into store values (${LAYOUT}, '${V1}');
      insert into log values (0, '${crypto.randomUUID()}', x'')`);
  }

  /** Reads the commits after `head`, or else everything. */
  *catchUp(head: Head | undefined): Steps<Progress> {
    const log = `select position, "commit", iif(position > ?1, changes, null) as changes from log
      where position >= ?1 and ${isUsable("store")} order by position`;
    return head && (yield* replay(head, this.#rows<LogRow>(log, head.position))) || (yield* this.#load());
  }

  /** Stores one piece of a commit. */
  store({ bytes, changes, schemas, head, trimBefore }: StagedPiece): void {
    for (const { schemaId, entry } of schemas) {
      this.#run("replace into catalog values (?, ?)", Buffer.from(schemaId), entry.encoded);
    }
    const upsert = this.#prepared(
      "insert into records values (?, ?) on conflict do update set record = excluded.record",
    );
    for (const { id, record } of changes) {
      if (record) upsert.run(id, record);
      else this.#run("delete from records where id = ?", id);
    }
    // An empty array may be bound as null.
    this.#run("insert into log values (?, ?, coalesce(?, x''))", head.position, head.commit, bytes);
    if (trimBefore !== undefined) this.#run("delete from log where position < ?", trimBefore);
  }

  /** Sets the format. */
  setFormat(format: StoreFormat): void {
    this.#run("update store set format = ?", format);
  }

  /** Closes the connection. */
  close(): void {
    this.#database.close();
  }

  *#load(): Steps<Progress> {
    const format = checkFormat(this.#rows<{ layout: number; format: string }>("select layout, format from store")[0]);
    const [last] = this.#rows<LogRow>(`select position, "commit" from log order by position desc limit 1`);
    const head = headOf(last, this.#rows("select schema_id, entry from catalog"));
    const records: StoredRecord[] = [];
    const page = `select rowid as at, record from records where rowid > ? order by rowid limit ${ROWS_PER_FETCH}`;
    for (let after: number | undefined = 0; after !== undefined;) {
      const rows: { at: number; record: Uint8Array }[] = this.#rows(page, after);
      yield decodeRecords(rows.map((row) => row.record), head.schemas, records);
      after = rows.at(-1)?.at;
    }
    return loaded(head, format, records);
  }

  #prepared(text: string): StatementSync {
    return this.#statements.getOrInsertComputed(text, () => this.#database.prepare(text));
  }

  #run(text: string, ...values: SQLInputValue[]): void {
    this.#prepared(text).run(...values);
  }

  #rows<Row>(text: string, ...values: SQLInputValue[]): Row[] {
    return this.#prepared(text).all(...values) as Row[];
  }
}
