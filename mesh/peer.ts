/** The other end of a connection. It is one object for as long as the connection lasts, so it can key a `WeakMap`. */
export interface Peer {
  /** Its IP address. */
  readonly address: string;
  /** Its port. */
  readonly port: number;
  /** What it called itself in hello, if it sent one. Nothing proves it. */
  readonly runtimeId: string | undefined;
}
