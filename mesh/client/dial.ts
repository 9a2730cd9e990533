import { checkOptions, is } from "../../internal/options.ts";
import {
  type AnyDocument,
  checkDocument,
  checkKey,
  checkKeyList,
  decodeRecord,
  type DocumentRecord,
  type DocumentType,
} from "../../cache/document.ts";
import { nextStamp } from "../../cache/stamp.ts";
import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import type { HelloMessage } from "../../contracts/messages/hello.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import type { SchemaDescriptor } from "../../contracts/messages/schema_catalog.ts";
import { TransportError } from "../../error/transport.ts";
import { checkBounds } from "../bounds.ts";
import type { Client, MessageOptions, RawSnapshotOptions, SnapshotOptions } from "./api.ts";
import { type BuildRequest, expectAnswer } from "./link.ts";
import { type DialOptions, resolveDialOptions } from "./options.ts";
import { recordsIn, selectionRequest, snapshotRequest } from "./reads.ts";
import { type Page, type SelectOptions, toSelection } from "./selection.ts";
import type { WriteMessage } from "./confirmed_write.ts";
import { beforeDeadline, type Deadline, type RequestOptions, startDeadline } from "../deadline.ts";
import { GetBatcher } from "./get_batcher.ts";
import { RUNTIME_KIND } from "../identity.ts";
import { LinkKeeper } from "./link_keeper.ts";
import { type OperationClient, operationClient } from "../operations/client.ts";
import { ReadOnlyKeys } from "./read_only_keys.ts";
import { type Replica, startReplica } from "./replica.ts";
import { ClientSubscription, type SubscribeOptions } from "./subscription.ts";
import { fromWire, requestIds, toWire } from "../wire_documents.ts";
import { WriteRouter } from "./write_router.ts";

const WAITING = ["signal", "timeoutMs"];
const OPTIONS = {
  put: WAITING,
  delete: WAITING,
  snapshot: ["keys", ...WAITING],
  rawSnapshot: ["schemaIds", "keys", ...WAITING],
  select: ["keys", "where", "cites", "cited", "descending", "limit", "cursor", ...WAITING],
  subscribe: ["keys", "where", "maxUnreadBytes", ...WAITING],
};

function checkCall(call: keyof typeof OPTIONS, options: RequestOptions | undefined): void {
  if (options) checkOptions(options, call, Object.fromEntries(OPTIONS[call].map((key) => [key, is.anything])));
}

/**
 * Connects to a document server and says hello. Given several servers that share their documents, it takes the first
 * that accepts, and the next when that one is lost.
 *
 * @throws {TransportError} If none accepts.
 */
export async function dial(url: string | readonly string[], options: DialOptions = {}): Promise<Client> {
  const urls = [url].flat();
  if (urls.length === 0) throw new TransportError("invalid_url", "Cannot dial: the list of URLs is empty");
  const keeper = new LinkKeeper(urls, resolveDialOptions(options));
  await keeper.connect(options.signal);
  return new DocumentClient(keeper);
}

class DocumentClient implements Client {
  readonly call: OperationClient["call"];
  readonly attempt: OperationClient["attempt"];
  readonly batch: OperationClient["batch"];
  readonly #keeper: LinkKeeper;
  readonly #writes: WriteRouter;
  readonly #readOnly = new ReadOnlyKeys();
  readonly #gets = new GetBatcher((document, keys) => this.#fetch(requestIds(document), keys, this.#begin()));

  constructor(keeper: LinkKeeper) {
    this.#keeper = keeper;
    this.#writes = new WriteRouter(keeper);
    const { timeoutMs } = keeper.settings;
    ({ call: this.call, attempt: this.attempt, batch: this.batch } = operationClient(this, { timeoutMs }));
  }

  get url(): string | undefined {
    return this.#keeper.current?.url;
  }

  async hello(options?: RequestOptions): Promise<HelloMessage> {
    const deadline = this.#begin(options);
    return await this.#keeper.use(deadline, (link) => beforeDeadline(deadline, link.hello));
  }

  async get<T>(document: DocumentType<T>, key: string, options?: RequestOptions): Promise<T | undefined> {
    checkDocument(document);
    checkKey(key);
    // A batch's answer may be large, which upstream's servers can refuse in silence and a frame limit makes fatal.
    const { current, settings } = this.#keeper;
    const mayBatch = !options && !settings.maxFrameBytes && current?.peerHello?.runtimeKind === RUNTIME_KIND;
    const batched = mayBatch ? await this.#gets.add(document, key) : undefined;
    const found = batched ? batched.get(key) : await this.#fetchOne(document, key, this.#begin(options));
    if (found) return this.#decode(document, found).value;
    this.#readOnly.note(document, key, undefined);
  }

  async snapshot<T>(document: DocumentType<T>, options: SnapshotOptions = {}): Promise<DocumentRecord<T>[]> {
    checkDocument(document);
    checkCall("snapshot", options);
    const records = await this.rawSnapshot({ ...options, schemaIds: requestIds(document) });
    for (const key of options.keys ?? []) this.#readOnly.note(document, key, undefined);
    return records.map((record) => this.#decode(document, record));
  }

  async rawSnapshot(options: RawSnapshotOptions = {}): Promise<RawDocumentRecord[]> {
    checkCall("rawSnapshot", options);
    const { schemaIds, keys } = options;
    [schemaIds, keys].forEach(checkKeyList);
    // Upstream's servers disagree about what an empty filter means.
    if (schemaIds?.length === 0 || keys?.length === 0) return [];
    return await this.#fetch(schemaIds?.slice(), keys?.slice(), this.#begin(options));
  }

  async select<T>(document: DocumentType<T>, options: SelectOptions = {}): Promise<Page<T>> {
    checkCall("select", options);
    const selection = toSelection(document, options);
    if (!selection) return { records: [], matched: 0, asOf: 0, next: undefined, edges: [] };
    const answer = await this.#keeper.read(selectionRequest(selection), this.#begin(options));
    const { documents, matched, asOf, next, edges } = expectAnswer(answer, "cultnet.snapshot_response_raw.v1");
    const records = (documents ?? []).map((record) => this.#decode(document, record));
    return { records, matched, asOf, next: next ?? undefined, edges: edges ?? [] };
  }

  subscribe<T>(document: DocumentType<T>, options: SubscribeOptions = {}): ClientSubscription<T> {
    checkCall("subscribe", options);
    const { keys, where, maxUnreadBytes = 16 * 2 ** 20 } = options;
    checkBounds({ maxUnreadBytes });
    const selection = toSelection(document, { keys, where });
    const { signal, timeoutMs } = this.#begin(options);
    return new ClientSubscription({ keeper: this.#keeper, selection, signal, timeoutMs, maxUnreadBytes }, {
      read: (record) => this.#decode(document, record),
      // Under `where`, a record that is removed may still exist.
      forget: (key) => void (where ?? this.#readOnly.note(document, key, undefined)),
    });
  }

  async replica<T>(document: DocumentType<T>, options?: SubscribeOptions): Promise<Replica<T>> {
    await this.#keeper.link(this.#begin(options));
    return await startReplica(this.subscribe(document, options), this.#keeper.settings.onError);
  }

  async put<T>(document: DocumentType<T>, key: string, value: T, options?: RequestOptions): Promise<void> {
    checkDocument(document);
    checkKey(key);
    checkCall("put", options);
    const record = toWire(document, { key, storedAt: nextStamp(), payload: document.codec.encode(value) });
    const put = { schemaVersion: "cultnet.document_put_raw.v0", messageId: "", document: record } as const;
    await this.#edit(document, key, put, this.#begin(options));
  }

  async putRaw(record: RawDocumentRecord, options?: RequestOptions): Promise<void> {
    checkCall("put", options);
    const put = { schemaVersion: "cultnet.document_put_raw.v0", messageId: "", document: record } as const;
    await this.#writes.write(put, undefined, this.#begin(options));
  }

  async delete(document: AnyDocument | string, key: string, options?: RequestOptions): Promise<void> {
    checkKey(key);
    checkCall("delete", options);
    const removal = { schemaVersion: "cultnet.document_delete.v0", messageId: "", recordKey: key } as const;
    const deadline = this.#begin(options);
    if (typeof document === "string") {
      return await this.#writes.write({ ...removal, schemaId: document }, undefined, deadline);
    }
    checkDocument(document);
    await this.#edit(document, key, { ...removal, schemaId: document.schemaId }, deadline);
  }

  async schemas(options?: RequestOptions): Promise<SchemaDescriptor[]> {
    const answer = await this.#keeper.read(
      (messageId) => ({ schemaVersion: "cultnet.schema_catalog_request.v0", messageId, includeSchemaJson: true }),
      this.#begin(options),
    );
    return expectAnswer(answer, "cultnet.schema_catalog_response.v0").schemas;
  }

  async shards(options?: RequestOptions): Promise<ShardDescriptor[]> {
    const answer = await this.#keeper.read(
      (messageId) => ({ schemaVersion: "cultnet.shard_catalog_request.v0", messageId }),
      this.#begin(options),
    );
    return expectAnswer(answer, "cultnet.shard_catalog_response.v0").shards;
  }

  async request(build: BuildRequest, options?: MessageOptions): Promise<CultNetMessage> {
    const deadline = this.#begin(options);
    return await this.#keeper.use(deadline, (link) => link.write(build, deadline, options?.messageId));
  }

  async send(message: CultNetMessage, options?: RequestOptions): Promise<void> {
    const deadline = this.#begin(options);
    await this.#keeper.use(deadline, (link) => beforeDeadline(deadline, link.send(message, deadline.signal)));
  }

  onMessage(listener: (message: CultNetMessage) => void): Disposable {
    const { listeners } = this.#keeper;
    listeners.add(listener);
    return { [Symbol.dispose]: () => void listeners.delete(listener) };
  }

  close(): Promise<void> {
    this.#gets.flush();
    return this.#writes.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Starts a call, behind the gets that were made before it. */
  #begin(options?: RequestOptions): Deadline {
    this.#gets.flush();
    return startDeadline(options?.timeoutMs ?? this.#keeper.settings.timeoutMs, options?.signal);
  }

  async #fetch(
    ids: string[] | undefined,
    keys: string[] | undefined,
    deadline: Deadline,
  ): Promise<RawDocumentRecord[]> {
    return recordsIn(await this.#keeper.read(snapshotRequest(ids, keys), deadline));
  }

  async #fetchOne(document: AnyDocument, key: string, deadline: Deadline): Promise<RawDocumentRecord | undefined> {
    return (await this.#fetch(requestIds(document), [key], deadline)).find(({ recordKey }) => recordKey === key);
  }

  #decode<T>(document: DocumentType<T>, raw: RawDocumentRecord): DocumentRecord<T> {
    const record = decodeRecord(document, fromWire(raw));
    this.#readOnly.note(document, record.key, record);
    return record;
  }

  /** Sends a write, unless this client has read the record and could not read all of it. */
  async #edit(document: AnyDocument, key: string, write: WriteMessage, deadline: Deadline): Promise<void> {
    let refusal = this.#readOnly.refusal(document, key);
    if (this.#readOnly.overflowed) {
      const raw = await this.#fetchOne(document, key, deadline);
      refusal = this.#readOnly.note(document, key, raw && decodeRecord(document, fromWire(raw)));
    }
    if (refusal) throw refusal;
    await this.#writes.write(write, document, deadline);
  }
}
