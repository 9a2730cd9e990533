import { createCultNetError } from "../../error/create.ts";
import { unsupportedSchemaVersion } from "../../error/refusals.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { lists } from "../identity.ts";
import { beforeDeadline, type Deadline, startDeadline } from "../deadline.ts";
import { type MessageType, packFrames, REALTIME } from "../realtime.ts";
import { RealtimeListeners } from "../realtime_inbox.ts";
import { RealtimeSender } from "../realtime_outbox.ts";
import type { ClientLink } from "./link.ts";
import type { LinkKeeper } from "./link_keeper.ts";
import { helloOf } from "./write_router.ts";

/** How long after `dial` a new listener is still told of what came before it. */
const EARLY_MS = 2000;
const MAX_EARLY_BYTES = 256 * 1024;

/** A client's realtime messages. From the first that it emits or listens for, it keeps its link up. */
export class ClientRealtime {
  readonly #listeners: RealtimeListeners<undefined>;
  readonly #sender = new RealtimeSender();
  readonly #outbox = this.#sender.open();
  /** What came soon after dialling with nobody to hear it, such as a greeting from `onConnect`. */
  #early: { readonly frame: Uint8Array; readonly link: ClientLink }[] = [];
  #earlyBytes = 0;
  #isEarlyUntil = Infinity;
  #hasNewListener = false;
  #isKeeping = false;

  constructor(readonly keeper: LinkKeeper) {
    this.#listeners = new RealtimeListeners(keeper.settings.onError);
    keeper.onRealtime = (frame, link) => this.#receive(frame, link);
  }

  /** Notes that the caller of `dial` can listen from now on. */
  dialled(): void {
    this.#isEarlyUntil = performance.now() + EARLY_MS;
  }

  /** Tells a listener of each message of a type. */
  on<T>(type: MessageType<T>, listener: (value: T) => unknown): Disposable {
    const listening = this.#listeners.add(type, typeof listener === "function" ? (value) => listener(value) : listener);
    this.#hasNewListener = true;
    queueMicrotask(() => this.#deliverEarly());
    void this.#keepLink();
    return listening;
  }

  /** Sends a message. Only a reliable one waits for the link. */
  async emit<T>(type: MessageType<T>, value: T, begin: () => Deadline): Promise<void> {
    const { keeper } = this, emitted = this.#sender.encode(type, value);
    void this.#keepLink();
    if (type.delivery === "reliable") {
      const deadline = begin(), [frame] = packFrames([emitted]);
      const send = (link: ClientLink): Promise<void> => {
        if (!takesRealtime(link)) return Promise.reject(link.ending ?? unsupported());
        const unsent = new AbortController();
        return beforeDeadline(deadline, link.connection.send("schema", frame, unsent)).catch((error) => {
          unsent.abort();
          throw error;
        });
      };
      return await keeper.use(deadline, send, (link) => helloOf(link, true));
    }
    if (keeper.current?.peerHello && !takesRealtime(keeper.current)) throw unsupported();
    this.#sender.add(emitted);
  }

  #receive(frame: Uint8Array, link: ClientLink): void {
    this.#deliverEarly();
    if (this.#deliver(frame, link) || this.#earlyBytes > MAX_EARLY_BYTES || performance.now() > this.#isEarlyUntil) {
      return;
    }
    this.#earlyBytes += frame.length;
    this.#early.push({ frame: new Uint8Array(frame), link });
  }

  #deliverEarly(): void {
    if (!this.#hasNewListener) return;
    this.#hasNewListener = false;
    const isEarly = performance.now() <= this.#isEarlyUntil;
    this.#early = isEarly ? this.#early.filter(({ frame, link }) => !this.#deliver(frame, link)) : [];
  }

  /** Says whether anything listens for a frame's messages. */
  #deliver(frame: Uint8Array, link: ClientLink): boolean {
    try {
      return this.#listeners.deliver(frame, link.rounds, undefined);
    } catch (error) {
      this.keeper.settings.onError(error);
      return true;
    }
  }

  async #keepLink(): Promise<void> {
    const { keeper } = this;
    if (this.#isKeeping) return;
    this.#isKeeping = true;
    try {
      do {
        const link = await keeper.link(startDeadline(Infinity));
        await link.hello.catch(() => {});
        if (takesRealtime(link)) this.#sender.attach(this.#outbox, link.connection);
        else if (!link.ending) keeper.settings.onError(unsupported());
        await link.receiving;
        this.#sender.attach(this.#outbox, undefined);
      } while (keeper.reconnects);
    } catch (error) {
      // Otherwise `client.closed` says why.
      if (keeper.reconnects) keeper.settings.onError(error);
    }
    this.#isKeeping = !keeper.reconnects;
  }
}

function takesRealtime({ peerHello, connection }: ClientLink): boolean {
  return connection.hasChannels && lists(peerHello, REALTIME);
}

function unsupported(): CultNetPeerError {
  const refusal = unsupportedSchemaVersion({ schemaVersion: REALTIME });
  return new CultNetPeerError(
    createCultNetError("This server has no realtime messages; nothing was sent", { refusal }),
  );
}
