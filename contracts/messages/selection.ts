/** Selections and their pages. These carry every key, nil included. A selection is read and written as it is, blanks
 * and all, since it is the server that must say what is wrong with one. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { PageDocument, type RawDocumentHeader, type RawDocumentRecord, RawHeader } from "./documents.ts";
import { defaulted, type Exchange, message, messageId, nullable, optional } from "./shared_slots.ts";
import { between, text, type Unlisted } from "../write_rules.ts";

/** The most records in a page. */
export const MAX_PAGE = 200;

/** Names a record. */
export interface RecordRef {
  /** The id of the record's schema. */
  schemaId: string;
  /** The record's key. */
  recordKey: string;
}

/** A test of one declared index. */
export interface FieldPredicate {
  /** The index's name. */
  index: string;
  /** `any_of` takes `values`; the others take `number`. */
  op: "any_of" | "lt" | "le" | "ge" | "gt" | Unlisted;
  /** The strings that pass. */
  values: string[] | null;
  /** An exact decimal, with no exponent and no spare zeros. */
  number: string | null;
}

/** Keeps the records that point at a target. */
export interface CitesPredicate {
  /** The record that is pointed at. */
  target: RecordRef;
  /** The reference's role, or null for any. */
  role: string | null;
}

/** Keeps the records that are, or are not, pointed at. */
export interface CitedPredicate {
  /** The reference's role. */
  role: string;
  /** Whether such a reference must exist, or must not. */
  exists: boolean;
}

/** Which records are wanted. Every condition that is not null must hold. */
export interface Selection {
  /** The schemas to pass. */
  schemas: string[] | null;
  /** The keys to pass. */
  keys: string[] | null;
  /** Tests of declared indexes. */
  fields: FieldPredicate[] | null;
  /** A record that they point at. */
  cites: CitesPredicate | null;
  /** Whether others point at them. */
  cited: CitedPredicate | null;
  /** Whether payloads are left out or sent. */
  projection: "header" | "document" | Unlisted;
  /** Whether the latest write comes first. */
  descending: boolean;
  /** The most records in a page. Servers clamp it to between 1 and 200. */
  limit: number | null;
  /** The `next` of the page before. */
  cursor: string | null;
  /** The index to order by, in place of the last write. Only Cultwire has it, and other servers pass over it. */
  orderBy?: string;
}

/** A reference from one record to another. */
export interface SelectionEdge {
  /** The record that holds it. */
  from: RecordRef;
  /** The reference's role. */
  role: string;
  /** The record that it names. */
  to: RecordRef;
  /** How `payload` is written. */
  payloadEncoding: string | null;
  /** A dictionary reference's value, under the `document` projection. */
  payload: Uint8Array | null;
}

/** Asks for one page of a selection. */
export interface SelectionRequestMessage extends Exchange<"cultnet.snapshot_request.v1"> {
  /** Which records are wanted. */
  selection: Selection;
  /** The shard that it is about. */
  shardId: string | null;
  /** The epoch that the sender knows the shard by. */
  shardEpoch: bigint | null;
}

/** One page of a selection. */
export interface SelectionResponseMessage extends Exchange<"cultnet.snapshot_response_raw.v1"> {
  /** How many records match, on all pages. */
  matched: number;
  /** The shard's latest log sequence. */
  asOf: number;
  /** The cursor of the next page, or null on the last. */
  next: string | null;
  /** The page, under the `header` projection. */
  headers: RawDocumentHeader[] | null;
  /** The page, under the `document` projection. */
  documents: RawDocumentRecord[] | null;
  /** The references that matched, or null if the selection asks about none. */
  edges: SelectionEdge[] | null;
  /** The shard that it is about. */
  shardId: string | null;
  /** The epoch that the sender knows the shard by. */
  shardEpoch: bigint | null;
  /** The shard's log position that the records reflect. */
  shardLogSequence: number | null;
  /** The selection's `orderBy`, if it was honoured. `matched` then counts only the page. */
  orderBy?: string;
}

const Ref: Codec<RecordRef> = c.keyed("RecordRef", {
  schemaId: defaulted("schemaId", c.string, ""),
  recordKey: defaulted("recordKey", c.string, ""),
});

const Predicate: Codec<FieldPredicate> = c.keyed("FieldPredicate", {
  index: defaulted("index", c.string, ""),
  op: defaulted("op", c.string, ""),
  values: nullable("values", c.list(c.string)),
  number: nullable("number", c.string),
});

const Cites: Codec<CitesPredicate> = c.keyed("CitesPredicate", {
  target: defaulted("target", Ref, { schemaId: "", recordKey: "" }),
  role: nullable("role", c.string),
});

const Cited: Codec<CitedPredicate> = c.keyed("CitedPredicate", {
  role: defaulted("role", c.string, ""),
  exists: defaulted("exists", c.bool, false),
});

/** The wire form of a selection. */
export const SelectionCodec: Codec<Selection> = c.keyed("Selection", {
  schemas: nullable("schemas", c.list(c.string)),
  keys: nullable("keys", c.list(c.string)),
  fields: nullable("fields", c.list(Predicate)),
  cites: nullable("cites", Cites),
  cited: nullable("cited", Cited),
  projection: defaulted("projection", c.string, "header"),
  descending: defaulted("descending", c.bool, false),
  limit: nullable("limit", c.uint32),
  cursor: nullable("cursor", c.string),
  orderBy: optional("orderBy", c.string),
});

const Edge: Codec<SelectionEdge> = c.keyed("SelectionEdge", {
  from: c.slot("from", Ref),
  role: c.slot("role", text),
  to: c.slot("to", Ref),
  payloadEncoding: nullable("payloadEncoding", text),
  payload: nullable("payload", c.bytes),
});

/** The wire form of a selection request. */
export const SelectionRequest: Codec<SelectionRequestMessage> = message("cultnet.snapshot_request.v1", {
  messageId,
  selection: c.slot("selection", SelectionCodec),
  shardId: nullable("shardId", text),
  shardEpoch: nullable("shardEpoch", c.int64),
});

/** The wire form of a page. */
export const SelectionResponse: Codec<SelectionResponseMessage> = message("cultnet.snapshot_response_raw.v1", {
  messageId,
  matched: c.slot("matched", c.uint32),
  asOf: c.slot("asOf", between(0)),
  next: nullable("next", text),
  headers: nullable("headers", c.list(RawHeader)),
  documents: nullable("documents", c.list(PageDocument)),
  edges: nullable("edges", c.list(Edge)),
  shardId: nullable("shardId", text),
  shardEpoch: nullable("shardEpoch", c.int64),
  shardLogSequence: nullable("shardLogSequence", c.safeInteger),
  orderBy: optional("orderBy", c.string),
});
