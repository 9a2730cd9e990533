/** What the server answers to each request. It knows nothing of connections. */

import type { Cache } from "../cache/cache.ts";
import { CacheError } from "../cache/cache_error.ts";
import { CodecError } from "../cache/codec_error.ts";
import type { AnyDocument } from "../cache/document.ts";
import { quoted } from "../cache/printable.ts";
import { isStamp } from "../cache/stamp.ts";
import {
  type DocumentPutMessage,
  RawDocument,
  type RawDocumentRecord,
  type SnapshotRequestMessage,
  SnapshotResponse,
} from "../contracts/documents.ts";
import type { HelloMessage } from "../contracts/hello.ts";
import * as refusals from "../error/refusals.ts";
import { Refused } from "./refused.ts";
import type { Peer, ServerSettings } from "./server_options.ts";
import { documentsCalled, fromWire, toWire } from "./wire_documents.ts";

function encodeSnapshot(messageId: string, documents: RawDocumentRecord[]): Uint8Array {
  return SnapshotResponse.encode({ schemaVersion: "cultnet.snapshot_response_raw.v0", messageId, documents });
}

/** The size of a response, without holding it all at once. */
function measureSnapshot(messageId: string, documents: RawDocumentRecord[]): number {
  const headerGrowth = documents.length < 16 ? 0 : documents.length < 0x10000 ? 2 : 4;
  const empty = encodeSnapshot(messageId, []).length;
  return documents.reduce((size, document) => size + RawDocument.encode(document).length, empty + headerGrowth);
}

function invalid(field: string, text: string): Refused {
  return new Refused(text, refusals.messageInvalid({ field }));
}

/** Answers one peer's requests from a cache. Each method throws {@linkcode Refused} to refuse. */
export class DocumentService {
  readonly #maxBytes: number;

  constructor(readonly cache: Cache, readonly settings: ServerSettings, maxFrameBytes: number) {
    this.#maxBytes = Math.min(settings.maxSnapshotBytes, maxFrameBytes);
  }

  /** The server's hello. */
  hello(): HelloMessage {
    return {
      schemaVersion: "cultnet.hello.v0",
      runtimeId: this.settings.runtimeId,
      runtimeKind: "cultwire",
      supportedDocumentTypes: this.cache.documents.map(({ name }) => name),
      supportedMessageVersions: [
        "cultnet.hello.v0",
        "cultnet.snapshot_request.v0",
        "cultnet.document_put_raw.v0",
        "cultnet.write_admitted.v0",
      ],
      supportsSchemaCatalog: false,
    };
  }

  /** The encoded response to a snapshot request. */
  async snapshot(peer: Peer, { messageId, schemaIds, recordKeys }: SnapshotRequestMessage): Promise<Uint8Array> {
    const { cache, settings: { canRead = true, maxSnapshotDocuments } } = this;
    const wanted = new Set(schemaIds?.flatMap((id) => documentsCalled(cache.documents, id)) ?? cache.documents);
    // Everything is read before any hook is awaited, so that the snapshot is of one moment.
    const matches = [...wanted].map((document) => ({ document, records: cache.rawRecords(document, recordKeys) }));
    const documents: RawDocumentRecord[] = [];
    let payloadBytes = 0;
    for (const { document, records } of matches) {
      for (const record of records) {
        if (canRead !== true && (!canRead || await canRead({ peer, document, key: record.key }) !== true)) continue;
        documents.push(toWire(document, record));
        payloadBytes += record.payload.length;
      }
    }
    const documentCount = documents.length;
    if (documentCount > maxSnapshotDocuments) {
      throw new Refused(
        `The snapshot has ${documentCount} documents, over maxSnapshotDocuments (${maxSnapshotDocuments})`,
        refusals.snapshotDocumentLimitExceeded({ documentCount, maxSnapshotDocuments }),
      );
    }
    const maxSnapshotBytes = this.#maxBytes;
    const response = payloadBytes <= maxSnapshotBytes ? encodeSnapshot(messageId, documents) : undefined;
    if (response && response.length <= maxSnapshotBytes) return response;
    const responseBytes = response?.length ?? measureSnapshot(messageId, documents);
    throw new Refused(
      `The snapshot takes ${responseBytes} bytes, over maxSnapshotBytes (${maxSnapshotBytes})`,
      refusals.snapshotByteLimitExceeded({ responseBytes, maxSnapshotBytes }),
    );
  }

  /** Checks that a put is well formed, allowed, owned and servable, and gives the type that it is for. */
  async admit(peer: Peer, { document: record }: DocumentPutMessage): Promise<AnyDocument> {
    const { cache: { documents }, settings: { canWrite } } = this;
    const { schemaId, schemaName, recordKey: key } = record;
    if (key === "") throw invalid("document.recordKey", "The record key is empty");
    if (!isStamp(record.storedAt)) throw invalid("document.storedAt", "storedAt is not an RFC 3339 time");
    if (!canWrite) throw new Refused("This server takes no writes: its host has not set canWrite");
    const document = documentsCalled(documents, schemaId)[0] ?? documents.find(({ name }) => name === schemaName);
    if (!document) {
      throw new Refused(`This server stores no ${quoted(schemaId)} documents`, refusals.unownedSchema({ schemaId }));
    }
    if (canWrite !== true && await canWrite({ peer, document, key }) !== true) {
      throw new Refused(`Not authorised to write ${document.name} ${quoted(key)}`);
    }
    const responseBytes = encodeSnapshot("0", [toWire(document, fromWire(record))]).length;
    const maxSnapshotBytes = this.#maxBytes;
    if (responseBytes <= maxSnapshotBytes) return document;
    throw new Refused(
      `No snapshot could return ${
        quoted(key)
      }: it takes ${responseBytes} bytes, over maxSnapshotBytes (${maxSnapshotBytes})`,
      refusals.documentUnservable({ responseBytes, maxSnapshotBytes }),
    );
  }

  /** Commits an admitted put. */
  async commit(document: AnyDocument, { recordKey, payload, storedAt }: RawDocumentRecord): Promise<void> {
    try {
      await this.cache.putRaw(document, recordKey, payload, { storedAt });
    } catch (error) {
      if (error instanceof CodecError) throw invalid("document.payload", error.message);
      const aboutTheRecord = error instanceof CacheError && error.key !== undefined;
      throw aboutTheRecord ? new Refused(error.message) : error;
    }
  }
}
