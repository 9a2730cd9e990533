/** Subscriptions, and the changes that they bring. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { RawDocument, type RawDocumentRecord } from "./documents.ts";
import { type Selection, SelectionCodec } from "./selection.ts";
import { defaulted, type Exchange, message, messageId, nullable, optional, type Versioned } from "./shared_slots.ts";
import { key, keys, text, texts } from "../write_rules.ts";

/** What happened to a record. */
export type ChangeKind = "added" | "updated" | "removed";

/** Asks for a snapshot and then for every change to the records that pass both filters. */
export interface SubscribeMessage extends Exchange<"cultnet.database_subscribe.v0"> {
  /** Names the subscription on this connection. When it is blank, `messageId` does. */
  subscriptionId: string;
  /** The schemas to pass. */
  schemaIds?: string[];
  /** The keys to pass. */
  recordKeys?: string[];
  /** Whether the answer holds the records that match now. */
  includeSnapshot: boolean;
  /** Who says that it is subscribing. */
  consumerRuntimeId?: string;
  /** The large bodies that it wants beside the records. */
  bodyIds?: string[];
  /** The ways in which it can take them. */
  supportedBodyTransports?: string[];
}

/** Asks for a page and then for every change to the records of a selection. */
export interface SelectionSubscribeMessage extends Exchange<"cultnet.database_subscribe.v1"> {
  /** Names the subscription on this connection. When it is blank, `messageId` does. */
  subscriptionId: string;
  /** Which records are wanted. */
  selection: Selection;
  /** Whether the answer holds the records that match now. */
  includeSnapshot: boolean;
  /** Who says that it is subscribing. */
  consumerRuntimeId: string | null;
  /** The large bodies that it wants beside the records. */
  bodyIds: string[] | null;
  /** The ways in which it can take them. */
  supportedBodyTransports: string[] | null;
}

/** Ends a subscription. It has no answer. */
export interface UnsubscribeMessage extends Exchange<"cultnet.database_unsubscribe.v0"> {
  /** Names the subscription on this connection. When it is blank, `messageId` does. */
  subscriptionId: string;
}

/** One change to a record of a subscription. */
export interface ChangeMessage extends Versioned<"cultnet.database_change_raw.v0"> {
  /** The change's own id. */
  messageId: string;
  /** The subscription that it belongs to. */
  subscriptionId: string;
  /** What happened to the record. */
  changeKind: ChangeKind;
  /** The record, unless it was removed. */
  document?: RawDocumentRecord;
  /** The key of a removed record. */
  recordKey?: string;
  /** The schema id of a removed record. */
  schemaId?: string;
  /** Shared by the changes of one commit. */
  commitId?: string;
  /** How many changes share that id. */
  commitCount?: number;
}

/** The wire form of a change's kind. */
export const changeKind: Codec<ChangeKind> = c.literal("added", "updated", "removed");

/** The wire form of a subscription by filters. */
export const Subscribe: Codec<SubscribeMessage> = message("cultnet.database_subscribe.v0", {
  messageId,
  subscriptionId: defaulted("subscriptionId", c.string, ""),
  schemaIds: optional("schemaIds", texts),
  recordKeys: optional("recordKeys", keys),
  includeSnapshot: defaulted("includeSnapshot", c.bool, true),
  consumerRuntimeId: optional("consumerRuntimeId", text),
  bodyIds: optional("bodyIds", texts),
  supportedBodyTransports: optional("supportedBodyTransports", texts),
});

/** The wire form of a subscription by selection. */
export const SelectionSubscribe: Codec<SelectionSubscribeMessage> = message("cultnet.database_subscribe.v1", {
  messageId,
  subscriptionId: defaulted("subscriptionId", c.string, ""),
  selection: c.slot("selection", SelectionCodec),
  includeSnapshot: defaulted("includeSnapshot", c.bool, true),
  consumerRuntimeId: nullable("consumerRuntimeId", text),
  bodyIds: nullable("bodyIds", texts),
  supportedBodyTransports: nullable("supportedBodyTransports", texts),
});

/** The wire form of the end of a subscription. */
export const Unsubscribe: Codec<UnsubscribeMessage> = message("cultnet.database_unsubscribe.v0", {
  messageId,
  subscriptionId: defaulted("subscriptionId", c.string, ""),
});

/** The wire form of a change. */
export const Change: Codec<ChangeMessage> = message("cultnet.database_change_raw.v0", {
  messageId,
  subscriptionId: c.slot("subscriptionId", c.string),
  changeKind: c.slot("changeKind", changeKind),
  document: optional("document", RawDocument),
  recordKey: optional("recordKey", key),
  schemaId: optional("schemaId", text),
  commitId: optional("commitId", text),
  commitCount: optional("commitCount", c.safeInteger),
});
