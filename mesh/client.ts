import { Buffer } from "node:buffer";
import {
  checkDocument,
  checkKey,
  checkKeyList,
  decodeRecord,
  type DocumentRecord,
  type DocumentType,
} from "../cache/document.ts";
import { nextStamp } from "../cache/stamp.ts";
import type { HelloMessage } from "../contracts/hello.ts";
import { type CultNetMessage, CultNetMessageError, encodeCultNetMessage } from "../contracts/message.ts";
import { CultNetPeerError, refusals, UnconfirmedWriteError } from "../error/mod.ts";
import { connect, type ConnectOptions } from "../transport/mod.ts";
import { checkTimeout, ClientLink, type RequestOptions } from "./client_link.ts";
import type { Request } from "./outstanding.ts";
import { ReadOnlyKeys } from "./read_only_keys.ts";
import { randomRuntimeId } from "./server_options.ts";
import { fromWire, toWire } from "./wire_documents.ts";

/** Options of {@linkcode dial}, which takes those of `connect` too. */
export interface DialOptions extends ConnectOptions {
  /** The client's name in hello. By default it is random. */
  readonly runtimeId?: string;
  /**
   * How long each request waits for its whole answer.
   *
   * @default {30000}
   */
  readonly timeoutMs?: number;
}

/** Options of {@linkcode Client.snapshot}. */
export interface SnapshotOptions extends RequestOptions {
  /** Only the records under these keys. */
  readonly keys?: readonly string[];
}

/** A connection to a document server. Any number of requests may be in flight; a refusal fails only its own. */
export interface Client extends AsyncDisposable {
  /** Waits for the server's hello. Some upstream servers never send one, and nothing else needs it. */
  hello(options?: RequestOptions): Promise<HelloMessage>;
  /** The records of a type. */
  snapshot<T>(document: DocumentType<T>, options?: SnapshotOptions): Promise<DocumentRecord<T>[]>;
  /** The value under a key, or undefined. */
  get<T>(document: DocumentType<T>, key: string, options?: RequestOptions): Promise<T | undefined>;
  /**
   * Resolves once the value is known to be stored. It rejects with `UnconfirmedWriteError` when that cannot be known;
   * after any other rejection it was not stored. A key that this client read as read-only is refused without asking.
   */
  put<T>(document: DocumentType<T>, key: string, value: NoInfer<T>, options?: RequestOptions): Promise<void>;
  /** Sends the message that `build` makes for a fresh id, and waits for the first answer that carries that id. */
  request(build: (messageId: string) => CultNetMessage, options?: RequestOptions): Promise<CultNetMessage>;
  /** Sends a message that needs no answer. */
  send(message: CultNetMessage, options?: RequestOptions): Promise<void>;
  /** Hears of each message that answers no waiting request, until the result is disposed. */
  onMessage(listener: (message: CultNetMessage) => void): Disposable;
  /** Closes the connection, and fails the requests that still wait. */
  close(): Promise<void>;
}

/** How long after dialling a put waits to learn whether the server sends receipts. */
const HELLO_GRACE_MS = 500;
/** A forwarded write shows up late, so a put is read back more than once. */
const READ_BACK_DELAYS_MS = [0, 50, 150, 300];

/** Connects to a document server and says hello. */
export async function dial(url: string, options: DialOptions = {}): Promise<Client> {
  const { timeoutMs = 30_000 } = options;
  checkTimeout(timeoutMs);
  const hello = encodeCultNetMessage({
    schemaVersion: "cultnet.hello.v0",
    runtimeId: options.runtimeId || randomRuntimeId(),
    runtimeKind: "cultwire",
    supportedMessageVersions: [
      "cultnet.hello.v0",
      "cultnet.snapshot_response_raw.v0",
      "cultnet.write_admitted.v0",
      "cultnet.error.v0",
      "cultnet.error.v1",
    ],
    supportsSchemaCatalog: false,
  });
  const connection = await connect(url, options);
  await connection.send("schema", hello);
  return new DocumentClient(new ClientLink(connection, timeoutMs));
}

class DocumentClient implements Client {
  readonly #link: ClientLink;
  readonly #readOnly = new ReadOnlyKeys();
  readonly #helloGrace: Promise<unknown>;

  constructor(link: ClientLink) {
    this.#link = link;
    this.#helloGrace = link.hello({ timeoutMs: HELLO_GRACE_MS }).catch(() => {});
  }

  hello(options: RequestOptions = {}): Promise<HelloMessage> {
    return this.#link.hello(options);
  }

  async snapshot<T>(document: DocumentType<T>, options: SnapshotOptions = {}): Promise<DocumentRecord<T>[]> {
    checkDocument(document);
    checkKeyList(options.keys);
    const recordKeys = options.keys && [...options.keys];
    // Upstream's servers disagree about what an empty filter means.
    if (recordKeys?.length === 0) return [];
    const schemaIds = [...new Set([document.schemaId, document.name, ...document.compatibleSchemaIds])];
    const answer = await this.#link.request(
      (messageId) => ({ schemaVersion: "cultnet.snapshot_request.v0", messageId, schemaIds, recordKeys }),
      options,
    );
    if (answer.schemaVersion !== "cultnet.snapshot_response_raw.v0") throw wrongAnswer(answer.schemaVersion);
    const records = answer.documents.map((record) => decodeRecord(document, fromWire(record)));
    for (const key of recordKeys ?? []) this.#readOnly.note(document, key, undefined);
    for (const record of records) this.#readOnly.note(document, record.key, record);
    return records;
  }

  async get<T>(document: DocumentType<T>, key: string, options: RequestOptions = {}): Promise<T | undefined> {
    return (await this.#read(document, key, options))?.value;
  }

  async put<T>(document: DocumentType<T>, key: string, value: T, options: RequestOptions = {}): Promise<void> {
    checkDocument(document);
    checkKey(key);
    const payload = document.codec.encode(value);
    const refusal = this.#readOnly.overflowed
      ? this.#readOnly.note(document, key, await this.#read(document, key, options))
      : this.#readOnly.refusal(document, key);
    if (refusal) throw refusal;
    const record = toWire(document, { key, storedAt: nextStamp(), payload });
    let sent = false;
    try {
      const answer = await this.#link.request(
        (messageId) => ({ schemaVersion: "cultnet.document_put_raw.v0", messageId, document: record }),
        options,
        (request) => {
          sent = true;
          if (!this.#getsReceipts()) void this.#readBack(request, document, key, payload);
        },
      );
      if (answer.schemaVersion !== "cultnet.write_admitted.v0") throw wrongAnswer(answer.schemaVersion);
    } catch (error) {
      throw sent && !(error instanceof CultNetPeerError) ? new UnconfirmedWriteError(key, error) : error;
    }
  }

  request(build: (messageId: string) => CultNetMessage, options: RequestOptions = {}): Promise<CultNetMessage> {
    return this.#link.request(build, options);
  }

  send(message: CultNetMessage, options: RequestOptions = {}): Promise<void> {
    return this.#link.connection.send("schema", encodeCultNetMessage(message), options);
  }

  onMessage(listener: (message: CultNetMessage) => void): Disposable {
    this.#link.listeners.add(listener);
    return { [Symbol.dispose]: () => void this.#link.listeners.delete(listener) };
  }

  close(): Promise<void> {
    return this.#link.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #read<T>(
    document: DocumentType<T>,
    key: string,
    options: RequestOptions,
  ): Promise<DocumentRecord<T> | undefined> {
    return (await this.snapshot(document, { ...options, keys: [key] })).find((record) => record.key === key);
  }

  #getsReceipts(): boolean {
    return this.#link.peerHello?.supportedMessageVersions?.includes("cultnet.write_admitted.v0") ?? false;
  }

  /** Stands in for the receipt that an older server does not send. */
  async #readBack<T>(put: Request, document: DocumentType<T>, key: string, payload: Uint8Array): Promise<void> {
    const { requests } = this.#link;
    let reason = "the server does not return the value";
    await this.#helloGrace;
    try {
      for (const delayMs of READ_BACK_DELAYS_MS) {
        if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
        if (!requests.has(put) || this.#getsReceipts()) return;
        const record = await this.#read(document, key, {});
        // C# encodes payloads afresh, so it is the values that are compared.
        if (!record || Buffer.compare(document.codec.encode(record.value), payload) !== 0) continue;
        const receipt = { messageId: put.id, operation: "put", schemaId: document.schemaId, recordKey: key } as const;
        return requests.settle(put.id, { schemaVersion: "cultnet.write_admitted.v0", ...receipt });
      }
    } catch (error) {
      reason = `reading it back failed (${(error as Error).message})`;
    }
    requests.abandon(put, new Error(reason, put.suspect && { cause: put.suspect }));
  }
}

function wrongAnswer(schemaVersion: string): CultNetMessageError {
  return new CultNetMessageError(
    `Cannot use the peer's answer: it is a ${schemaVersion}`,
    refusals.messageInvalid({ field: "schemaVersion" }),
  );
}
