import type { Connection } from "../../transport/connection.ts";
import type { Peer } from "../peer.ts";
import { type MessageType, packFrames } from "../realtime.ts";
import { RealtimeListeners } from "../realtime_inbox.ts";
import { type Outbox, RealtimeSender } from "../realtime_outbox.ts";
import type { PeerSender } from "./peer_sender.ts";

/** How to reach a peer that takes realtime messages. */
interface Listener {
  readonly outbox: Outbox;
  readonly sender: PeerSender;
}

/** The peers that have been admitted, and the realtime messages to and from them. */
export class Roster {
  readonly peers = new Set<Peer>();
  readonly listeners: RealtimeListeners<Peer>;
  readonly #listening = new Map<Peer, Listener>();
  readonly #realtime = new RealtimeSender();

  constructor(onError: (error: unknown) => void) {
    this.listeners = new RealtimeListeners(onError);
  }

  /** Admits a peer. It is sent realtime messages only if `connection` is given. */
  add(sender: PeerSender, connection: Connection | undefined): void {
    this.peers.add(sender.peer);
    if (connection) this.#listening.set(sender.peer, { outbox: this.#realtime.open(connection), sender });
  }

  /** Sends a peer nothing more. */
  remove(peer: Peer): void {
    const listener = this.#listening.get(peer);
    if (listener) this.#realtime.close(listener.outbox);
    this.#listening.delete(peer);
    this.peers.delete(peer);
  }

  /** Encodes a message once, and sends it to some peers or to all. */
  broadcast<T>(type: MessageType<T>, value: T, to?: Iterable<Peer>): void {
    const emitted = this.#realtime.encode(type, value);
    const frame = type.delivery === "reliable" ? packFrames([emitted])[0] : undefined;
    if (!to && !frame) return this.#realtime.add(emitted);
    for (const peer of to ?? this.peers) {
      const listener = this.#listening.get(peer);
      if (listener && frame) listener.sender.sendUnasked(frame);
      else if (listener) this.#realtime.add(emitted, listener.outbox);
    }
  }
}
