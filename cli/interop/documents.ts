/** The documents that CultNet's interop peers exchange, and what each peer says of itself. */

import { c, type Codec, defineDocument, type DocumentType } from "../../cache/mod.ts";
import { nextStamp } from "../../cache/stamp.ts";
import type { DocumentPutMessage, JsonSchema } from "../../contracts/mod.ts";
import type { IdentityOptions } from "../../mesh/mod.ts";
import { toWire } from "../../mesh/wire_documents.ts";

/** Who a peer is. */
export interface InteropIdentity {
  readonly runtimeId: string;
  readonly runtimeKind: string;
  readonly displayName: string;
  readonly agentId: string;
  /** The note's JSON Schema. Both ends must agree on its `$id`. */
  readonly schema: JsonSchema & { readonly $id: string };
}

/** What the schema ids of intents and receipts begin with, named for the repository that held them. */
export const ID_BASES = {
  "cultlib": "https://github.com/GameCult/CultLib/contracts/cultnet/interop/",
  "cultnet-ts": "https://github.com/GameCult/cultnet-ts/integration/contracts/",
};

/** The name of one of those bases. */
export type IdBase = keyof typeof ID_BASES;

const NOTE = "cultnet.interop-note";
const INTENT = "cultnet.interop-note-mutation-intent";
const RECEIPT = "cultnet.interop-note-mutation-receipt";
const FIRE = "cultnet.interop-fire-weapon-command";
const FIRE_RECEIPT = "cultnet.interop-fire-weapon-receipt";

const versionOf = (name: string): string => `${name.replaceAll("-", "_")}.v0`;
const versionSlot = (name: string) => c.slot(0, c.literal(versionOf(name)));
const tagsSlot = c.slot(5, c.list(c.string), { default: [] });

const NoteCodec = c.slots("InteropNote", {
  schemaVersion: versionSlot(NOTE),
  documentId: c.slot(1, c.string),
  authorRuntimeId: c.slot(2, c.string),
  title: c.slot(3, c.string),
  body: c.slot(4, c.string),
  tags: tagsSlot,
});

const IntentCodec = c.slots("InteropIntent", {
  schemaVersion: versionSlot(INTENT),
  intentId: c.slot(1, c.string),
  targetDocumentId: c.slot(2, c.string),
  appendBody: c.slot(3, c.string),
  appendTag: c.slot(4, c.string),
});

const ReceiptCodec = c.slots("InteropReceipt", {
  schemaVersion: versionSlot(RECEIPT),
  intentId: c.slot(1, c.string),
  accepted: c.slot(2, c.bool),
  documentId: c.slot(3, c.string),
  body: c.slot(4, c.string),
  tags: tagsSlot,
  error: c.slot(6, c.nullable(c.string)),
});

const FireCodec = c.slots("InteropFire", {
  schemaVersion: versionSlot(FIRE),
  commandId: c.slot(1, c.string),
  characterId: c.slot(2, c.string),
  weaponId: c.slot(3, c.string),
});

const FireReceiptCodec = c.slots("InteropFireReceipt", {
  schemaVersion: versionSlot(FIRE_RECEIPT),
  commandId: c.slot(1, c.string),
  accepted: c.slot(2, c.bool),
  characterId: c.slot(3, c.string),
  weaponId: c.slot(4, c.string),
  shotsFired: c.slot(5, c.int32),
  ammoRemaining: c.slot(6, c.int32),
  error: c.slot(7, c.nullable(c.string)),
});

function define<T>(name: string, codec: Codec<T>, schemaId: string): DocumentType<T> {
  return defineDocument(name, codec, { version: versionOf(name), schemaId });
}

/** The note, under the id of a peer's schema file. */
export function noteDocument({ schema }: InteropIdentity) {
  return define(NOTE, NoteCodec, schema.$id);
}

/** The two intents and their receipts, under one base. */
export function intentDocuments(base: IdBase) {
  const based = <T>(name: string, codec: Codec<T>) => define(name, codec, `${ID_BASES[base]}${name}.schema.json`);
  return {
    Intent: based(INTENT, IntentCodec),
    Receipt: based(RECEIPT, ReceiptCodec),
    Fire: based(FIRE, FireCodec),
    FireReceipt: based(FIRE_RECEIPT, FireReceiptCodec),
  };
}

/** The options that make hello say what the flow expects. */
export function introduction({ runtimeId, schema: _, ...names }: InteropIdentity): IdentityOptions {
  return {
    runtimeId,
    hello: {
      ...names,
      supportedDocumentTypes: [NOTE],
      supportedMessageVersions: [versionOf(NOTE)],
      supportedMutationContracts: [{
        documentType: NOTE,
        payloadSchemaVersion: versionOf(NOTE),
        operations: ["snapshot", "documentPut", "intentSubmit", "receiptWatch"],
        authority: "runtime",
        intentDocumentTypes: [INTENT, FIRE],
        receiptDocumentTypes: [RECEIPT, FIRE_RECEIPT],
      }],
    },
  };
}

/** A raw put of a value, whose first slot is filled in. */
export function putOf<T>(
  messageId: string,
  document: DocumentType<T>,
  key: string,
  value: Omit<NoInfer<T>, "schemaVersion">,
): DocumentPutMessage {
  const payload = document.codec.encode({ ...value, schemaVersion: document.version } as T);
  const record = toWire(document, { key, storedAt: nextStamp(), payload });
  return { schemaVersion: "cultnet.document_put_raw.v0", messageId, document: record };
}
