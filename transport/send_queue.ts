import { TransportError } from "../error/transport.ts";
import { Fifo } from "../internal/fifo.ts";

/** Where frames go once there is room for them. */
export interface FrameSink {
  /** Whether another frame may be sent now. */
  readonly hasRoom: boolean;
  /** Frames taken so far. */
  readonly framesSent: number;
  /** How many of those, counted from the first, need nothing more done. */
  readonly framesSettled: number;
  /** Whether this frame in particular can be taken now, where that depends on its size. */
  fits?(channel: string, payload: Uint8Array): boolean;
  /** Takes a copy of a frame, or throws and takes nothing. */
  send(channel: string, payload: Uint8Array): void;
}

/** Throws unless a caller without types has given a channel name and bytes. */
export function checkFrameTypes(channel: string, payload: Uint8Array): void {
  if (typeof channel === "string" && payload instanceof Uint8Array) return;
  throw new TransportError("invalid_argument", "Cannot send: a frame is a channel name and a Uint8Array");
}

/** A `send` or a `flush` that has to wait. There may be a great many, so each is one object and one promise. */
interface Call extends PromiseWithResolvers<void> {
  readonly channel: string;
  /** What a `send` waits to queue; a `flush` has none. */
  payload: Uint8Array | undefined;
  isAbandoned: boolean;
}

const DONE = Promise.resolve();

/** Keeps `send` and `flush` calls in order while they wait for room or for delivery. */
export class SendQueue {
  readonly #sink: FrameSink;
  readonly #onSend: () => void;
  readonly #calls = new Fifo<Call>();
  /** Flushes whose frames are all in the sink, each with the count that has to settle. */
  readonly #flushes = new Fifo<{ call: Call; frames: number }>();
  /** Why frames were lost, if any were. */
  #failure: Error | undefined;

  /** Creates a queue in front of `sink`. `onSend` runs after each frame that the sink takes. */
  constructor(sink: FrameSink, onSend: () => void) {
    this.#sink = sink;
    this.#onSend = onSend;
  }

  /** Hands the frame to the sink after every earlier one, once there is room. It may throw instead of rejecting. */
  send(channel: string, payload: Uint8Array, signal: AbortSignal | undefined): Promise<void> {
    if (this.#calls.length > 0 || !this.#takes(channel, payload)) return this.#wait(channel, payload, signal);
    this.#sink.send(channel, payload);
    this.#onSend();
    return DONE;
  }

  /** Rejects a `send` that comes too late. A later `flush` rejects too, in case nobody awaits this. */
  refuse(error: Error): Promise<void> {
    return quietly(Promise.reject(this.#failure = error));
  }

  /** Resolves once every frame of an earlier `send` has settled. */
  flush(signal: AbortSignal | undefined): Promise<void> {
    return this.#failure ? Promise.reject(this.#failure) : this.#wait("", undefined, signal);
  }

  /** Moves on the calls that the sink's present state allows. */
  advance(): void {
    for (let call; (call = this.#calls.first); this.#calls.shift()) {
      if (call.payload && !this.#takes(call.channel, call.payload)) break;
      if (call.payload) this.#admit(call, call.payload);
      else if (!call.isAbandoned) this.#flushes.push({ call, frames: this.#sink.framesSent });
    }
    this.#resolveFlushes();
  }

  /** Rejects every call that can no longer finish, now that the sink has ended. */
  end(error: Error): void {
    this.#resolveFlushes();
    if (this.#sink.framesSettled < this.#sink.framesSent || this.#calls.length > 0) this.#failure = error;
    for (let flush; (flush = this.#flushes.shift());) flush.call.reject(error);
    for (let call; (call = this.#calls.shift());) reject(call, error);
  }

  #takes(channel: string, payload: Uint8Array): boolean {
    return this.#sink.hasRoom && (this.#sink.fits?.(channel, payload) ?? true);
  }

  #wait(channel: string, payload: Uint8Array | undefined, signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) return Promise.reject(signal.reason);
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const call = { channel, payload, isAbandoned: false, promise, resolve, reject };
    if (signal) this.#abandonOnAbort(call, signal);
    this.#calls.push(call);
    this.advance();
    return promise;
  }

  #abandonOnAbort(call: Call, signal: AbortSignal): void {
    const abandon = (): void => {
      reject(call, signal.reason);
      call.payload = undefined;
      call.isAbandoned = true;
      this.advance();
    };
    signal.addEventListener("abort", abandon, { once: true });
    const unlisten = (): void => signal.removeEventListener("abort", abandon);
    call.promise.then(unlisten, unlisten);
  }

  #admit(call: Call, payload: Uint8Array): void {
    try {
      this.#sink.send(call.channel, payload);
      this.#onSend();
      call.resolve();
    } catch (error) {
      reject(call, error);
    }
  }

  #resolveFlushes(): void {
    for (let flush; (flush = this.#flushes.first); this.#flushes.shift()) {
      if (!flush.call.isAbandoned && flush.frames > this.#sink.framesSettled) return;
      flush.call.resolve();
    }
  }
}

function reject(call: Call, error: unknown): void {
  if (call.payload) quietly(call.promise);
  call.reject(error);
}

/** Marks a rejection as handled: a peer that goes away must not end a process that did not await its `send`. */
function quietly(promise: Promise<void>): Promise<void> {
  promise.catch(() => {});
  return promise;
}
