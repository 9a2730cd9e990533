import { checkOptions, checkValue, invalidOption, is, type Rules } from "../../internal/options.ts";
import {
  type AnyDocument,
  checkDocument,
  checkKey,
  decodeRecord,
  type DocumentRecord,
  type DocumentType,
  encodeWhole,
} from "../../cache/document.ts";
import { nextStamp } from "../../cache/stamp.ts";
import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import type { HelloMessage } from "../../contracts/messages/hello.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import type { SchemaDescriptor } from "../../contracts/messages/schema_catalog.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { TransportError } from "../../error/transport.ts";
import type {
  Client,
  ClientWriteOptions,
  MessageOptions,
  RawSnapshotOptions,
  SchemaFilter,
  ShardFilter,
  SnapshotOptions,
} from "./api.ts";
import { type BuildRequest, expectAnswer } from "./link.ts";
import { type Connect, type DialOptions, resolveDialOptions } from "./options.ts";
import { recordsIn, selectionRequest, sendsParts, snapshotRequest } from "./reads.ts";
import {
  checkOrdering,
  FILTER_RULES,
  type OrderedSelectOptions,
  type Page,
  SELECT_RULES,
  sorterBy,
  toSelection,
} from "./selection.ts";
import { subjectOf, type WriteMessage } from "./confirmed_write.ts";
import { beforeDeadline, type Deadline, REQUEST_RULES, type RequestOptions, startDeadline } from "../deadline.ts";
import { GetBatcher } from "./get_batcher.ts";
import { LinkKeeper, type RouteFinder } from "./link_keeper.ts";
import { type Calls, callsOver, partsOf } from "../operations/client_calls.ts";
import { cultNetCarrier } from "../operations/cultnet_link.ts";
import { ReadOnlyKeys } from "./read_only_keys.ts";
import { type Replica, startReplica } from "./replica.ts";
import { ClientSubscription, type SubscribeOptions } from "./subscription.ts";
import { fromWire, requestIds, toWire } from "../wire_documents.ts";
import { outlineOf } from "../../cache/codec/outline.ts";
import type { MessageType } from "../realtime.ts";
import { ClientRealtime } from "./realtime.ts";
import { readVersioned, Updates } from "./versions.ts";
import { WriteRouter } from "./write_router.ts";
import { MAX_PAGE } from "../../contracts/messages/selection.ts";

const SNAPSHOT_RULES: Rules<SnapshotOptions> = { keys: FILTER_RULES.keys, ...REQUEST_RULES };
const RAW_SNAPSHOT_RULES: Rules<RawSnapshotOptions> = { schemaIds: is.list(is.string), ...SNAPSHOT_RULES };
const SUBSCRIBE_RULES: Rules<SubscribeOptions> = {
  ...FILTER_RULES,
  orderBy: is.text,
  descending: is.boolean,
  limit: is.whole(1, MAX_PAGE),
  maxUnreadBytes: is.count,
  ...REQUEST_RULES,
};
const SCHEMA_RULES: Rules<SchemaFilter> = {
  schemaIds: is.list(is.text),
  kinds: is.list(is.text),
  includeSchemaJson: is.boolean,
  ...REQUEST_RULES,
};
const WRITE_RULES: Rules<ClientWriteOptions> = { ifVersion: is.either(is.text, is.oneOf(null)), ...REQUEST_RULES };
const MESSAGE_RULES: Rules<MessageOptions> = { messageId: is.string, ...REQUEST_RULES };

/** Makes a client of the first of some URLs, or of the routes that a finder gives, that it can use. */
export async function dialServers(
  servers: readonly string[] | RouteFinder,
  options: DialOptions,
  connect: Connect,
): Promise<Client> {
  if (Array.isArray(servers) && servers.length === 0) {
    throw new TransportError("invalid_url", "Cannot dial: the list of URLs is empty");
  }
  const keeper = new LinkKeeper(servers, resolveDialOptions(options, connect));
  const realtime = new ClientRealtime(keeper);
  await keeper.connect(options.signal);
  realtime.dialled();
  return new DocumentClient(keeper, realtime);
}

function putOf<T>(document: DocumentType<T>, key: string, value: T): WriteMessage {
  const record = toWire(document, { key, storedAt: nextStamp(), payload: encodeWhole(document, key, value) });
  return { schemaVersion: "cultnet.document_put_raw.v0", messageId: "", document: record };
}

class DocumentClient implements Client {
  readonly call: Calls["call"];
  readonly attempt: Calls["attempt"];
  readonly batch: Calls["batch"];
  readonly closed: Promise<Error | undefined>;
  readonly #updates = new Updates();
  readonly #keeper: LinkKeeper;
  readonly #writes: WriteRouter;
  readonly #readOnly = new ReadOnlyKeys();
  readonly #gets: GetBatcher;

  constructor(keeper: LinkKeeper, readonly realtime: ClientRealtime) {
    this.closed = keeper.finished;
    this.#keeper = keeper;
    this.#gets = new GetBatcher(keeper);
    this.#writes = new WriteRouter(keeper);
    const parts = partsOf(cultNetCarrier(this), keeper.settings.timeoutMs);
    ({ call: this.call, attempt: this.attempt, batch: this.batch } = callsOver(parts, false));
  }

  get url(): string | undefined {
    return this.#keeper.current?.url;
  }

  get isUpstreamAuthority(): boolean {
    return this.#keeper.latest?.isUpstreamAuthority ?? false;
  }

  async hello(options?: RequestOptions): Promise<HelloMessage> {
    const deadline = this.#begin("wait for hello", options);
    return await this.#keeper.use(deadline, (link) => beforeDeadline(deadline, link.hello));
  }

  async get<T>(document: DocumentType<T>, key: string, options?: RequestOptions): Promise<T | undefined> {
    checkDocument(document);
    checkKey(key);
    checkOptions(options, "get", REQUEST_RULES);
    const { current, settings } = this.#keeper;
    // Other servers would refuse a whole batch for one key's sake, and some in silence.
    const found = sendsParts(current)
      ? (await this.#gets.add(document, key, options?.timeoutMs ?? settings.timeoutMs, options?.signal)).get(key)
      : await this.#fetchOne(document, key, this.#begin("get", options));
    if (found instanceof Error) throw found;
    if (found) return this.#decode(document, found).value;
    this.#readOnly.note(document, key, undefined);
  }

  async snapshot<T>(document: DocumentType<T>, options: SnapshotOptions = {}): Promise<DocumentRecord<T>[]> {
    checkDocument(document);
    checkOptions(options, "take a snapshot", SNAPSHOT_RULES);
    const records = await this.rawSnapshot({ ...options, schemaIds: requestIds(document) });
    for (const key of options.keys ?? []) this.#readOnly.note(document, key, undefined);
    return records.map((record) => this.#decode(document, record));
  }

  async rawSnapshot(options: RawSnapshotOptions = {}): Promise<RawDocumentRecord[]> {
    const deadline = this.#begin("take a snapshot", options, RAW_SNAPSHOT_RULES);
    const { schemaIds, keys } = options;
    // Upstream's servers disagree about what an empty filter means.
    if (schemaIds?.length === 0 || keys?.length === 0) return [];
    return await this.#fetch(deadline, schemaIds?.slice(), keys?.slice()).catch((error) => {
      // The server takes a request for one key as a get. A snapshot leaves out what may not be read, however few its keys.
      if (keys?.length === 1 && error instanceof CultNetPeerError && error.code === "read_not_authorized") return [];
      throw error;
    });
  }

  async select<T>(document: DocumentType<T>, options: Partial<OrderedSelectOptions> = {}): Promise<Page<T>> {
    const deadline = this.#begin("select", options, SELECT_RULES);
    const selection = toSelection(document, options);
    if (!selection) return { records: [], matched: 0, asOf: 0, next: undefined, edges: [] };
    const answer = await this.#keeper.read(selectionRequest(selection), deadline);
    checkOrdering(selection, answer);
    const { documents, matched, asOf, next, edges } = expectAnswer(answer, "cultnet.snapshot_response_raw.v1");
    const records = (documents ?? []).map((record) => this.#decode(document, record));
    const page = { records, asOf, next: next ?? undefined, edges: edges ?? [] };
    return options.orderBy === undefined ? { ...page, matched } : page as Page<T>;
  }

  subscribe<T>(document: DocumentType<T>, options: SubscribeOptions = {}): ClientSubscription<T> {
    const { signal, timeoutMs } = this.#begin("subscribe", options, SUBSCRIBE_RULES);
    const { keys, where, orderBy, descending, limit, maxUnreadBytes = 16 * 2 ** 20 } = options;
    if (orderBy === undefined && (descending ?? limit) !== undefined) {
      throw invalidOption("orderBy", "set, for limit or descending to mean anything");
    }
    const selection = toSelection(document, { keys, where, orderBy, descending, limit });
    return new ClientSubscription({ keeper: this.#keeper, selection, signal, timeoutMs, maxUnreadBytes }, {
      read: (record) => this.#decode(document, record),
      // Under `where` or `orderBy`, a record that is removed may still exist.
      forget: (key) => void (where ?? orderBy ?? this.#readOnly.note(document, key, undefined)),
      sort: orderBy === undefined ? undefined : sorterBy(document, orderBy, descending ?? false),
    });
  }

  async replica<T>(document: DocumentType<T>, options?: SubscribeOptions): Promise<Replica<T>> {
    await this.#keeper.link(this.#begin("make a replica", options, SUBSCRIBE_RULES));
    return await startReplica(this.subscribe(document, options), this.#keeper.settings.onError);
  }

  async put<T>(document: DocumentType<T>, key: string, value: T, options?: ClientWriteOptions): Promise<void> {
    checkDocument(document);
    checkKey(key);
    await this.#edit(document, putOf(document, key, value), this.#begin("put", options, WRITE_RULES), options);
  }

  async putRaw(record: RawDocumentRecord, options?: ClientWriteOptions): Promise<void> {
    const deadline = this.#begin("put", options, WRITE_RULES);
    const message = { schemaVersion: "cultnet.document_put_raw.v0", messageId: "", document: record } as const;
    await this.#writes.write({ message, ifVersion: options?.ifVersion }, deadline);
  }

  async delete(document: AnyDocument | string, key: string, options?: ClientWriteOptions): Promise<void> {
    checkKey(key);
    const removal = { schemaVersion: "cultnet.document_delete.v0", messageId: "", recordKey: key } as const;
    const deadline = this.#begin("delete", options, WRITE_RULES);
    if (typeof document === "string") {
      const message = { ...removal, schemaId: document };
      return await this.#writes.write({ message, ifVersion: options?.ifVersion }, deadline);
    }
    checkDocument(document);
    await this.#edit(document, { ...removal, schemaId: document.schemaId }, deadline, options);
  }

  async version(document: AnyDocument, key: string, options?: RequestOptions): Promise<string | null> {
    checkDocument(document);
    checkKey(key);
    return (await readVersioned(this.#keeper, document, key, this.#begin("read a version", options))).version ?? null;
  }

  async update<T>(
    document: DocumentType<T>,
    key: string,
    change: (current: T | undefined) => T,
    options?: RequestOptions,
  ): Promise<T> {
    checkDocument(document);
    checkKey(key);
    checkValue("change", change, is.function);
    const deadline = this.#begin("update", options);
    return await this.#updates.run(key, deadline, async () => {
      const { version: ifVersion = null, document: raw } = await readVersioned(this.#keeper, document, key, deadline);
      const record = raw && decodeRecord(document, fromWire(raw));
      const refusal = this.#readOnly.note(document, key, record);
      if (refusal) throw refusal;
      const next = await change(record?.value);
      await this.#edit(document, putOf(document, key, next), deadline, { ifVersion });
      return next;
    });
  }

  emit<T>(message: MessageType<T>, value: T): Promise<void> {
    return this.realtime.emit(message, value, () => this.#begin("emit"));
  }

  on<T>(message: MessageType<T>, listener: (value: T) => unknown): Disposable {
    return this.realtime.on(message, listener);
  }

  async schemas(options: SchemaFilter = {}): Promise<SchemaDescriptor[]> {
    const deadline = this.#begin("list schemas", options, SCHEMA_RULES), { includeSchemaJson = true } = options;
    const filter = { includeSchemaJson, schemaIds: options.schemaIds?.slice(), kinds: options.kinds?.slice() };
    if (filter.schemaIds?.length === 0 || filter.kinds?.length === 0) return [];
    const answer = await this.#keeper.read(
      (messageId) => ({ schemaVersion: "cultnet.schema_catalog_request.v0", messageId, ...filter }),
      deadline,
    );
    return expectAnswer(answer, "cultnet.schema_catalog_response.v0").schemas;
  }

  async shards(options: ShardFilter = {}): Promise<ShardDescriptor[]> {
    const deadline = this.#begin("list shards", options, RAW_SNAPSHOT_RULES);
    const filter = { schemaIds: options.schemaIds?.slice(), recordKeys: options.keys?.slice() };
    if (filter.schemaIds?.length === 0 || filter.recordKeys?.length === 0) return [];
    const answer = await this.#keeper.read(
      (messageId) => ({ schemaVersion: "cultnet.shard_catalog_request.v0", messageId, ...filter }),
      deadline,
    );
    return expectAnswer(answer, "cultnet.shard_catalog_response.v0").shards;
  }

  async request(build: BuildRequest, options?: MessageOptions): Promise<CultNetMessage> {
    const deadline = this.#begin("send a request", options, MESSAGE_RULES);
    return await this.#keeper.use(deadline, (link) => link.write(build, deadline, options?.messageId));
  }

  async send(message: CultNetMessage, options?: RequestOptions): Promise<void> {
    const deadline = this.#begin("send", options);
    await this.#keeper.use(deadline, (link) => beforeDeadline(deadline, link.send(message, deadline.signal)));
  }

  onMessage(listener: (message: CultNetMessage) => void): Disposable {
    return this.#keeper.listeners.add(listener);
  }

  close(): Promise<void> {
    this.#gets.flush();
    return this.#writes.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Checks a call's options, and starts it behind the gets that were made before it. */
  #begin(action: string, options?: RequestOptions, rules = REQUEST_RULES): Deadline {
    checkOptions(options, action, rules);
    this.#gets.flush();
    return startDeadline(options?.timeoutMs ?? this.#keeper.settings.timeoutMs, options?.signal);
  }

  async #fetch(deadline: Deadline, schemaIds?: string[], keys?: string[]): Promise<RawDocumentRecord[]> {
    return recordsIn(await this.#keeper.read(snapshotRequest(schemaIds, keys), deadline));
  }

  async #fetchOne(document: AnyDocument, key: string, deadline: Deadline): Promise<RawDocumentRecord | undefined> {
    return (await this.#fetch(deadline, requestIds(document), [key])).find(({ recordKey }) => recordKey === key);
  }

  #decode<T>(document: DocumentType<T>, raw: RawDocumentRecord): DocumentRecord<T> {
    const record = decodeRecord(document, fromWire(raw));
    this.#readOnly.note(document, record.key, record);
    return record;
  }

  /** Sends a write, unless this client has read the record and could not read all of it. */
  async #edit(
    document: AnyDocument,
    message: WriteMessage,
    deadline: Deadline,
    options?: ClientWriteOptions,
  ): Promise<void> {
    const key = subjectOf(message).recordKey, ifVersion = options?.ifVersion;
    let refusal = this.#readOnly.refusal(document, key);
    if (this.#readOnly.overflowed) {
      const raw = await this.#fetchOne(document, key, deadline);
      refusal = this.#readOnly.note(document, key, raw && decodeRecord(document, fromWire(raw)));
    }
    if (refusal) throw refusal;
    await this.#writes.write({ message, document, ifVersion, outline: outlineOf(document.codec) }, deadline);
  }
}
