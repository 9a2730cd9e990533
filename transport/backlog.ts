import type { Connection, Listener } from "./connection.ts";
import { Wakeup } from "../internal/wait.ts";

/** A listener's connections, from when they open until the host takes them. */
export abstract class BacklogListener implements Listener {
  abstract readonly url: string;
  abstract readonly isLoopback: boolean;

  /** Oldest first. */
  protected readonly unclaimed: Set<Connection> = new Set();
  readonly #acceptors = new Wakeup();
  #closing: Promise<void> | undefined;

  close(): Promise<void> {
    this.#acceptors.notify();
    return this.#closing ??= this.closeAll();
  }

  /** Connections opened before `close` still come out after it, since they may hold frames. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Connection, void> {
    while (true) {
      for (const connection of this.unclaimed) {
        this.unclaimed.delete(connection);
        yield connection;
      }
      if (this.#closing) return;
      await this.#acceptors.wait();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Stops accepting and closes every connection. It is called once. */
  protected abstract closeAll(): Promise<void>;

  protected offer(connection: Connection): void {
    this.unclaimed.add(connection);
    this.#acceptors.notify();
  }
}
