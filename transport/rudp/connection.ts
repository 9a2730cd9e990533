import { BaseConnection } from "../base_connection.ts";
import type { ConnectionStats, Frame } from "../connection.ts";
import type { ConnectionEnd } from "../connection_end.ts";
import { unmapAddress } from "../endpoint.ts";
import type { Limits } from "../options.ts";
import type { RudpDriver } from "./driver.ts";
import type { RudpSession } from "./session.ts";

/** The connection port over a driven RUDP session. */
export class RudpConnection extends BaseConnection<RudpSession> {
  readonly remoteAddress: string;
  readonly remotePort: number;

  readonly #driver: RudpDriver;

  constructor(driver: RudpDriver, limits: Limits) {
    const { session, peer } = driver;
    super(limits, session, session.maxFrameBytes);
    this.remoteAddress = unmapAddress(peer.address);
    this.remotePort = peer.port;
    this.#driver = driver;
    session.onPong = (payload) => this.receivePong(payload);
    driver.onChange = () => {
      if (session.ending) return this.end(session.ending);
      this.sends.advance();
      this.serveReaders();
    };
    // The packet that opened the session may also have ended it.
    driver.onChange();
  }

  get stats(): ConnectionStats {
    const { bytesSent, bytesReceived, socket, peer } = this.#driver;
    return Object.assign(this.sink.stats, { bytesSent, bytesReceived, offload: socket.offloads?.(peer) ?? false });
  }

  protected get released(): Promise<unknown> {
    return Promise.resolve(this.#driver.released);
  }

  protected override checkFrame(channel: string, payload: Uint8Array): void {
    this.sink.checkFrame(channel, payload);
  }

  protected override after(delayMs: number, task: () => void): () => void {
    return this.#driver.host.after(delayMs, task);
  }

  protected override now(): number {
    return this.#driver.host.now();
  }

  protected sendPing(payload: Uint8Array): void {
    this.sink.ping(payload);
    this.#driver.schedule();
  }

  protected takeFrame(): Frame | undefined {
    const frame = this.sink.takeFrame();
    // Reading may have made room, which the peer has to be told.
    if (frame && this.sink.isStirred) this.#driver.schedule();
    return frame;
  }

  protected onQueued(): void {
    this.#driver.schedule();
  }

  protected onEnd({ reason, error }: ConnectionEnd): void {
    if (error) this.#driver.fail(error);
    else this.#driver.abort(reason);
  }
}
