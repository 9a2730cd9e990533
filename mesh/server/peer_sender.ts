import { type CultNetMessage, encodeCultNetMessage } from "../../contracts/message.ts";
import { createCultNetError } from "../../error/create.ts";
import { frameTooLarge } from "../../transport/connection_end.ts";
import type { Connection } from "../../transport/mod.ts";
import { Refused } from "../../error/refused.ts";
import type { Peer } from "../peer.ts";
import type { ServerSettings } from "./options.ts";

const FAULT = "The server failed to handle the request";

/** Everything that a server sends to one peer, in order. */
export class PeerSender {
  /** Resolves once the connection's queue has taken all that was sent so far. */
  queued: Promise<void> = Promise.resolve();
  /** Whether the peer reads codes from outside the registry. */
  readsAnyCode = false;

  constructor(readonly connection: Connection, readonly peer: Peer, readonly settings: ServerSettings) {}

  /** Sends a frame. It throws if that is too large, and not if the peer has gone, which the session finds by itself. */
  sendFrame(frame: Uint8Array): void {
    const { maxFrameBytes } = this.connection;
    if (frame.length > maxFrameBytes) throw frameTooLarge("send", frame.length, maxFrameBytes);
    this.queued = this.connection.send("schema", frame).catch(() => {});
  }

  /** Sends a message. */
  send(message: CultNetMessage): void {
    this.sendFrame(encodeCultNetMessage(message));
  }

  /** Sends a refusal. A reason that is not a `Refused` is the server's own fault, and only the host learns of it. */
  refuse(reason: unknown, messageId: string | null | undefined): void {
    const { onRefusal, onError } = this.settings;
    const { message, code, refusal, routingHint } = reason instanceof Refused ? reason : new Refused(FAULT);
    if (!(reason instanceof Refused)) onError(reason);
    try {
      const plain = createCultNetError(message || "Refused", { messageId, refusal, routingHint });
      const response = plain.known || code === "refused" ? plain : { ...plain, code };
      this.send(this.readsAnyCode ? response : plain);
      if (onRefusal) Promise.try(onRefusal, { peer: this.peer, response }).catch(onError);
    } catch (error) {
      // A refusal that cannot be written is a fault too, and the peer still needs an answer.
      if (reason instanceof Refused) this.refuse(error, messageId);
      else onError(error);
    }
  }
}
