import type { MessageType } from "./realtime.ts";

/** The other end of a connection. It is one object for as long as the connection lasts, so it can key a `WeakMap`. */
export interface Peer<User = unknown> {
  /** Its IP address. */
  readonly address: string;
  /** Its port. */
  readonly port: number;
  /** What it called itself in hello, if it sent one. Nothing proves it. */
  readonly runtimeId: string | undefined;
  /** What `authenticate` made of it. */
  readonly user: User;
  /** Sends it a realtime message. That does nothing if it has gone, or is not a Cultwire client. */
  emit<T>(message: MessageType<T>, value: NoInfer<T>): void;
  /** Asks `canRead` again about its subscriptions, and sends it what it has gained or lost the right to. */
  recheck(): Promise<void>;
  /** Serves it no more and ends the connection. A Cultwire client is told `reason`, and does not dial again. */
  close(reason?: string): void;
}
