import { TransportError } from "../error/transport.ts";
import { Fifo } from "../internal/fifo.ts";

/** Where frames go once there is room for them. */
export interface FrameSink {
  /** Frames taken so far. */
  readonly framesSent: number;
  /** How many of those, counted from the first, need nothing more done. */
  readonly framesSettled: number;
  /** Whether a frame of `size` bytes may be sent on `channel` now. */
  hasRoom(channel: string, size: number): boolean;
  /** Takes a copy of a frame, or throws and takes nothing. */
  send(channel: string, payload: Uint8Array): void;
}

/** A sink holds little of `latest`, so that its frames wait where a newer one can still replace them. */
const MAX_LATEST_BYTES = 32 * 1024;
/** What `send` returns for a frame that did not have to wait. */
export const TAKEN: Promise<void> = Promise.resolve();

/** The channel whose queue and delivery mode `channel` shares: any name but the first three is unreliable. */
export function laneOf(channel: string): "schema" | "media" | "latest" | "realtime" {
  return channel === "schema" || channel === "media" || channel === "latest" ? channel : "realtime";
}

/** The queued bytes at which a sink has no more room on `channel`. */
export function roomOf(channel: string, maxQueuedBytes: number): number {
  return channel === "latest" ? Math.min(maxQueuedBytes, MAX_LATEST_BYTES) : maxQueuedBytes;
}

/** Throws unless a caller without types has given a channel name and bytes. */
export function checkFrameTypes(channel: string, payload: Uint8Array): void {
  if (typeof channel === "string" && payload instanceof Uint8Array) return;
  throw new TransportError("invalid_argument", "Cannot send: a frame is a channel name and a Uint8Array");
}

/** A `send` that has to wait. There may be a great many, so each is one object and one promise. */
interface WaitingSend extends PromiseWithResolvers<void> {
  /** Its place among all waiting calls. A frame that replaces it takes that over. */
  readonly serial: number;
  readonly channel: string;
  readonly key: string | undefined;
  /** Undefined once the caller has given up. */
  payload: Uint8Array | undefined;
}

interface WaitingFlush extends PromiseWithResolvers<void> {
  readonly serial: number;
}

/** The sends that wait on one lane, and those of them that can be replaced, by channel and key. */
interface Line {
  readonly sends: Fifo<WaitingSend>;
  readonly byKey: Map<string, WaitingSend>;
}

/** Keeps each channel's `send` calls in order while they wait for room, and `flush` calls while they wait for delivery. */
export class SendQueue {
  readonly #sink: FrameSink;
  readonly #onSend: () => void;
  /** Only lanes on which something waits. */
  readonly #lines = new Map<string, Line>();
  /** Flushes behind a waiting send. */
  readonly #flushes = new Set<WaitingFlush>();
  /** Flushes whose frames are all in the sink, each with the count that has to settle. */
  readonly #settling = new Map<WaitingFlush, number>();
  #nextSerial = 0;
  /** Why frames were lost, if any were. */
  #failure: Error | undefined;

  /** Creates a queue in front of `sink`. `onSend` runs after each frame that the sink takes. */
  constructor(sink: FrameSink, onSend: () => void) {
    this.#sink = sink;
    this.#onSend = onSend;
  }

  /** Hands the frame to the sink after its channel's earlier ones, once there is room. It may throw instead of rejecting. */
  send(channel: string, payload: Uint8Array, signal?: AbortSignal, key?: string): Promise<void> {
    const isBehind = this.#lines.size > 0 && this.#lines.has(laneOf(channel));
    if (isBehind || !this.#sink.hasRoom(channel, payload.length)) {
      return this.#wait(channel, payload, signal, key ?? (channel === "latest" ? "" : undefined));
    }
    this.#sink.send(channel, payload);
    this.#onSend();
    return TAKEN;
  }

  /** Rejects a `send` that comes too late. A later `flush` rejects too, in case nobody awaits this. */
  refuse(error: Error): Promise<void> {
    return quietly(Promise.reject(this.#failure = error));
  }

  /** Resolves once every frame of an earlier `send` has settled. */
  flush(signal: AbortSignal | undefined): Promise<void> {
    if (this.#failure || signal?.aborted) return Promise.reject(this.#failure ?? signal!.reason);
    const flush = { serial: this.#nextSerial++, ...Promise.withResolvers<void>() };
    this.#flushes.add(flush);
    if (signal) {
      onAbortBefore(flush.promise, signal, () => {
        this.#flushes.delete(flush);
        this.#settling.delete(flush);
        flush.reject(signal.reason);
      });
    }
    this.advance();
    return flush.promise;
  }

  /** Whether a frame waits for room, or has been taken and has not settled. */
  get hasUndelivered(): boolean {
    return this.#sink.framesSettled < this.#sink.framesSent || this.#lines.size > 0;
  }

  /** Moves on the calls that the sink's present state allows. */
  advance(): void {
    if (this.#lines.size > 0) {
      for (const [lane, line] of this.#lines) if (this.#admit(line)) this.#lines.delete(lane);
    }
    if (this.#flushes.size + this.#settling.size > 0) this.#resolveFlushes();
  }

  /** Rejects every call that can no longer finish, now that the sink has ended. */
  end(error: Error): void {
    this.#resolveFlushes();
    if (this.hasUndelivered) this.#failure = error;
    for (const flush of [...this.#settling.keys(), ...this.#flushes]) flush.reject(error);
    for (const { sends } of this.#lines.values()) for (let send; (send = sends.shift());) reject(send, error);
    for (const calls of [this.#flushes, this.#settling, this.#lines]) calls.clear();
  }

  #wait(channel: string, payload: Uint8Array, signal: AbortSignal | undefined, given?: string): Promise<void> {
    const line = this.#lines.getOrInsertComputed(laneOf(channel), () => ({ sends: new Fifo(), byKey: new Map() }));
    const key = given === undefined ? undefined : `${channel.length} ${channel}${given}`;
    const { promise, resolve, reject: rejectSend } = Promise.withResolvers<void>();
    const stale = key === undefined ? undefined : line.byKey.get(key);
    const send = stale ?? { serial: this.#nextSerial++, channel, key, payload, promise, resolve, reject: rejectSend };
    if (stale) {
      stale.resolve();
      Object.assign(stale, { payload, promise, resolve, reject: rejectSend });
    } else line.sends.push(send);
    if (key !== undefined) line.byKey.set(key, send);
    if (!signal) return promise;
    onAbortBefore(promise, signal, () => {
      if (send.promise !== promise) return;
      reject(send, signal.reason);
      send.payload = undefined;
      this.advance();
    });
    return promise;
  }

  /** Returns whether the line is now empty. */
  #admit({ sends, byKey }: Line): boolean {
    for (let send; (send = sends.first); sends.shift()) {
      const { channel, key, payload } = send;
      if (payload && !this.#sink.hasRoom(channel, payload.length)) return false;
      if (key !== undefined) byKey.delete(key);
      if (!payload) continue;
      try {
        this.#sink.send(channel, payload);
        this.#onSend();
        send.resolve();
      } catch (error) {
        reject(send, error);
      }
    }
    return true;
  }

  #resolveFlushes(): void {
    let firstWaiting = Infinity;
    for (const { sends } of this.#lines.values()) firstWaiting = Math.min(firstWaiting, sends.first!.serial);
    const { framesSent, framesSettled } = this.#sink;
    for (const flush of this.#flushes) {
      if (flush.serial > firstWaiting) break;
      this.#flushes.delete(flush);
      this.#settling.set(flush, framesSent);
    }
    for (const [flush, frames] of this.#settling) {
      if (frames > framesSettled) break;
      this.#settling.delete(flush);
      flush.resolve();
    }
  }
}

function onAbortBefore(settled: Promise<void>, signal: AbortSignal, abandon: () => void): void {
  signal.addEventListener("abort", abandon, { once: true });
  const unlisten = (): void => signal.removeEventListener("abort", abandon);
  settled.then(unlisten, unlisten);
}

function reject(send: WaitingSend, error: unknown): void {
  quietly(send.promise);
  send.reject(error);
}

/** Marks a rejection as handled: a peer that goes away must not end a process that did not await its `send`. */
function quietly(promise: Promise<void>): Promise<void> {
  promise.catch(() => {});
  return promise;
}
