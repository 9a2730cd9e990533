import { Fifo } from "./fifo.ts";
import { abortable } from "./wait.ts";

/** Where frames go once there is room for them. */
export interface FrameSink {
  /** Whether another frame may be sent now. */
  readonly hasRoom: boolean;
  /** Frames taken so far. */
  readonly framesSent: number;
  /** How many of those, counted from the first, need nothing more done. */
  readonly framesSettled: number;
  /** Takes a copy of a frame, or throws and takes nothing. */
  send(channel: string, payload: Uint8Array): void;
}

interface Call {
  /** What a `send` waits to queue; a `flush` has none. */
  frame?: { channel: string; payload: Uint8Array };
  isAbandoned: boolean;
  resolve(): void;
  reject(error: unknown): void;
}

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
    if (this.#calls.length > 0 || !this.#sink.hasRoom) return quietly(this.#wait({ channel, payload }, signal));
    this.#sink.send(channel, payload);
    this.#onSend();
    return Promise.resolve();
  }

  /** Rejects a `send` that comes too late. A later `flush` rejects too, in case nobody awaits this. */
  refuse(error: Error): Promise<void> {
    return quietly(Promise.reject(this.#failure = error));
  }

  /** Resolves once every frame of an earlier `send` has settled. */
  flush(signal: AbortSignal | undefined): Promise<void> {
    return this.#failure ? Promise.reject(this.#failure) : this.#wait(undefined, signal);
  }

  /** Moves on the calls that the sink's present state allows. */
  advance(): void {
    for (let call; (call = this.#calls.first) && (!call.frame || this.#sink.hasRoom); this.#calls.shift()) {
      if (call.frame) this.#admit(call, call.frame);
      else if (!call.isAbandoned) this.#flushes.push({ call, frames: this.#sink.framesSent });
    }
    this.#resolveFlushes();
  }

  /** Rejects every call that can no longer finish, now that the sink has ended. */
  end(error: Error): void {
    this.#resolveFlushes();
    if (this.#sink.framesSettled < this.#sink.framesSent || this.#calls.length > 0) this.#failure = error;
    for (let flush; (flush = this.#flushes.shift());) flush.call.reject(error);
    for (let call; (call = this.#calls.shift());) call.reject(error);
  }

  #wait(frame: Call["frame"], signal: AbortSignal | undefined): Promise<void> {
    let call: Call;
    return abortable<void>(signal, (resolve, reject) => {
      this.#calls.push(call = { frame, isAbandoned: false, resolve, reject });
      this.advance();
    }, () => {
      call.frame = undefined;
      call.isAbandoned = true;
      this.advance();
    });
  }

  #admit(call: Call, { channel, payload }: NonNullable<Call["frame"]>): void {
    try {
      this.#sink.send(channel, payload);
      this.#onSend();
      call.resolve();
    } catch (error) {
      call.reject(error);
    }
  }

  #resolveFlushes(): void {
    for (let flush; (flush = this.#flushes.first); this.#flushes.shift()) {
      if (!flush.call.isAbandoned && flush.frames > this.#sink.framesSettled) return;
      flush.call.resolve();
    }
  }
}

/** Marks a rejection as handled: a peer that goes away must not end a process that did not await its `send`. */
function quietly(promise: Promise<void>): Promise<void> {
  promise.catch(() => {});
  return promise;
}
