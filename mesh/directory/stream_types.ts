/** What a producer and a consumer say about a stream of frames. */

/** What a stream's frames hold. */
export type StreamKind = "audio" | "video" | "tensor" | "bytes";

/** How the body of a frame gets from producer to consumer. */
export type StreamTransport =
  | "shared-memory"
  | "shared-d3d12-texture"
  | "shared-d3d11-texture"
  | "dma-buf"
  | "iosurface"
  | "ahardwarebuffer"
  | "cultcache-page"
  | "inline-bytes";

/** What a consumer may do with a frame's body. */
export type StreamAccess = "read" | "write" | "read-write";

/** How much copying a transport implies. */
export type CopyBudget = "zero-copy-target" | "one-copy-fallback" | "opaque-runtime";

/** The clock that stamps a stream's frames. */
export interface StreamClock {
  /** Timestamps compare only within one domain. */
  readonly clockDomainId: string;
  /** The device that keeps the time. */
  readonly sourceId?: string;
  /** Its ticks per second. */
  readonly sampleRate?: number;
  /** What to add to a timestamp to get the Verse's time. */
  readonly offsetToVerseTimeNs?: number;
  /** How far that offset is trusted, from 0 to 1. */
  readonly confidence?: number;
}

/** A stream that a peer offers. */
export interface StreamDeclaration {
  /** Its id. */
  readonly streamId: string;
  /** The Verse whose peers may consume it. */
  readonly verseId: string;
  /** The producer. */
  readonly ownerPeerId: string;
  /** What its frames hold. */
  readonly kind: StreamKind;
  /** Its name for people. */
  readonly label?: string;
  /** What stamps its frames. */
  readonly clock: StreamClock;
  /** The transports that the producer has, best first; at least one. */
  readonly preferredTransports: readonly StreamTransport[];
  /**
   * What a consumer needs to be able to do.
   *
   * @default {"read"}
   */
  readonly requiredAccess?: StreamAccess;
  /** How many frames the producer can have out at once. */
  readonly maxInFlightFrames?: number;
  /** The application's description of the frames, such as a pixel format. */
  readonly format?: Readonly<Record<string, string | number>>;
}

/** What a consumer can take. */
export interface StreamConsumer {
  /** Who it is. */
  readonly peerId: string;
  /** The Verse that it is in. */
  readonly verseId: string;
  /** The transports that it has, in any order. */
  readonly supportedTransports: readonly StreamTransport[];
  /** The kinds that it takes; unset or empty means all. */
  readonly acceptedKinds?: readonly StreamKind[];
  /** How many frames it can hold at once. */
  readonly maxInFlightFrames?: number;
}

/** The terms on which a consumer takes a stream. */
export interface StreamNegotiation {
  /** The stream. */
  readonly streamId: string;
  /** Its owner. */
  readonly producerPeerId: string;
  /** The consumer. */
  readonly consumerPeerId: string;
  /** The producer's first choice among those that the consumer has. */
  readonly transport: StreamTransport;
  /** What the consumer may do with a body. */
  readonly access: StreamAccess;
  /** The smaller of the two bounds, or `Number.MAX_SAFE_INTEGER` if neither has one. */
  readonly maxInFlightFrames: number;
  /** How much copying the transport implies. */
  readonly copyBudget: CopyBudget;
}

/** Says where one frame's body is. The catalog never touches the body. */
export interface StreamFrame {
  /** The stream that it belongs to. */
  readonly streamId: string;
  /** Its number in the stream. */
  readonly sequence: bigint;
  /** When it begins, by the stream's clock. */
  readonly timestampNs: bigint;
  /** How its body travels. */
  readonly transport: StreamTransport;
  /** How long it lasts. */
  readonly durationNs?: bigint;
  /** The size of its body. */
  readonly byteLength?: number;
  /** The operating system's name for the body. */
  readonly nativeHandle?: string;
  /** The page that holds the body, under `cultcache-page`. */
  readonly pageRef?: string;
  /** Whatever else the consumer needs, such as a fence. */
  readonly metadata?: Readonly<Record<string, unknown>>;
}
