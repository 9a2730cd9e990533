import type { Connection, Listener } from "../connection.ts";
import type { Endpoint } from "../endpoint.ts";
import { type Framing, type FramingEvents, HeaderedFraming, readUint, writeUint } from "./framing.ts";
import type { ConnectOptions, ListenOptions } from "../options.ts";
import { frameTooLarge } from "../connection_end.ts";
import { connectStream } from "./connect.ts";
import { listenStream } from "./listener.ts";

const PREFIX_BYTES = 4;

/** Binds a listener for framed TCP. */
export function listen(endpoint: Endpoint, options: ListenOptions): Promise<Listener> {
  return listenStream(endpoint, options, "", (socket, limit) => ({ socket, framing: new TcpFraming(limit) }));
}

/** Opens a framed TCP connection. */
export function connect(endpoint: Endpoint, options: ConnectOptions): Promise<Connection> {
  return connectStream(endpoint, options, (socket, limit) => ({ socket, framing: new TcpFraming(limit) }));
}

/** `cultnet.transport.tcp_framed.v0`: each payload follows its length, as a big-endian 32-bit integer. */
export class TcpFraming extends HeaderedFraming implements Framing {
  readonly #maxFrameBytes: number;

  constructor(maxFrameBytes: number) {
    super();
    this.#maxFrameBytes = maxFrameBytes;
  }

  measure(size: number): number {
    return PREFIX_BYTES + size;
  }

  write(payload: Uint8Array, target: Uint8Array, at: number): void {
    writeUint(target, at, PREFIX_BYTES, payload.length);
    target.set(payload, at + PREFIX_BYTES);
  }

  protected readHeader(chunk: Uint8Array, at: number): number | undefined {
    if (at + PREFIX_BYTES > chunk.length) return undefined;
    const size = this.bodyBytes = readUint(chunk, at, PREFIX_BYTES);
    if (size > this.#maxFrameBytes) throw frameTooLarge("receive", size, this.#maxFrameBytes);
    return at + PREFIX_BYTES;
  }

  protected readBody(body: Uint8Array, events: FramingEvents): void {
    events.onFrame(body);
  }
}
