/** Cultwire's own way to send a large answer: in compact parts, ahead of the message that would have held it. */

import * as c from "../../cache/codec/c.ts";
import type { Codec } from "../../cache/codec/create.ts";
import { type Exchange, message, messageId, optional } from "./shared_slots.ts";
import { keys, text, texts } from "../write_rules.ts";

/** Some records of one schema, which belong to the answer with this `messageId`. Only a peer that lists it gets it. */
export interface SnapshotPartMessage extends Exchange<"cultwire.snapshot_part.v0"> {
  /** The id of the records' schema. */
  schemaId: string;
  /** The schema's name, if the id does not give it. */
  schemaName?: string;
  /** The records' keys. */
  recordKeys: string[];
  /** When each was written. */
  stamps: string[];
  /** Their encoded values. */
  payloads: Uint8Array[];
  /** Set if it amends earlier parts: its records replace theirs, and those under these keys are gone. */
  removedKeys?: string[];
}

/** The wire form of a part. */
export const SnapshotPart: Codec<SnapshotPartMessage> = message("cultwire.snapshot_part.v0", {
  messageId,
  schemaId: c.slot("schemaId", text),
  schemaName: optional("schemaName", text),
  recordKeys: c.slot("recordKeys", keys),
  stamps: c.slot("stamps", texts),
  payloads: c.slot("payloads", c.list(c.bytes)),
  removedKeys: optional("removedKeys", keys),
});
