/** The streams that a node knows, and the latest frame of each. */

import { checkOptions, is } from "../../internal/options.ts";
import { Listeners } from "../../internal/listeners.ts";
import { quoted } from "../../internal/printable.ts";
import { Catalog, type WatchableOptions } from "./catalog.ts";
import { checkTexts, DirectoryError, invalidEntry } from "../../error/directory.ts";
import type {
  CopyBudget,
  StreamConsumer,
  StreamDeclaration,
  StreamFrame,
  StreamKind,
  StreamNegotiation,
  StreamTransport,
} from "./stream_types.ts";

const KINDS = ["audio", "video", "tensor", "bytes"];
const ACCESSES = ["read", "write", "read-write"];
const COPY_BUDGETS: Record<StreamTransport, CopyBudget> = {
  "shared-memory": "zero-copy-target",
  "shared-d3d12-texture": "zero-copy-target",
  "shared-d3d11-texture": "zero-copy-target",
  "dma-buf": "zero-copy-target",
  "iosurface": "zero-copy-target",
  "ahardwarebuffer": "zero-copy-target",
  "cultcache-page": "one-copy-fallback",
  "inline-bytes": "opaque-runtime",
};

function checkListed(field: string, value: string, listed: string[]): void {
  if (!listed.includes(value)) throw invalidEntry("stream", field, `one of ${listed.join(", ")}`);
}

function inFlightBound(what: string, { maxInFlightFrames: bound }: { maxInFlightFrames?: number }): number {
  if (bound === undefined) return Number.MAX_SAFE_INTEGER;
  if (Number.isSafeInteger(bound) && bound > 0) return bound;
  throw invalidEntry(what, "maxInFlightFrames", "a whole number above 0");
}

/** The streams that a node knows, by `streamId`. It is local: no message carries a stream or a frame. */
export class StreamCatalog extends Catalog<StreamDeclaration> {
  readonly #latest = new Map<string, StreamFrame>();
  readonly #frameListeners: Listeners<StreamFrame>;

  /** Makes an empty catalog. */
  constructor(options: WatchableOptions = {}) {
    super(options);
    this.#frameListeners = new Listeners(options.onError);
  }

  /** Declares a stream or replaces its declaration, and returns it as it is held. */
  put(stream: StreamDeclaration): StreamDeclaration {
    const { streamId, verseId, ownerPeerId, preferredTransports: transports } = stream;
    checkTexts("stream", { streamId, verseId, ownerPeerId, "clock.clockDomainId": stream.clock?.clockDomainId });
    checkListed("kind", stream.kind, KINDS);
    checkListed("requiredAccess", stream.requiredAccess ?? "read", ACCESSES);
    if (!Array.isArray(transports) || transports.length === 0) {
      throw invalidEntry("stream", "preferredTransports", "an array of one or more");
    }
    for (const transport of transports) checkListed("preferredTransports", transport, Object.keys(COPY_BUDGETS));
    inFlightBound("stream", stream);
    return this.store(streamId, structuredClone(stream));
  }

  /** Removes a stream with its latest frame, and says whether there was one. */
  override delete(streamId: string): boolean {
    this.#latest.delete(streamId);
    return super.delete(streamId);
  }

  /** The streams of a Verse, or those of one kind, sorted by id. */
  find(filter: { verseId: string; kind?: StreamKind }): StreamDeclaration[] {
    checkOptions(filter, "find streams", { verseId: is.string, kind: is.oneOf(...KINDS) });
    const { verseId, kind } = filter;
    return this.list().filter((stream) => stream.verseId === verseId && (kind ?? stream.kind) === stream.kind);
  }

  /** Settles how a consumer takes a stream. Throws a {@linkcode DirectoryError} if it cannot. */
  negotiate(streamId: string, consumer: StreamConsumer): StreamNegotiation {
    const stream = this.#declared(streamId);
    checkTexts("consumer", { peerId: consumer.peerId });
    const incompatible = (field: keyof StreamConsumer, why: string): DirectoryError =>
      new DirectoryError("incompatible_stream", `Cannot consume ${quoted(streamId)}: ${why}`, { field });
    if (consumer.verseId !== stream.verseId) throw incompatible("verseId", "it is in another Verse");
    if (consumer.acceptedKinds?.length && !consumer.acceptedKinds.includes(stream.kind)) {
      throw incompatible("acceptedKinds", `the consumer takes no ${stream.kind}`);
    }
    const transport = stream.preferredTransports.find((offered) => consumer.supportedTransports?.includes(offered));
    if (!transport) {
      throw incompatible("supportedTransports", `the consumer has none of ${stream.preferredTransports.join(", ")}`);
    }
    return {
      streamId,
      producerPeerId: stream.ownerPeerId,
      consumerPeerId: consumer.peerId,
      transport,
      access: stream.requiredAccess ?? "read",
      maxInFlightFrames: Math.min(inFlightBound("stream", stream), inFlightBound("consumer", consumer)),
      copyBudget: COPY_BUDGETS[transport],
    };
  }

  /** Makes a frame the latest of its stream. The frame is not copied. */
  publishFrame(frame: StreamFrame): void {
    this.#declared(frame.streamId);
    this.#latest.set(frame.streamId, frame);
    this.#frameListeners.emit(frame);
  }

  /** The frame that was published last, or undefined. */
  latestFrame(streamId: string): StreamFrame | undefined {
    return this.#latest.get(streamId);
  }

  /** Calls `listener` with each frame that is published, until the result is disposed. */
  watchFrames(listener: (frame: StreamFrame) => unknown): Disposable {
    return this.#frameListeners.add(listener);
  }

  #declared(streamId: string): StreamDeclaration {
    const stream = this.get(streamId);
    if (stream) return stream;
    throw new DirectoryError("unknown_stream", `Cannot use stream ${quoted(String(streamId))}: it is not declared`);
  }
}
