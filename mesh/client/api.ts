/** What a client offers. */

import type { AnyDocument, DocumentRecord, DocumentType } from "../../cache/document.ts";
import type { RawDocumentRecord } from "../../contracts/messages/documents.ts";
import type { HelloMessage } from "../../contracts/messages/hello.ts";
import type { CultNetMessage } from "../../contracts/message.ts";
import type { ShardDescriptor } from "../../contracts/messages/routing.ts";
import type { SchemaDescriptor, SchemaKind } from "../../contracts/messages/schema_catalog.ts";
import type { OrderedPage, OrderedSelectOptions, Page, SelectOptions } from "./selection.ts";
import type { RequestOptions } from "../deadline.ts";
import type { OperationClient } from "../operations/client.ts";
import type { MessageType } from "../realtime.ts";
import type { Replica } from "./replica.ts";
import type { SubscribeOptions, Subscription } from "./subscription.ts";

/** Options of {@linkcode Client.snapshot}. */
export interface SnapshotOptions extends RequestOptions {
  /** Only the records under these keys. */
  readonly keys?: readonly string[];
}

/** Options of {@linkcode Client.rawSnapshot}. */
export interface RawSnapshotOptions extends SnapshotOptions {
  /** Only the records of these schemas. */
  readonly schemaIds?: readonly string[];
}

/** Options of {@linkcode Client.schemas}. */
export interface SchemaFilter extends RequestOptions {
  /** Only the entries with these ids. */
  readonly schemaIds?: readonly string[];
  /** Only the entries of these kinds. */
  readonly kinds?: readonly SchemaKind[];
  /**
   * Whether each entry comes with its schema.
   *
   * @default {true}
   */
  readonly includeSchemaJson?: boolean;
}

/** Options of {@linkcode Client.shards}. */
export interface ShardFilter extends RequestOptions {
  /** Only the shards that could hold records of one of these schemas. */
  readonly schemaIds?: readonly string[];
  /** Only the shards that could hold one of these keys. */
  readonly keys?: readonly string[];
}

/** Options of a client's put or delete. */
export interface ClientWriteOptions extends RequestOptions {
  /**
   * Has it refused with `version_conflict` unless the record has this version, or for null unless there is none. It
   * needs the right to read the record, and a server that cannot compare versions is never sent the write.
   */
  readonly ifVersion?: string | null;
}

/** Options of {@linkcode Client.request}. */
export interface MessageOptions extends RequestOptions {
  /** The id to send it under, in place of a fresh one. */
  readonly messageId?: string;
}

/** What is known of the server that a request is about to be sent to. */
export interface ServerFacts {
  /** Its hello, once that has come. */
  readonly peerHello: HelloMessage | undefined;
  /** The authority that it has shown itself to be, if `dialVerse` found it. */
  readonly authorityRuntimeId: string | undefined;
}

/**
 * A connection to a document server, made again when it is lost. Any number of calls may be in flight. They leave in
 * call order, and a refusal fails only its own.
 */
export interface Client extends AsyncDisposable, Pick<OperationClient, "call" | "attempt" | "batch"> {
  /** The server that it is connected to, or undefined while the link is down. */
  readonly url: string | undefined;
  /** Whether `dialVerse` found an authority that is not Cultwire, which is then read and called in upstream's way. */
  readonly isUpstreamAuthority: boolean;
  /**
   * Resolves once the client has ended for good: with undefined after `close`, and otherwise with the reason, such as a
   * `CultNetPeerError` whose code is `dismissed` or `unauthenticated`.
   */
  readonly closed: Promise<Error | undefined>;
  /** Waits for the server's hello. Some upstream servers never send one, and nothing else needs it. */
  hello(options?: RequestOptions): Promise<HelloMessage>;
  /** The value under a key, or undefined. */
  get<T>(document: DocumentType<T>, key: string, options?: RequestOptions): Promise<T | undefined>;
  /** The records of a type. */
  snapshot<T>(document: DocumentType<T>, options?: SnapshotOptions): Promise<DocumentRecord<T>[]>;
  /** Records of any type, undecoded. Their payloads may be views of one buffer. */
  rawSnapshot(options?: RawSnapshotOptions): Promise<RawDocumentRecord[]>;
  /** One page of the records that match, in the order of an index. */
  select<T>(document: DocumentType<T>, options: OrderedSelectOptions): Promise<OrderedPage<T>>;
  /** One page of the records that match, answered from the server's indexes. */
  select<T>(document: DocumentType<T>, options?: SelectOptions): Promise<Page<T>>;
  /** Yields a snapshot and then each change, with no gap or repeat. After a lost link it yields a new snapshot. */
  subscribe<T>(document: DocumentType<T>, options?: SubscribeOptions): Subscription<T>;
  /** Makes a local copy that follows the server, and resolves once it holds the first snapshot. */
  replica<T>(document: DocumentType<T>, options?: SubscribeOptions): Promise<Replica<T>>;
  /**
   * Resolves once the value is known to be stored. It rejects with `UnconfirmedWriteError` when that cannot be known;
   * after any other rejection it was not stored. A key that this client read as read-only is refused without asking.
   */
  put<T>(document: DocumentType<T>, key: string, value: NoInfer<T>, options?: ClientWriteOptions): Promise<void>;
  /**
   * Stores what `change` makes of the latest value, and gives it. If another writer gets in between, it starts again,
   * so `change` may run more than once. It has the outcomes of `put`.
   */
  update<T>(
    document: DocumentType<T>,
    key: string,
    change: (current: T | undefined) => NoInfer<T>,
    options?: RequestOptions,
  ): Promise<T>;
  /** A record's version, or null if there is no record. Ask for it before the value, and pass it as `ifVersion`. */
  version(document: AnyDocument, key: string, options?: RequestOptions): Promise<string | null>;
  /** Stores a record byte for byte, with the outcomes of `put`. */
  putRaw(record: RawDocumentRecord, options?: ClientWriteOptions): Promise<void>;
  /** Removes a record of a type or a schema id, if there is one, with the outcomes of `put`. */
  delete(document: AnyDocument | string, key: string, options?: ClientWriteOptions): Promise<void>;
  /** The server's schema catalog, with the schemas themselves. */
  schemas(options?: SchemaFilter): Promise<SchemaDescriptor[]>;
  /** The server's shard catalog. */
  shards(options?: ShardFilter): Promise<ShardDescriptor[]>;
  /** Sends a realtime message. Only a reliable one waits for the link, and resolves once that has taken it. */
  emit<T>(message: MessageType<T>, value: NoInfer<T>): Promise<void>;
  /** Tells a listener of each realtime message of a type, until the result is disposed. */
  on<T>(message: MessageType<T>, listener: (value: T) => unknown): Disposable;
  /** Sends the message that `build` makes for an id, once, and waits for the first answer that carries that id. */
  request(
    build: (messageId: string, server: ServerFacts) => CultNetMessage,
    options?: MessageOptions,
  ): Promise<CultNetMessage>;
  /** Sends a message that needs no answer. */
  send(message: CultNetMessage, options?: RequestOptions): Promise<void>;
  /** Hears of each message that nothing waits for, until the result is disposed. */
  onMessage(listener: (message: CultNetMessage) => void): Disposable;
  /** Closes the connection, fails the calls that still wait, and ends the subscriptions. */
  close(): Promise<void>;
}
