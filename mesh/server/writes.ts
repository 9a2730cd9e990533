/** A peer's puts and deletes: checked in upstream's order, then committed here or passed on to the primary. */

import { checkDecodedSize } from "../../cache/codec/decoded_size.ts";
import { CodecError } from "../../cache/codec/error.ts";
import { type AnyDocument, decodeRecord, type RawRecord } from "../../cache/document.ts";
import { CacheError } from "../../cache/error.ts";
import { isStamp } from "../../cache/stamp.ts";
import type { VersionRequestMessage } from "../../contracts/messages/documents.ts";
import { unownedSchema } from "../../error/refusals.ts";
import { type CultwireRefusalCode, invalidField, Refused } from "../../error/refused.ts";
import { CultNetPeerError, UnconfirmedWriteError } from "../../error/request.ts";
import { TransportError } from "../../error/transport.ts";
import { quoted } from "../../internal/printable.ts";
import { EARLY_ID, subjectOf, type WriteMessage } from "../client/confirmed_write.ts";
import { startDeadline } from "../deadline.ts";
import { fromWire, toWire } from "../wire_documents.ts";
import type { WriteAccess } from "./options.ts";
import { notAllowed } from "./read_access.ts";
import type { ReadContext } from "./reads.ts";
import { checkEpoch, type Shard } from "./shards.ts";
import { PeerTerms } from "./write_terms.ts";

/** How often `canWrite` is asked about a write whose record goes on changing under it. */
const MAX_JUDGEMENTS = 100;

/** A write that may be made. */
interface Admitted {
  readonly write: WriteMessage;
  readonly document: AnyDocument;
  readonly key: string;
  readonly shard: Shard;
  /** The version that `canWrite` saw, if it looked. Its verdict holds for no other. */
  seen: string | null | undefined;
}

/** One peer's writes. They are admitted in order, and overlap so that they share commits. */
export class PeerWrites {
  /** Each resolves once its write has been answered. */
  readonly underWay = new Set<Promise<void>>();
  readonly terms: PeerTerms;
  /** The latest write under way for each key, if there is a hook. */
  readonly #latest = new Map<string, Promise<void>>();
  #hookSeesPrevious = false;
  wantsReceipts = false;
  isForwarder = false;
  /** Set once the server has stopped waiting for hooks. */
  isStopped = false;

  constructor(readonly context: ReadContext) {
    this.terms = new PeerTerms(context.sender);
  }

  /** It gives a promise only if the next request has to wait, so that writes with no hook gather for one commit. */
  take(write: WriteMessage, frameBytes: number): Promise<void> | void {
    const document = this.#check(write);
    const isOpen = this.context.state.settings.canWrite === true && write.terms?.ifVersion === undefined;
    return isOpen
      ? void this.#begin(write, document, undefined, frameBytes)
      : this.#takeIfAllowed(write, document, frameBytes);
  }

  async #takeIfAllowed(write: WriteMessage, document: AnyDocument, frameBytes: number): Promise<void> {
    const { settings } = this.context.state, key = subjectOf(write).recordKey;
    const hasHook = settings.canWrite !== true;
    if (write.terms?.ifVersion !== undefined) await this.#checkReadable(document, key);
    if (this.#hookSeesPrevious) await this.#latest.get(key);
    let seen = hasHook ? await this.#judge(write, document) : undefined;
    if (seen !== undefined && this.#latest.has(key)) {
      await this.#latest.get(key);
      seen = await this.#judge(write, document);
    }
    const answered = this.#begin(write, document, seen, frameBytes);
    if (!hasHook || !answered) return;
    this.#latest.set(key, answered);
    answered.then(() => this.#latest.get(key) === answered && this.#latest.delete(key));
  }

  #begin(
    write: WriteMessage,
    document: AnyDocument,
    seen: Admitted["seen"],
    frameBytes: number,
  ): Promise<void> | undefined {
    const { state: { settings }, sender, gate } = this.context;
    const { messageId } = write, { operation, schemaId, recordKey } = subjectOf(write);
    const admitted = { write, document, key: recordKey, shard: this.#shardFor(write, document), seen };
    if (this.isStopped) return undefined;
    const answered = this.#make(admitted).then(
      () => {
        if (!this.wantsReceipts) return;
        sender.send({ schemaVersion: "cultnet.write_admitted.v0", messageId, operation, schemaId, recordKey });
      },
      // Silence leaves such a write unconfirmed, which is all that is known.
      (error) => isUnconfirmed(error) ? settings.onError(error) : sender.refuse(error, messageId),
    ).catch(settings.onError);
    gate.overlap(this.underWay, answered, frameBytes);
    return answered;
  }

  /** Sends a record with its version, for a write that is to depend on it. */
  async answerVersion(request: VersionRequestMessage): Promise<void> {
    const { state, sender, bounds } = this.context, { messageId, recordKey } = request;
    const type = this.#documentOf(request);
    await this.#checkReadable(type, recordKey);
    const stored = state.stored.find(type, recordKey), version = state.cache.version(type, recordKey) ?? undefined;
    const document = stored && toWire(type, stored);
    if (document) bounds.checkServable(document);
    sender.send({ schemaVersion: "cultwire.version_response.v0", messageId, version, document });
  }

  #check(write: WriteMessage): AnyDocument {
    const { schemaId, recordKey } = subjectOf(write);
    const record = "document" in write ? write.document : undefined;
    if (recordKey === "") throw invalidField(record ? "document.recordKey" : "recordKey", "The record key is empty");
    if (!schemaId.trim()) throw invalidField(record ? "document.schemaId" : "schemaId", "The schema id is blank");
    if (record?.payload.length === 0) throw invalidField("document.payload", "The payload is empty");
    if (record && !isStamp(record.storedAt)) {
      throw invalidField("document.storedAt", "storedAt is not an RFC 3339 time");
    }
    if (!this.context.state.settings.canWrite) {
      throw new Refused("This server takes no writes: its host has not set canWrite", "write_not_authorized");
    }
    // Its client will send it again, with terms.
    if (write.messageId.startsWith(EARLY_ID)) throw this.terms.expired();
    const document = this.#documentOf(record ?? { schemaId });
    try {
      if (record) checkDecodedSize(document.name, record.payload);
    } catch (error) {
      throw toRefusal(error, recordKey);
    }
    return document;
  }

  #documentOf(named: { schemaId: string; schemaName?: string }): AnyDocument {
    const document = this.context.state.names.of(named), { schemaId } = named;
    if (document) return document;
    throw new Refused(`This server stores no ${quoted(schemaId)} documents`, unownedSchema({ schemaId }));
  }

  /** Whether a condition holds says something about the record. */
  async #checkReadable(document: AnyDocument, key: string): Promise<void> {
    const [isAllowed] = await this.context.access.verdicts([{ document, key }]);
    if (!isAllowed) throw notAllowed(document, key);
  }

  /** Asks `canWrite`, and gives the version that it saw, if it looked. */
  async #judge(write: WriteMessage, document: AnyDocument): Promise<Admitted["seen"]> {
    const { state, sender: { peer } } = this.context;
    const { operation: action, recordKey: key } = subjectOf(write);
    let seen: Admitted["seen"];
    const value = once(() => "document" in write ? decodeRecord(document, fromWire(write.document)) : undefined);
    const previous = once(() => {
      this.#hookSeesPrevious = true;
      seen = state.cache.version(document, key);
      return state.cache.record(document as never, key);
    });
    const access: WriteAccess = {
      ...{ peer, action, document, key },
      get value() {
        return valueOrRefusal(value, (cause) => invalidField("document.payload", cause.message));
      },
      get previous() {
        const text = `Cannot change ${document.name} ${quoted(key)}: the server cannot read what is stored`;
        return valueOrRefusal(previous, () => new Refused(text, "read_only"));
      },
    };
    const { canWrite } = state.settings;
    if (typeof canWrite === "function" && await canWrite(access) === true) return seen;
    throw new Refused(`Not authorised to ${action} ${document.name} ${quoted(key)}`, "write_not_authorized");
  }

  #shardFor(write: WriteMessage, document: AnyDocument): Shard {
    const { state, bounds } = this.context, { schemaId, recordKey: key } = subjectOf(write);
    const shard = state.shards.owner(document, key);
    if (!shard) throw new Refused(`No shard here holds ${document.name} ${quoted(key)}`, unownedSchema({ schemaId }));
    checkEpoch(shard, write.shardEpoch);
    const { descriptor } = shard;
    if (!descriptor.isPrimary && (!shard.options.forward || this.isForwarder)) {
      const text = `This server is not the primary of shard ${quoted(descriptor.shardId)}`;
      throw new Refused(text, undefined, { shard: descriptor, reason: "not_primary" });
    }
    if ("document" in write) bounds.checkServable(toWire(document, fromWire(write.document)));
    return shard;
  }

  async #make(admitted: Admitted): Promise<void> {
    const { write, document, key, shard } = admitted;
    const asked = write.terms?.ifVersion === "" ? null : write.terms?.ifVersion;
    for (let judgements = 1;; judgements++) {
      const { seen } = admitted;
      const isOurs = seen !== undefined && (asked === undefined || (asked === "*" && seen !== null));
      if (seen !== undefined && !isOurs && asked !== seen) {
        throw new Refused(`Cannot change ${document.name} ${quoted(key)}: its version has changed`, "version_conflict");
      }
      try {
        const ifVersion = isOurs ? seen : asked;
        return await (shard.descriptor.isPrimary
          ? this.#commit(admitted, ifVersion)
          : this.#forward(admitted, ifVersion));
      } catch (error) {
        const refusal = toRefusal(error, key);
        const isStale = isOurs && refusal instanceof Refused && refusal.code === "version_conflict";
        if (!isStale || judgements === MAX_JUDGEMENTS) throw refusal;
      }
      admitted.seen = await this.#judge(write, document);
    }
  }

  async #commit({ write, document, key }: Admitted, ifVersion: Admitted["seen"]): Promise<void> {
    const { cache, stored } = this.context.state;
    const guard = write.terms && this.terms.guard(document, write.terms);
    if (!("document" in write)) return void await cache.delete(document, key, { ifVersion, guard });
    const { payload, storedAt } = write.document;
    try {
      await cache.putRaw(document, key, payload, { storedAt, ifVersion, guard });
    } catch (error) {
      // An older build's payload lacks a member, and that is the better reason.
      if (error instanceof CodecError) guard?.(stored.find(document, key));
      throw error;
    }
  }

  async #forward({ write, document, shard }: Admitted, ifVersion: Admitted["seen"]): Promise<void> {
    const forwarder = this.context.state.forwarders.get(shard)!, { settings } = forwarder.home;
    const { shardId, epoch: shardEpoch } = shard.descriptor, { terms } = write;
    const outline = terms && this.terms.outline(terms)?.text;
    const notAfter = terms && performance.now() + terms.expiresAt - this.terms.now;
    const message = { ...write, terms: undefined, shardId, shardEpoch };
    try {
      await forwarder.write({ message, document, ifVersion, outline, notAfter }, startDeadline(settings.timeoutMs));
    } catch (error) {
      if (error instanceof TransportError && error.code !== "frame_too_large") {
        settings.onError(error);
        throw new Refused(`This server cannot reach the primary of shard ${quoted(shardId)}`);
      }
      if (!(error instanceof CultNetPeerError)) throw error;
      const { response } = error;
      if (response.code === "write_expired") throw this.terms.expired();
      const refusal = response.known ? response : response.code as CultwireRefusalCode | null;
      throw new Refused(response.error, refusal ?? undefined, response.routingHint ?? undefined);
    }
  }
}

function once<T>(make: () => T): () => T {
  let made: [T] | undefined;
  return () => (made ??= [make()])[0];
}

function valueOrRefusal(record: () => { value: unknown } | undefined, refuse: (cause: Error) => Refused): unknown {
  try {
    return record()?.value;
  } catch (error) {
    throw error instanceof CacheError && error.code === "unreadable" ? refuse(error.cause as Error) : error;
  }
}

/** Whether a write that failed with this error may have landed, so that neither answer would be true. */
function isUnconfirmed(error: unknown): boolean {
  return error instanceof UnconfirmedWriteError || (error instanceof CacheError && error.code === "not_durable");
}

/** What a peer is told of the cache's error. One that is not about its write stays the server's own fault. */
function toRefusal(error: unknown, key: RawRecord["key"]): unknown {
  if (error instanceof CodecError) {
    if (error.code === "too_large") return new Refused(error.message, "limit_reached");
    return invalidField("document.payload", error.message);
  }
  if (!(error instanceof CacheError)) return error;
  switch (error.code) {
    case "overloaded":
      return new Refused("Too many writes are waiting for the store", "limit_reached");
    // The cache's own words would name another record or its type, which this peer may have no right to read.
    case "index_conflict":
      return new Refused(`Cannot store ${quoted(key)}: another record has its unique value`, error.code);
    case "key_conflict":
      return new Refused(`Cannot store ${quoted(key)}: that key cannot be used for this type`, error.code);
    case "read_only":
    case "would_drop_slots":
    case "version_conflict":
      return new Refused(error.message, error.code);
    default:
      return error.key === undefined || isUnconfirmed(error) ? error : new Refused(error.message);
  }
}
