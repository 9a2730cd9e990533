/** The serving end of the interop flow. */

import { CodecError, type DocumentType, memoryStore, openCache } from "../../cache/mod.ts";
import { quoted } from "../../internal/printable.ts";
import { documentDescriptor, type DocumentPutMessage } from "../../contracts/mod.ts";
import { type MessageService, serve, type ServeOptions, type Server, type ServiceSession } from "../../mesh/mod.ts";
import { invalidField, Refused } from "../../error/refused.ts";
import {
  ID_BASES,
  type IdBase,
  intentDocuments,
  type InteropIdentity,
  introduction,
  noteDocument,
  putOf,
} from "./documents.ts";

/** How the peer's transports are named in hello and in its announcement. */
export const TRANSPORT_IDS = { tcp_framed: "interop-tcp", rudp: "interop-rudp" };
/** The largest frame that the peer serves, and so the largest note that can be put. */
export const MAX_FRAME_BYTES = 2 ** 20;

const MAX_NOTES = 64;
const MAX_DECORATED_BYTES = 64 * 1024;

type Answer = (payload: Uint8Array, session: ServiceSession) => void | Promise<void>;

function decode<T>({ codec }: DocumentType<T>, payload: Uint8Array): T {
  try {
    return codec.decode(payload).value;
  } catch (error) {
    throw error instanceof CodecError ? invalidField("document.payload", error.message) : error;
  }
}

/** Serves the peer's note from memory, and answers intents under either id base. Neither they nor receipts are kept. */
export async function serveInterop(
  identity: InteropIdentity,
  options: ServeOptions,
): Promise<Pick<Server, "urls" | "close" | typeof Symbol.asyncDispose>> {
  const { runtimeId, displayName, schema } = identity;
  const Note = noteDocument(identity);
  const ownKey = `note:${runtimeId}`;
  await using held = new AsyncDisposableStack();
  const cache = held.use(await openCache(memoryStore(), { documents: [Note] }));
  await cache.put(Note, ownKey, {
    schemaVersion: Note.version,
    documentId: ownKey,
    authorRuntimeId: runtimeId,
    title: `A note from ${displayName}`,
    body: `${runtimeId} serves this note with Cultwire.`,
    tags: [runtimeId, "interop", "cultnet"],
  });

  const answers = new Map<string, Answer>();
  for (const base of Object.keys(ID_BASES) as IdBase[]) {
    const { Intent, Receipt, Fire, FireReceipt } = intentDocuments(base);
    answers.set(Intent.schemaId, async (payload, session) => {
      const { intentId, targetDocumentId: documentId, appendBody, appendTag } = decode(Intent, payload);
      // A refusal, not a receipt that says no: after any receipt, upstream's dialers wait for the note.
      const note = await cache.update(Note, documentId, (before) => {
        if (!before) throw new Refused(`There is no note ${quoted(documentId)}`);
        const after = { ...before, body: before.body + appendBody, tags: [...before.tags, appendTag] };
        if (Note.codec.encode(after).length <= MAX_DECORATED_BYTES) return after;
        throw new Refused(`The note would grow past ${MAX_DECORATED_BYTES} bytes`);
      });
      const receipt = { intentId, accepted: true, documentId, body: note.body, tags: note.tags, error: null };
      session.send(putOf(`${runtimeId}-mutation-receipt`, Receipt, intentId, receipt));
      session.send(putOf(`${runtimeId}-mutated-note`, Note, documentId, note));
    });
    answers.set(Fire.schemaId, (payload, session) => {
      const command = decode(Fire, payload);
      const receipt = { ...command, accepted: true, shotsFired: 1, ammoRemaining: 29, error: null };
      session.send(putOf(`${runtimeId}-fire-receipt`, FireReceipt, command.commandId, receipt));
    });
  }
  const intents: MessageService = {
    versions: ["cultnet.document_put_raw.v0"],
    accepts: ({ document }: DocumentPutMessage) => answers.has(document.schemaId),
    handle: ({ document }: DocumentPutMessage, session) => answers.get(document.schemaId)!(document.payload, session),
  };

  const keys = new Set([ownKey]);
  const { urls } = held.use(
    await serve(cache, {
      ...options,
      ...introduction(identity),
      profile: { ...options.profile, transportIds: TRANSPORT_IDS },
      maxFrameBytes: MAX_FRAME_BYTES,
      schemas: [documentDescriptor(Note, schema)],
      services: [intents],
      canWrite: ({ action, key }) => action === "put" && (keys.size < MAX_NOTES ? keys.add(key) : keys).has(key),
    }),
  );
  const open = held.move();
  const close = (): Promise<void> => open.disposeAsync();
  return { urls, close, [Symbol.asyncDispose]: close };
}
