/** The registry of error codes. The types, the wire form and the JSON Schema all come from here. */

import type { AnyObject } from "../../cache/codec/any.ts";
import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";

/** The details that each registered code carries when it is sent. */
export interface RefusalDetails {
  /** A field of a selection is not valid. */
  selection_invalid: { field: string; value: string | null };
  /** The cursor is older than the history that the server keeps. */
  cursor_stale: { asOf: bigint; current: bigint };
  /** The cursor could not be parsed. */
  cursor_invalid: null;
  /** A reference points outside its declared target. */
  reference_outside_target: null;
  /** The selection includes a document variant, which CultNet does not carry. */
  variant_unsupported: { subscriptionId: string | null };
  /** The server stores no document of that schema and key. */
  unowned_schema: { schemaId: string };
  /** The server does not serve messages of that version. */
  unsupported_schema_version: { schemaVersion: string };
  /** The request lacks a field or has one of the wrong type. */
  message_invalid: { field: string };
  /** The snapshot would hold too many documents. */
  snapshot_document_limit_exceeded: { documentCount: number; maxSnapshotDocuments: number };
  /** The snapshot would take too many bytes. */
  snapshot_byte_limit_exceeded: { responseBytes: number; maxSnapshotBytes: number };
  /** The put was refused, because no snapshot could ever return the document. */
  document_unservable: { responseBytes: number; maxSnapshotBytes: number };
}

/** The details as they are received. Python refuses a document that is too large for RUDP with no byte bound. */
export interface ReceivedDetails extends Omit<RefusalDetails, "document_unservable"> {
  /** The put was refused, because no snapshot could ever return the document. */
  document_unservable: { responseBytes: number; maxSnapshotBytes: number | null };
}

/** A code in the registry. */
export type RefusalCode = keyof RefusalDetails;

/** A refusal whose code is in the registry, and fixes its details. */
export type KnownRefusal<Code extends RefusalCode = RefusalCode> = {
  [C in Code]: { readonly known: true; readonly code: C; readonly details: ReceivedDetails[C] };
}[Code];

/** A refusal that this build cannot classify, with its code and details as they came. */
export interface OtherRefusal {
  /** It is not in the registry, or its details are not its code's. */
  readonly known: false;
  /** The peer's code. */
  readonly code: string;
  /** The peer's details. */
  readonly details: AnyObject | null;
}

/** Why a peer refused. Check `known`, then switch on `code`. */
export type CultNetRefusal = KnownRefusal | OtherRefusal;

const field = c.slot("field", c.string);
const responseBytes = c.slot("responseBytes", c.safeInteger);
const ByteBound = c.keyed("ByteBound", { responseBytes, maxSnapshotBytes: c.slot("maxSnapshotBytes", c.safeInteger) });

/** The codec of each code's details, or null where it has none. Codes are never renamed, reused or given new keys. */
export const REGISTRY: {
  readonly [Code in RefusalCode]: RefusalDetails[Code] extends null ? null : Codec<RefusalDetails[Code]>;
} = {
  selection_invalid: c.keyed("SelectionInvalid", { field, value: c.slot("value", c.nullable(c.string)) }),
  cursor_stale: c.keyed("CursorStale", { asOf: c.slot("asOf", c.uint64), current: c.slot("current", c.uint64) }),
  cursor_invalid: null,
  reference_outside_target: null,
  variant_unsupported: c.keyed("VariantUnsupported", {
    subscriptionId: c.slot("subscriptionId", c.nullable(c.string)),
  }),
  unowned_schema: c.keyed("UnownedSchema", { schemaId: c.slot("schemaId", c.string) }),
  unsupported_schema_version: c.keyed("UnsupportedSchemaVersion", { schemaVersion: c.slot("schemaVersion", c.string) }),
  message_invalid: c.keyed("MessageInvalid", { field }),
  snapshot_document_limit_exceeded: c.keyed("DocumentBound", {
    documentCount: c.slot("documentCount", c.safeInteger),
    maxSnapshotDocuments: c.slot("maxSnapshotDocuments", c.safeInteger),
  }),
  snapshot_byte_limit_exceeded: ByteBound,
  document_unservable: ByteBound,
};

const ReceivedUnservable: Codec<ReceivedDetails["document_unservable"]> = c.keyed("ByteBound", {
  responseBytes,
  maxSnapshotBytes: c.slot("maxSnapshotBytes", c.nullable(c.safeInteger)),
});

/** Whether a code is in the registry. */
export function isRefusalCode(code: string): code is RefusalCode {
  return Object.hasOwn(REGISTRY, code);
}

/** The codec of a code's details as they are received, or null where it has none. */
export function receivedDetailsCodec(code: RefusalCode): Codec<AnyObject> | null {
  return (code === "document_unservable" ? ReceivedUnservable : REGISTRY[code]) as Codec<AnyObject> | null;
}
