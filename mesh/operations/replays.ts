import { OperationError } from "../../error/operation.ts";
import { Fifo } from "../../internal/fifo.ts";
import type { AnswerFrame } from "./wire.ts";

/** How a command ended, and whether it may have had an effect. If it had none, a repeat runs it again. */
export interface CommandEnd {
  readonly frame: AnswerFrame;
  readonly keep: boolean;
}

interface Kept {
  readonly command: string;
  readonly frame: string;
  /** The result, if it is not JSON. */
  readonly ok: Uint8Array | undefined;
  readonly expiresAt: number;
  readonly bytes: number;
}

const KEEP_MS = 24 * 60 * 60 * 1000;
const BYTES_PER_ENTRY = 200;

/** Runs each command once for its idempotency key. A key is never forgotten while its command runs. */
export class Replays {
  readonly #running = new Map<string, Promise<CommandEnd>>();
  readonly #kept = new Map<string, Kept>();
  /** The keys of `#kept`, oldest first. Finding the first of a `Map` is slow once many have been deleted. */
  readonly #order = new Fifo<string>();
  #bytes = 0;

  constructor(readonly maxBytes: number) {}

  /** Calls `run`, unless `key` has an answer or is about to. `command` is the operation and its arguments, as text. */
  async once(key: string, command: string, run: () => Promise<CommandEnd>): Promise<AnswerFrame> {
    for (let first; (first = this.#running.get(key));) await first;
    this.#evict();
    const kept = this.#kept.get(key);
    if (kept?.command === command) return { ok: kept.ok, ...JSON.parse(kept.frame), meta: { replay: true } };
    if (kept) throw new OperationError("already_exists", "The idempotency key was used for another call");
    const running = run();
    this.#running.set(key, running);
    const { frame, keep } = await running;
    this.#running.delete(key);
    if (keep) this.#keep(key, command, frame);
    return frame;
  }

  #keep(key: string, command: string, answer: AnswerFrame): void {
    const ok = answer.ok instanceof Uint8Array ? answer.ok.slice() : undefined;
    const frame = JSON.stringify(ok ? { ...answer, ok: undefined } : answer);
    const bytes = BYTES_PER_ENTRY + 2 * (key.length + command.length + frame.length) + (ok?.length ?? 0);
    this.#kept.set(key, { command, frame, ok, bytes, expiresAt: Date.now() + KEEP_MS });
    this.#order.push(key);
    this.#bytes += bytes;
    this.#evict();
  }

  /** The newest answer stays even if it is over the bound alone, since repeats may be waiting for it. */
  #evict(): void {
    for (const now = Date.now(); this.#order.length > 0;) {
      const { expiresAt, bytes } = this.#kept.get(this.#order.first!)!;
      if (expiresAt > now && (this.#bytes <= this.maxBytes || this.#order.length === 1)) return;
      this.#kept.delete(this.#order.shift()!);
      this.#bytes -= bytes;
    }
  }
}
