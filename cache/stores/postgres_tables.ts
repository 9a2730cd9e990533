/** A store's tables, and every statement that touches them. */

import { Buffer } from "node:buffer";
import type { PendingQuery, ReservedSql, Row } from "postgres";
import type { StoreChange, StoreContents, StoreFormat, StoreWrite } from "./port.ts";
import { CacheError } from "../error.ts";
import { catalogOf, decodeCatalogEntry } from "../catalog.ts";
import { decodePiece, decodeRecords, encodeCommit, type Piece, type Schemas } from "./postgres_log.ts";
import { quoted } from "../../internal/printable.ts";
import { V1, V3 } from "./file_format.ts";
import type { StoredRecord } from "../stored_record.ts";

/** A statement that is sent once it is awaited or put in a batch. */
export type Statement = PendingQuery<Row[]>;

/** How far a session has read. */
export interface Head {
  /** How many bytes had ever been logged by the end of the last commit. */
  readonly position: number;
  /** That commit's random id, which tells apart the histories before and after a backup was restored. */
  readonly commit: string;
  readonly schemas: Schemas;
}

/** The version of the tables. A build that changes them raises it, and older builds then refuse to go on. */
const LAYOUT = 1;
/** What a row of the log is counted as beyond its changes, which also gives an empty commit a position of its own. */
const LOG_ROW_BYTES = 64;
/** The log is trimmed each time it has grown by this share of its limit. */
const TRIM_SHARE = 1 / 64;
const ROWS_PER_FETCH = 2000;
/** The advisory lock under which tables are created: "cultwire" in ASCII. */
const CREATION_LOCK = "7166753629505417829";

/** An array as PostgreSQL reads it. The client would quote and escape each number. */
const listOf = (numbers: readonly number[]): string => `{${numbers.join()}}`;

function checkFormat([store]: readonly Row[]): StoreFormat {
  if (!store) throw new CacheError("damaged", "its table named store is empty");
  const { layout, format } = store;
  if (layout !== LAYOUT) {
    throw new CacheError("unsupported_format", `its tables have layout ${layout}, and this build knows only ${LAYOUT}`);
  }
  if (format === V1 || format === V3) return format;
  throw new CacheError("unsupported_format", `its format is ${quoted(format)}, not ${V1} or ${V3}`);
}

/** The tables in one schema, as one connection reaches them. */
export class Tables {
  readonly #in;

  constructor(readonly sql: ReservedSql, readonly schema: string) {
    this.#in = sql.identifier(schema);
  }

  /** Creates them, or else fails, unless they exist. What exists already needs no right to create. */
  async ensure(mayCreate: boolean): Promise<void> {
    const { sql, schema } = this;
    const [, , [{ has_schema, has_tables }]] = await sql.batch([
      sql`begin isolation level read committed`,
      sql`select pg_advisory_xact_lock(${CREATION_LOCK})`,
      sql`
        select exists (select from pg_namespace where nspname = ${schema}) as has_schema,
          exists (select from pg_tables where schemaname = ${schema} and tablename = 'store') as has_tables`,
    ]);
    if (!has_tables && !mayCreate) throw new CacheError("io", "there is no such store");
    if (!has_schema) await sql`create schema ${this.#in}`;
    if (!has_tables) {
      await sql`create table ${this.#in}.store (layout integer primary key, format text not null)`;
      await sql`
        create table ${this.#in}.catalog (
          id bytea primary key generated always as (sha256(schema_id)) stored,
          schema_id bytea not null,
          entry bytea not null
        )`;
      // The spare room lets a record be replaced within its page, without touching the index.
      await sql`create table ${this.#in}.records (id bytea primary key, record bytea not null) with (fillfactor = 85)`;
      await sql`create table ${this.#in}.log (position bigint primary key, commit uuid not null, changes bytea not null)`;
      // The log is short-lived, so compressing it would only hold the lock for longer.
      await sql`alter table ${this.#in}.log alter changes set storage external`;
      await sql`insert into ${this.#in}.store values (${LAYOUT}, ${V1})`;
      await sql`insert into ${this.#in}.log values (0, ${crypto.randomUUID()}, '')`;
    }
    await sql`commit`;
  }

  /** Begins a transaction that excludes other writers but no reader, and sees every commit from before it won. */
  lock(): Statement[] {
    const { sql } = this;
    return [sql`begin isolation level read committed`, sql`lock table ${this.#in}.store in exclusive mode`];
  }

  /** Runs `first`, and reads the commits after `head` in the same round trip. Undefined if only `load` can go on. */
  async follow(head: Head, first: Statement[]): Promise<{ head: Head; commits: StoreChange[][] } | undefined> {
    const { sql } = this;
    let { position, commit } = head;
    const results = await sql.batch([
      ...first,
      sql`
        select position, commit, case when position > ${position} then changes end as changes from ${this.#in}.log
        where position >= ${position}
          and exists (select from ${this.#in}.log where position = ${position} and commit = ${commit})
          and exists (select from ${this.#in}.store where layout = ${LAYOUT} and format in (${V1}, ${V3}))
        order by position`,
    ]);
    const [anchor, ...rows] = results.at(-1)!;
    if (!anchor) return undefined;
    const schemas = new Map(head.schemas);
    const commits: StoreChange[][] = [];
    for (const row of rows) {
      position += LOG_ROW_BYTES + row.changes.length;
      if (Number(row.position) !== position) return undefined;
      if (row.commit !== commit) commits.push([]);
      commit = row.commit;
      decodePiece(row.changes, schemas, commits.at(-1)!);
    }
    return { head: { position, commit, schemas }, commits };
  }

  /** Reads everything, within a transaction that has the lock or one snapshot. */
  async load(): Promise<{ head: Head; contents: StoreContents }> {
    const { sql } = this;
    const format = checkFormat(await sql`select layout, format from ${this.#in}.store`);
    const [[last], catalog] = await sql.batch([
      sql`select position, commit from ${this.#in}.log order by position desc limit 1`,
      sql`select schema_id, entry from ${this.#in}.catalog`,
      sql`declare every_record no scroll cursor for select record from ${this.#in}.records`,
    ]);
    if (!last) throw new CacheError("damaged", "its table named log is empty");
    const schemas: Schemas = new Map();
    for (const row of catalog) {
      const schemaId = row.schema_id.toString();
      schemas.set(schemaId, { schemaId, entry: decodeCatalogEntry(row.entry) });
    }
    const records: StoredRecord[] = [];
    for (let count = ROWS_PER_FETCH; count === ROWS_PER_FETCH;) {
      const rows = await sql`fetch ${sql.unsafe(`${ROWS_PER_FETCH}`)} from every_record`;
      decodeRecords(rows.map((row) => row.record), schemas, records);
      count = rows.length;
    }
    const head = { position: Number(last.position), commit: last.commit, schemas };
    return { head, contents: { format, catalog: catalogOf(records), records } };
  }

  /** Sends all but the last piece of a commit. It gives the statements that finish it, and the head that follows. */
  async stage(
    head: Head,
    { changes, format }: StoreWrite,
    maxLogBytes: number,
  ): Promise<{ head: Head; finish: Statement[] }> {
    const { sql } = this;
    const commit = crypto.randomUUID();
    const schemas = new Map(head.schemas);
    let { position } = head;
    let statements: Statement[] = [];
    for (const piece of encodeCommit(changes, schemas)) {
      if (statements.length > 0) await sql.batch(statements);
      position += LOG_ROW_BYTES + piece.bytes.length;
      statements = piece.schemas.map(({ schemaId, entry }) =>
        sql`
          insert into ${this.#in}.catalog (schema_id, entry) values (${Buffer.from(schemaId)}, ${entry.encoded})
          on conflict (id) do update set entry = excluded.entry`
      );
      statements.push(this.#apply(piece, position, commit));
    }
    if (format) statements.push(sql`update ${this.#in}.store set format = ${format}`);
    const step = maxLogBytes * TRIM_SHARE;
    if (Math.floor(position / step) > Math.floor(head.position / step)) {
      statements.push(sql`delete from ${this.#in}.log where position < ${position - maxLogBytes}`);
    }
    return { head: { position, commit, schemas }, finish: [...statements, sql`commit`] };
  }

  /** An index refuses long values, so a long key is filed under its hash, behind a byte that MessagePack never uses. */
  #apply({ bytes, starts, splits, ends }: Piece, position: number, commit: string): Statement {
    return this.sql`
      with piece as (select decode(${bytes.toBase64()}, 'base64') as bytes),
      change as (
        select case when length(id) <= 256 then id else decode('c1', 'hex') || sha256(id) end as id,
          nullif(substr(bytes, split + 1, stop - split), decode('c0', 'hex')) as record
        from piece, unnest(${listOf(starts)}::integer[], ${listOf(splits)}::integer[], ${listOf(ends)}::integer[])
          as cut (start, split, stop),
          lateral (select substr(bytes, start + 1, split - start) as id) as named
      ),
      stored as (
        insert into ${this.#in}.records select id, record from change where record is not null
        on conflict (id) do update set record = excluded.record
      ),
      removed as (delete from ${this.#in}.records where id = any (array(select id from change where record is null))),
      logged as (insert into ${this.#in}.log select ${position}, ${commit}, bytes from piece returning position)
      select pg_notify(${this.schema}, position::text) from logged`;
  }
}
