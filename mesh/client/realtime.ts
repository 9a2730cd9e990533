import { createCultNetError } from "../../error/create.ts";
import { unsupportedSchemaVersion } from "../../error/refusals.ts";
import { CultNetPeerError } from "../../error/request.ts";
import { beforeDeadline, type Deadline, startDeadline } from "../deadline.ts";
import { type MessageType, packFrames, REALTIME } from "../realtime.ts";
import { RealtimeListeners } from "../realtime_inbox.ts";
import { RealtimeSender } from "../realtime_outbox.ts";
import type { ClientLink } from "./link.ts";
import type { LinkKeeper } from "./link_keeper.ts";
import { helloOf } from "./write_router.ts";

/** A client's realtime messages. From the first that it emits or listens for, it keeps its link up. */
export class ClientRealtime {
  readonly #listeners: RealtimeListeners<undefined>;
  readonly #sender = new RealtimeSender();
  readonly #outbox = this.#sender.open();
  /** What came before the caller of `dial` could listen, such as a greeting from `onConnect`. */
  #early: (() => void)[] | undefined = [];
  #isKeeping = false;

  constructor(readonly keeper: LinkKeeper) {
    this.#listeners = new RealtimeListeners(keeper.settings.onError);
    keeper.onRealtime = (frame, link) => this.#receive(frame, link);
  }

  /** Delivers what came while dialling, once the caller has had its turn. */
  release(): void {
    setTimeout(() => {
      const early = this.#early!;
      this.#early = undefined;
      for (const deliver of early) deliver();
    });
  }

  /** Tells a listener of each message of a type. */
  on<T>(type: MessageType<T>, listener: (value: T) => unknown): Disposable {
    const listening = this.#listeners.add(type, typeof listener === "function" ? (value) => listener(value) : listener);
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
    if (this.#early) return void this.#early.push(() => this.#receive(frame, link));
    try {
      this.#listeners.deliver(frame, link.rounds, undefined);
    } catch (error) {
      this.keeper.settings.onError(error);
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
  return connection.hasChannels && (peerHello?.supportedMessageVersions?.includes(REALTIME) ?? false);
}

function unsupported(): CultNetPeerError {
  const refusal = unsupportedSchemaVersion({ schemaVersion: REALTIME });
  return new CultNetPeerError(
    createCultNetError("This server has no realtime messages; nothing was sent", { refusal }),
  );
}
