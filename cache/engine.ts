import type { BackingStore } from "./stores/port.ts";
import { type Batch, batchEdit } from "./batch.ts";
import type {
  BatchOptions,
  Cache,
  IndexValue,
  RawWriteOptions,
  ReadOnlyRecord,
  Reference,
  SchemaReport,
  WriteOptions,
} from "./api.ts";
import { CacheError } from "./error.ts";
import { CommitQueue } from "./commit_queue.ts";
import {
  type AnyDocument,
  checkDocument,
  decodeRecord,
  type DocumentRecord,
  type DocumentType,
  type RawRecord,
  readOnlyError,
} from "./document.ts";
import * as edits from "./edits.ts";
import type { Edit, ReplicatedChange } from "./edits.ts";
import { quoted } from "../internal/printable.ts";
import { RecordTable, type Transition } from "./record_table.ts";
import { incompatibility } from "./resolution.ts";
import { Scanner } from "./scanner.ts";
import type { StoredRecord } from "./stored_record.ts";
import { type Commit, copyRecord, toCommit } from "./watchers.ts";
import { Listeners } from "../internal/listeners.ts";
import { checkOptions, checkValue, invalidOption, is, type Rule } from "../internal/options.ts";
import { mayTarget } from "./codec/shape.ts";
import { columnsOf } from "./columns.ts";
import { StoredView } from "./stored_view.ts";

const BATCH_RULES = { signal: is.signal };
const WRITE_RULES = { ...edits.CONDITION_RULES, ...BATCH_RULES };
const RAW_WRITE_RULES = { ...edits.RAW_CONDITION_RULES, ...BATCH_RULES };

function closedError(): CacheError {
  return new CacheError("closed", "Cannot use the cache: it is closed");
}

/** One key in place of a list would otherwise be taken letter by letter. */
function distinct(keys: readonly string[]): string[] {
  if (Array.isArray(keys)) return [...new Set(keys)];
  throw new CacheError("invalid_key", "Cannot use these keys: they must be an array of strings");
}

function onlyValue<T>(found: readonly DocumentRecord<T>[], { name }: AnyDocument, alias: string): T | undefined {
  if (found.length < 2) return found[0]?.value;
  const examples = `${quoted(found[0].key)} and ${quoted(found[1].key)}`;
  const reason = `${found.length} records have this ${alias}, such as ${examples}`;
  throw new CacheError("index_conflict", `Cannot get one ${name}: ${reason}`);
}

/** The cache that `openCache` gives. */
export class StoreCache implements Cache {
  readonly #store: BackingStore;
  readonly #known: ReadonlySet<AnyDocument>;
  readonly #table: RecordTable;
  readonly #view: StoredView;
  readonly #watchers: Listeners<readonly Transition[]>;
  readonly #closed = new AbortController();
  #commits!: CommitQueue;
  #isOpen = false;
  #timer: ReturnType<typeof setInterval> | undefined;
  #closing: Promise<void> | undefined;

  constructor(store: BackingStore, readonly documents: readonly AnyDocument[], onError: (error: unknown) => void) {
    this.#store = store;
    this.#known = new Set(documents);
    // A failing handler must not stop a commit half-way through being told.
    const report = (error: unknown): void => void Promise.try(onError, error).catch(console.error);
    this.#watchers = new Listeners(report);
    this.#table = new RecordTable(documents, (schema) => {
      if (this.#isOpen && schema.kind === "incompatible") {
        queueMicrotask(() => report(incompatibility(schema, store.name)));
      }
    });
    this.#view = new StoredView(this.#table, this.#closed.signal, report);
  }

  /** Starts the session and reads the store. */
  async open(refreshEveryMs: number | undefined, maxWaitingBytes: number): Promise<void> {
    let pending: Promise<void> | undefined;
    const wake = (): void => {
      if (!this.#commits || this.#closing) return;
      const refresh = this.#commits.refresh();
      if (refresh !== pending) (pending = refresh).catch((error) => this.#isOpen && this.#watchers.onError(error));
    };
    this.#commits = new CommitQueue(await this.#store.open(wake), this.#view, this.#watchers, maxWaitingBytes);
    try {
      await this.#commits.refresh();
      const incompatible = this.#table.schemas().find(({ kind }) => kind === "incompatible");
      if (incompatible) throw incompatibility(incompatible, this.#store.name);
    } catch (error) {
      await this.close();
      throw error;
    }
    this.#isOpen = true;
    if (refreshEveryMs !== undefined) this.#timer = setInterval(wake, refreshEveryMs);
  }

  get<T>(document: DocumentType<T>, key: string | null): T | undefined {
    return this.record(document, key!)?.value;
  }

  getAll<T>(document: DocumentType<T>): T[] {
    const records = this.#select(document);
    const scanner = new Scanner(document);
    return records.map((stored) => scanner.value(stored));
  }

  getGlobal<T>(document: DocumentType<T>): T | undefined {
    return this.get(document, this.globalKey(document));
  }

  getByName<T>(document: DocumentType<T>, name: string): T | undefined {
    return onlyValue(this.findByName(document, name), document, "name");
  }

  getByIndex<T>(document: DocumentType<T>, alias: string, value: IndexValue): T | undefined {
    return onlyValue(this.findByIndex(document, alias, value), document, alias);
  }

  findByName<T>(document: DocumentType<T>, name: string): DocumentRecord<T>[] {
    return this.#find(document, undefined, name);
  }

  findByIndex<T>(document: DocumentType<T>, alias: string, value: IndexValue): DocumentRecord<T>[] {
    return this.#find(document, String(alias), value);
  }

  record<T>(document: DocumentType<T>, key: string): DocumentRecord<T> | undefined {
    const stored = this.#tableFor(document).find(document, key);
    return stored && decodeRecord(document, stored);
  }

  records<T>(document: DocumentType<T>, keys?: readonly string[]): DocumentRecord<T>[] {
    if (keys === undefined) return this.scan(document).toArray();
    return this.#select(document, keys).map((stored) => decodeRecord(document, stored));
  }

  scan<T>(document: DocumentType<T>): IteratorObject<DocumentRecord<T>, undefined> {
    const records = this.#select(document);
    const scanner = new Scanner(document);
    return records.values().map((stored) => scanner.record(stored));
  }

  rawRecords(document?: AnyDocument, keys?: readonly string[]): RawRecord[] {
    if (document !== undefined) return this.#select(document, keys).map(copyRecord);
    this.#checkOpen();
    const records = keys === undefined ? this.#table.list() : distinct(keys).flatMap((key) => this.#table.holders(key));
    return records.map(copyRecord);
  }

  version(document: AnyDocument, key: string): string | null {
    return edits.versionOf(this.#tableFor(document).find(document, key));
  }

  globalKey(document: AnyDocument): string {
    const [record, other] = this.#select(document);
    const { name, globalKey } = document;
    if (globalKey === undefined) throw new CacheError("unknown_index", `Cannot use ${name} as a global: it is not one`);
    if (!other) return record?.key ?? globalKey;
    const reason = `it is stored under both ${quoted(record.key)} and ${quoted(other.key)}; delete one`;
    // C# looks for its global under its own hash, and older builds make another when they find none there.
    const isCSharp = [record, other].some(({ key }) => key !== globalKey && key.startsWith("global:sha256:"));
    const remedy = isCSharp ? `, and give ${name} the csharp option, so that it has the key that C# gives it` : "";
    throw new CacheError("key_conflict", `Cannot use the global ${name}: ${reason}${remedy}`, { key: other.key });
  }

  referencesFrom(document: AnyDocument, key: string): Reference[] {
    const value = this.get(document as DocumentType<Record<string, unknown>>, key);
    return columnsOf(document).roles.flatMap(({ alias: role, member, targets, cellOf }) =>
      (cellOf(value?.[member]) ?? []).map((key) => {
        const target = this.documents.find((type) => mayTarget(targets, type.name) && this.#table.find(type, key));
        return { role, key, document: target };
      })
    );
  }

  referencesTo(target: AnyDocument, targetKey: string): Reference[] {
    this.#tableFor(target);
    return this.documents.flatMap((document) =>
      columnsOf(document).roles.filter(({ targets }) => mayTarget(targets, target.name)).flatMap((role) =>
        this.#view.index(document).postings(role).get(targetKey).map(({ key }) => ({ role: role.alias, key, document }))
      )
    );
  }

  readOnlyRecords(only?: AnyDocument): ReadOnlyRecord[] {
    this.#checkOpen();
    return (only ? [only] : this.documents).flatMap((document) =>
      this.scan(document as DocumentType<unknown>).flatMap((record) => {
        const reason = readOnlyError(document, record);
        return reason ? [{ document, key: record.key, reason }] : [];
      }).toArray()
    );
  }

  schemas(): SchemaReport[] {
    this.#checkOpen();
    return this.#table.schemas();
  }

  put<T>(document: DocumentType<T>, key: string, value: T, options?: WriteOptions): Promise<void> {
    return this.#write(document, () => edits.put(document, key, value, options), options);
  }

  putGlobal<T>(document: DocumentType<T>, value: T, options?: WriteOptions): Promise<void> {
    return this.#write(document, () => edits.put(document, this.globalKey(document), value, options, true), options);
  }

  putRaw(document: AnyDocument, key: string, payload: Uint8Array, options?: RawWriteOptions): Promise<void> {
    return this.#write(document, () => edits.putRaw(document, key, payload, options), options, RAW_WRITE_RULES);
  }

  update<T>(document: DocumentType<T>, key: string, change: (current?: T) => T, options?: WriteOptions): Promise<T> {
    return this.#write(document, () => edits.update(document, key, change, options), options);
  }

  delete(document: AnyDocument, key: string, options?: WriteOptions): Promise<boolean> {
    return this.#write(document, () => edits.remove(document, key, options), options);
  }

  batch<Result>(work: (batch: Batch) => Result, options?: BatchOptions): Promise<Result> {
    return this.#commit(() => batchEdit(work, (document) => this.#admit(document)), options, BATCH_RULES);
  }

  async replicate(changes: readonly ReplicatedChange[], options?: BatchOptions): Promise<void> {
    this.#checkOpen();
    checkOptions(options, "replicate", BATCH_RULES);
    const steps = changes.map((change) => {
      if (typeof change.document !== "string") this.#admit(change.document);
      return edits.replicate(change);
    });
    await this.#commits.add(steps, false, options?.signal);
  }

  watch(listener: (commit: Commit) => void): Disposable {
    this.#checkOpen();
    checkValue("listener", listener, is.function);
    return this.#watchers.add((transitions) => listener(toCommit(transitions)));
  }

  stored(): StoredView {
    this.#checkOpen();
    return this.#view;
  }

  async refresh(): Promise<void> {
    this.#checkOpen();
    await this.#commits.refresh();
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    this.#closing ??= this.#commits.settled().then(() => this.#commits.session.close());
    this.#closed.abort(closedError());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #checkOpen(): void {
    if (this.#closing) throw closedError();
  }

  /** The table, after checking that the cache is open and has this type. */
  #tableFor(document: AnyDocument): RecordTable {
    this.#checkOpen();
    this.#admit(document);
    return this.#table;
  }

  #admit(document: AnyDocument): void {
    if (this.#known.has(document)) return;
    checkDocument(document);
    throw new CacheError("unknown_document", `Cannot use ${document.name}: it is not among the cache's documents`);
  }

  #select(document: AnyDocument, keys?: readonly string[]): readonly StoredRecord[] {
    const table = this.#tableFor(document);
    return keys === undefined
      ? this.#view.list(document)
      : distinct(keys).flatMap((key) => table.find(document, key) ?? []);
  }

  /** The records that an index has under a value, or without an alias those that have it as their name. */
  #find<T>(document: DocumentType<T>, alias: string | undefined, value: IndexValue): DocumentRecord<T>[] {
    this.#tableFor(document);
    const { name, indexes } = columnsOf(document);
    const column = alias === undefined ? name : indexes.get(alias);
    if (!column) {
      const lacked = alias === undefined ? "nameMember" : `index ${quoted(alias)}`;
      throw new CacheError("unknown_index", `Cannot look up ${document.name}: it declares no ${lacked}`);
    }
    if (Object(value) === value) throw invalidOption("value", "text, a number or a boolean");
    this.#table.checkReadable(document);
    const rows = this.#view.index(document).postings(column).get(column.cellOf(value));
    return rows.map((row) => decodeRecord(document, row.stored));
  }

  #write<R>(document: AnyDocument, prepare: () => Edit<R>, options?: BatchOptions, rules = WRITE_RULES): Promise<R> {
    return this.#commit(() => (this.#admit(document), prepare()), options, rules);
  }

  /** It is not async, which would cost each of many concurrent writes two more promises. */
  #commit<R>(prepare: () => Edit<R>, options: BatchOptions | undefined, rules: Record<string, Rule>): Promise<R> {
    try {
      this.#checkOpen();
      checkOptions(options, rules === BATCH_RULES ? "run a batch" : "write", rules);
      return this.#commits.add([prepare()], true, options?.signal);
    } catch (error) {
      // Nothing can await a write there, so this has to fail the function itself.
      if ((error as CacheError)?.code === "nested_write") throw error;
      return Promise.reject(error);
    }
  }
}
