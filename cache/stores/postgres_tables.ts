/**
 * A store's tables in PostgreSQL, and every statement that touches them.
 *
 * Under the lock each round trip is one message of plain SQL. PostgreSQL times a silent client only between such
 * messages, so one that stopped half-way through the several that carry parameters would keep the lock for ever.
 * Settings last only for a transaction, so that a pooler can share the connection. Values enter the text only as
 * numbers or base64.
 */

import { Buffer } from "node:buffer";
import { PostgresError, type ReservedSql } from "postgres";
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
  type Progress,
  replay,
  ROWS_PER_FETCH,
  type StagedPiece,
} from "./tables.ts";
import { inSlices } from "../../internal/slices.ts";

/** What the statements need of a store's options. */
export interface TableSettings {
  readonly schema: string;
  readonly lockTimeoutMs: number;
  readonly stallTimeoutMs: number;
}

/** What a connection leads to. */
export interface Link {
  /** Whether a pooler is between, so that the next transaction may be run by another process. */
  readonly isPooled: boolean;
  /** Whether the database can give up on a client that has stopped reading. It can over TCP, on Linux. */
  readonly timesOutSends: boolean;
  /** The names of the statements that have been prepared on it. */
  readonly prepared: Set<string>;
}

/** The advisory lock under which tables are created: "cultwire" in ASCII. */
const CREATION_LOCK = "7166753629505417829";
/** Every reader queues behind a change of a table, so that waits no longer than this for a backup to let go. */
const MIGRATION_WAIT_MS = 1000;

/** An index refuses long values, so a longer id is filed under its hash, behind a byte that MessagePack never uses. */
const MAX_ID_BYTES = 256;

// deno-lint-ignore no-explicit-any
type Rows = any[];

const bytesOf = (bytes: Uint8Array): string => `decode('${bytes.toBase64()}', 'base64')`;
const textOf = (text: string): string => `convert_from(${bytesOf(Buffer.from(text))}, 'UTF8')`;
const listOf = (numbers: readonly number[]): string => `'{${numbers}}'::integer[]`;

/** Finds out what a new connection leads to. A pooler announces a process id of its own making. */
export async function probe(sql: ReservedSql): Promise<Link> {
  const rows = await sql.unsafe(
    "select pg_backend_pid() as pid, inet_client_addr() is not null and version() like '%linux%' as timed",
  );
  return { isPooled: rows[0].pid !== rows.state.pid, timesOutSends: rows[0].timed, prepared: new Set() };
}

/** The tables in one schema, as one connection reaches them. */
export class Tables {
  readonly #in: string;
  readonly #name: string;
  /** Plans are made once, so they must use the indexes however small the tables are yet. */
  readonly #settings: string;
  readonly #begin: string;

  constructor(
    readonly sql: ReservedSql,
    { schema, lockTimeoutMs, stallTimeoutMs }: TableSettings,
    readonly link: Link,
  ) {
    this.#in = `"${schema.replaceAll('"', '""')}"`;
    this.#name = textOf(schema);
    this.#settings = `set local lock_timeout = ${lockTimeoutMs}; set local enable_seqscan = off; set local jit = off;
      set local plan_cache_mode = force_generic_plan;`;
    this.#begin = `${this.#settings} set local idle_in_transaction_session_timeout = ${stallTimeoutMs};
      ${link.timesOutSends ? `set local tcp_user_timeout = ${stallTimeoutMs};` : ""}`;
  }

  /** Runs statements in one round trip, and gives the rows of each. */
  async run(statements: string): Promise<Rows[]> {
    const results: Rows = await this.sql.unsafe(statements);
    return Array.isArray(results[0]) ? results : [results];
  }

  /** Asks to be told of every commit, for as long as the connection lasts. */
  async listen(): Promise<void> {
    await this.run(`listen ${this.#in}`);
  }

  /** Creates them, or else fails, unless they exist. What exists already needs no right to create. */
  async ensure(mayCreate: boolean): Promise<void> {
    const survey = `
      select exists (select from pg_namespace where nspname = ${this.#name}) as has_schema,
        exists (select from pg_tables where schemaname = ${this.#name} and tablename = 'store') as has_tables,
        exists (
          select from pg_attribute join pg_class on pg_class.oid = attrelid join pg_namespace n on n.oid = relnamespace
          where nspname = ${this.#name} and relname = 'catalog' and attname = 'id' and attgenerated <> ''
            and pg_has_role(relowner, 'usage')
        ) as may_migrate`;
    const [[first]] = await this.run(survey);
    if (!first.has_tables && !mayCreate) throw new CacheError("io", "there is no such store");
    if (!mayCreate || first.has_tables && !first.may_migrate) return;
    const [now] = (await this.run(`
      begin isolation level read committed; ${this.#begin} select pg_advisory_xact_lock(${CREATION_LOCK}); ${survey}`))
      .at(-1)!;
    if (!now.has_tables) await this.#create(now.has_schema);
    else if (now.may_migrate) await this.#migrate();
    await this.run("commit");
  }

  /**
   * Reads the commits after `head`. With `lock` it first begins a transaction that excludes other writers but no
   * reader, and sees every commit from before it won. Undefined if the log cannot say, or has grown past `maxBytes`.
   */
  async follow(head: Head, lock = false, maxBytes = Infinity): Promise<Progress | undefined> {
    const locking = `
      begin isolation level read committed; ${this.#begin} lock table ${this.#in}.store in exclusive mode;`;
    const limit = Math.min(head.position + maxBytes, Number.MAX_SAFE_INTEGER);
    const reading = await this.#call("follow", "bigint, bigint", [head.position, limit], (from, limit) => `
      select position, commit, case when position > ${from} then changes end as changes from ${this.#in}.log
      where position >= ${from} and ${isUsable(`${this.#in}.store`)}
        and (select max(position) from ${this.#in}.log) <= ${limit}
      order by position`);
    const results = await this.run(`${lock ? locking : this.#settings} ${reading}`);
    return await inSlices(replay(head, results.at(-1)!));
  }

  /** Reads everything: from one snapshot, or within a transaction that has the lock. */
  async load(hasLock = false): Promise<Progress> {
    const snapshot = hasLock ? "" : `begin isolation level repeatable read read only; ${this.#begin}`;
    const format = checkFormat((await this.run(`${snapshot} select layout, format from ${this.#in}.store`)).at(-1)![0]);
    const [[last], catalog] = await this.run(`
      select position, commit from ${this.#in}.log order by position desc limit 1;
      select schema_id, entry from ${this.#in}.catalog;
      declare every_record no scroll cursor for select record from ${this.#in}.records`);
    const head = headOf(last, catalog);
    const records: StoredRecord[] = [];
    // Only a prepared statement gets its bytes as they are, and not as hex.
    const prepare = !hasLock && !this.link.isPooled;
    for (let count = ROWS_PER_FETCH; count === ROWS_PER_FETCH;) {
      const rows = await this.sql.unsafe(`fetch ${ROWS_PER_FETCH} from every_record`, [], {
        prepare,
        simple: !prepare,
      });
      decodeRecords(rows.map((row) => row.record), head.schemas, records);
      count = rows.length;
    }
    if (!hasLock) await this.run("commit");
    return loaded(head, format, records);
  }

  /** What stores one piece of a commit. With the last it commits, and waits for the flush whatever the role's defaults. */
  async storing(piece: StagedPiece, format: StoreFormat | undefined): Promise<string> {
    const statements = piece.schemas.map(({ schemaId, entry }) => `
      insert into ${this.#in}.catalog (schema_id, entry)
      values (${bytesOf(Buffer.from(schemaId))}, ${bytesOf(entry.encoded)})
      on conflict (id) do update set entry = excluded.entry`);
    statements.push(await this.#apply(piece));
    if (piece.trimBefore !== undefined) {
      statements.push(`delete from ${this.#in}.log where position < ${piece.trimBefore}`);
    }
    if (piece.isLast) {
      if (format) statements.push(`update ${this.#in}.store set format = ${textOf(format)}`);
      // A commit that no standby has confirmed is told only by a warning, which a role's defaults could hide.
      statements.unshift(`
        select pg_notify(${this.#name}, '${piece.head.position}'), set_config('client_min_messages', 'warning', true),
          set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)`);
      statements.push("commit");
    }
    return statements.join(";");
  }

  /** The text that runs a frequent statement: by name, so that it is planned only once, except behind a pooler. */
  async #call(name: string, types: string, values: unknown[], text: (...values: unknown[]) => string): Promise<string> {
    const { isPooled, prepared } = this.link;
    if (isPooled) return text(...values);
    if (!prepared.has(name)) {
      await this.run(`prepare ${name} (${types}) as ${text(...values.map((_, at) => `$${at + 1}`))}`);
    }
    prepared.add(name);
    return `execute ${name} (${values})`;
  }

  /** The database cuts each change out of the piece, so that it is sent only once. */
  #apply({ bytes, changes, head }: StagedPiece): Promise<string> {
    const values = [
      bytesOf(bytes),
      listOf(changes.map(({ id }) => id.byteOffset - bytes.byteOffset + 1)),
      listOf(changes.map(({ id }) => id.length)),
      listOf(changes.map(({ record }) => record?.length ?? 0)),
      head.position,
      `'${head.commit}'`,
    ];
    const types = "bytea, integer[], integer[], integer[], bigint, uuid";
    return this.#call("apply", types, values, (bytes, starts, idSizes, sizes, position, commit) => `
      with piece as materialized (select ${bytes} as bytes),
      change as (
        select case when id_size <= ${MAX_ID_BYTES} then id else decode('c1', 'hex') || sha256(id) end as id,
          substr(bytes, start + id_size, size) as record, size
        from piece, unnest(${starts}, ${idSizes}, ${sizes}) as cut (start, id_size, size),
          lateral (select substr(bytes, start, id_size) as id) as named
      ),
      stored as (
        insert into ${this.#in}.records select id, record from change where size > 0
        on conflict (id) do update set record = excluded.record
      ),
      removed as (delete from ${this.#in}.records where id = any (array(select id from change where size = 0)))
      insert into ${this.#in}.log select ${position}, ${commit}, bytes from piece`);
  }

  async #create(hasSchema: boolean): Promise<void> {
    // Spare room lets a record be replaced within its page. Compressing the short-lived log would only hold the lock.
    await this.run(`
      ${hasSchema ? "" : `create schema ${this.#in};`}
      create table ${this.#in}.store (layout integer primary key, format text not null);
      create table ${this.#in}.catalog (id bytea primary key, schema_id bytea not null, entry bytea not null);
      ${this.#hashCatalogIds()}
      create table ${this.#in}.records (id bytea primary key, record bytea not null) with (fillfactor = 85);
      create table ${this.#in}.log (position bigint primary key, commit uuid not null, changes bytea not null);
      alter table ${this.#in}.log alter changes set storage external;
      insert into ${this.#in}.store values (${LAYOUT}, '${V1}');
      insert into ${this.#in}.log values (0, '${crypto.randomUUID()}', '')`);
  }

  /** The first tables had a generated key, which a publication cannot replicate. Both kinds take the same writes. */
  async #migrate(): Promise<void> {
    await this.run(`
      set local lock_timeout = ${MIGRATION_WAIT_MS};
      alter table ${this.#in}.catalog alter id drop expression;
      ${this.#hashCatalogIds()}`).catch((error) => {
      // The tables work as they are, and the next opening tries again.
      if (!(error instanceof PostgresError)) throw error;
    });
  }

  #hashCatalogIds(): string {
    return `
      create or replace function ${this.#in}.hash_schema_id() returns trigger language plpgsql
      as 'begin new.id := pg_catalog.sha256(new.schema_id); return new; end';
      create trigger hash_schema_id before insert on ${this.#in}.catalog
      for each row execute function ${this.#in}.hash_schema_id();`;
  }
}
