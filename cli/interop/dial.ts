/** The dialling end of the interop flow. */

import { CodecError, type DocumentType } from "../../cache/mod.ts";
import { quoted } from "../../internal/printable.ts";
import type { CultNetMessage, DocumentPutMessage } from "../../contracts/mod.ts";
import { expectAnswer } from "../../mesh/client/link.ts";
import { recordsIn, snapshotRequest } from "../../mesh/client/reads.ts";
import { beforeDeadline, startDeadline } from "../../mesh/deadline.ts";
import { type Client, dial, type DialOptions } from "../../mesh/mod.ts";
import { Failure } from "../failure.ts";
import { type IdBase, intentDocuments, type InteropIdentity, introduction, noteDocument, putOf } from "./documents.ts";

/** Options of {@linkcode dialInterop}. */
export interface InteropDialOptions extends DialOptions {
  /** How long each step may take. */
  readonly timeoutMs: number;
  /** The ids to send intents under. By default the server's catalog decides. */
  readonly idBase?: IdBase;
}

/** Upstream's dialers send this in their RUDP Connect, which is where a connection key goes. */
const CONNECT_PAYLOAD = "cultnet-interop-rudp";
const OLDER_HELLO_ID = "https://github.com/GameCult/cultnet-ts/contracts/cultnet.hello.schema.json";

/** Names the step in its failure. That keeps its class, which picks the exit code. */
async function step<T>(name: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (thrown) {
    // A payload that cannot be read is the server's fault, not the user's.
    const error = thrown instanceof CodecError ? new Failure("unreachable", thrown.message) : thrown as Error;
    throw Object.assign(error, { message: `Cannot get ${name}: ${error.message}` });
  }
}

/** Sends an intent, and hears the puts that answer it. They are told apart by schema id, since they echo no id. */
function submit(client: Client, put: DocumentPutMessage, timeoutMs: number) {
  const deadline = startDeadline(timeoutMs);
  const done = new AbortController();
  const awaited = new Map<string, (payload: Uint8Array) => void>();
  const hear = (message: CultNetMessage): void => {
    if (message.schemaVersion !== "cultnet.document_put_raw.v0") return;
    awaited.get(message.document.schemaId)?.(message.document.payload);
  };
  const listener = client.onMessage(hear);
  // As a request, it fails as soon as the server refuses it or the link is lost.
  const failed = client.request(() => put, { messageId: put.messageId, signal: done.signal })
    .then(hear).then(() => new Promise<never>(() => {}));
  return {
    /** Call it before any wait, so that the answer cannot come first. */
    answer<T>({ schemaId, codec }: DocumentType<T>): Promise<T> {
      const payload = new Promise<Uint8Array>((resolve) => awaited.set(schemaId, resolve));
      const value = beforeDeadline({ ...deadline, signal: done.signal }, Promise.race([payload, failed]))
        .then((bytes) => codec.decode(bytes).value);
      value.catch(() => {});
      return value;
    },
    [Symbol.dispose](): void {
      done.abort();
      listener[Symbol.dispose]();
    },
  };
}

/** Upstream's lines leave `error` out of an accepted receipt. */
function accepted<Receipt extends { accepted: boolean; error: string | null }>({ error, ...receipt }: Receipt) {
  if (!receipt.accepted) throw new Failure("refused", `the server did not accept the intent: ${quoted(error ?? "")}`);
  return receipt;
}

/** Runs the flow against the server at `url`, and gives what it answered. */
export async function dialInterop(identity: InteropIdentity, url: string, options: InteropDialOptions) {
  const { runtimeId } = identity;
  const { idBase, ...link } = options;
  const { timeoutMs } = link;
  const Note = noteDocument(identity);
  await using client = await dial(url, {
    connectionKey: CONNECT_PAYLOAD,
    connectTimeoutMs: timeoutMs,
    closeTimeoutMs: Math.min(timeoutMs, 500),
    reconnect: false,
    ...link,
    ...introduction(identity),
  });
  const remoteHello = await step("the server's hello", client.hello());

  const catalog = await step(
    "the schema catalog",
    client.request(
      (messageId) => ({ schemaVersion: "cultnet.schema_catalog_request.v0", messageId, includeSchemaJson: true }),
      { messageId: `${runtimeId}-catalog` },
    ).then((answer) => expectAnswer(answer, "cultnet.schema_catalog_response.v0").schemas),
  );
  const hasInteropSchema = catalog.some((entry) =>
    entry.schemaId === Note.schemaId && entry.documentType === Note.name
  );

  const key = `note:${remoteHello.runtimeId}`;
  const retrievedNote = await step(
    `the note ${quoted(key)}`,
    client.request(snapshotRequest([Note.schemaId], undefined), { messageId: `${runtimeId}-snapshot` }).then(
      (answer) => {
        const record = recordsIn(answer).find(({ recordKey }) => recordKey === key);
        if (!record) {
          throw new Failure("no", `the server has none under ${quoted(Note.schemaId)}; give both ends one schema file`);
        }
        return Note.codec.decode(record.payload).value;
      },
    ),
  );

  // A server ignores intents under the other base, and its own messages' ids show which it has.
  const base = idBase ?? (catalog.some(({ schemaId }) => schemaId === OLDER_HELLO_ID) ? "cultnet-ts" : "cultlib");
  const { Intent, Receipt, Fire, FireReceipt } = intentDocuments(base);
  const intentId = `${runtimeId}-decorate`;
  const intent = {
    intentId,
    targetDocumentId: key,
    appendBody: ` Decorated by ${runtimeId}.`,
    appendTag: `decorated:${runtimeId}`,
  };
  using decorating = submit(client, putOf(`${intentId}-put`, Intent, intentId, intent), timeoutMs);
  const [receipt, note] = [decorating.answer(Receipt), decorating.answer(Note)];
  const mutationReceipt = await step(`a receipt for ${Intent.schemaId}`, receipt.then(accepted));
  const mutatedNote = await step("the decorated note", note);

  const commandId = `${runtimeId}-fire`;
  const command = { commandId, characterId: remoteHello.runtimeId, weaponId: "interop-rifle" };
  using firing = submit(client, putOf(`${commandId}-put`, Fire, commandId, command), timeoutMs);
  const fireReceipt = await step(`a receipt for ${Fire.schemaId}`, firing.answer(FireReceipt).then(accepted));

  return { remoteHello, hasInteropSchema, retrievedNote, mutatedNote, mutationReceipt, fireReceipt };
}
