/** The answers that a process remembers, so that a repeated command does not run again. */

import { OperationError } from "../../error/operation.ts";
import { Fifo } from "../../internal/fifo.ts";
import { sha256 } from "../../internal/sha256.ts";
import type { RunningCall } from "./call.ts";
import { type AnswerFrame, errorFrame, OUTCOME_UNKNOWN, pack } from "./wire.ts";

/** The answers of one viewer, oldest first. */
interface Holding {
  readonly viewer: string | undefined;
  readonly answers: Fifo<Kept>;
  bytes: number;
}

interface Kept {
  readonly key: string;
  readonly command: string;
  readonly frame: string;
  /** The result, if it is not JSON. */
  readonly ok: Uint8Array | undefined;
  readonly expiresAt: number;
  readonly bytes: number;
  readonly holding: Holding;
  older: Kept | undefined;
  newer: Kept | undefined;
}

/** How long an answer is kept. */
export const KEEP_MS = 24 * 60 * 60 * 1000;
const BYTES_PER_ENTRY = 250;
/** A viewer that holds more than one of these shares makes room before any other has to. */
const SHARES = 16;
const MAX_UNHASHED_BYTES = 48;

/** A call's key, within the callers that share keys with it. */
export function scopedKey({ viewer, userScope, caller, step }: RunningCall): string {
  return JSON.stringify([viewer ?? userScope, caller.keyScope, step.key]);
}

/** A short text that differs between calls of another operation or with another input. */
export function commandDigest({ operation }: RunningCall, input: unknown): string {
  const bytes = pack(operation.input, input, "bytes") as Uint8Array;
  return `${operation.name} ${bytes.length > MAX_UNHASHED_BYTES ? `#${sha256(bytes)}` : bytes.toBase64()}`;
}

/** What a call is told when its key already has an answer. */
export function replayOf(kept: Pick<Kept, "command" | "frame">, command: string, ok?: Uint8Array): AnswerFrame {
  if (kept.command === command) return { ok, ...JSON.parse(kept.frame), meta: { replay: true } };
  throw new OperationError("already_exists", "The idempotency key was used for another call");
}

/** Runs each command once for its idempotency key. A key is never forgotten while its command runs. */
export class Replays {
  readonly #running = new Map<string, Promise<AnswerFrame>>();
  readonly #kept = new Map<string, Kept>();
  readonly #holdings = new Map<string | undefined, Holding>();
  readonly #overShare = new Set<Holding>();
  #oldest: Kept | undefined;
  #newest: Kept | undefined;
  #bytes = 0;

  constructor(readonly maxBytes: number) {}

  /** Calls `run`, unless the key has an answer or is about to. The answer is kept if there may have been an effect. */
  async once(call: RunningCall, input: unknown, run: () => Promise<AnswerFrame>): Promise<AnswerFrame> {
    const key = scopedKey(call), command = commandDigest(call, input);
    call.mayHaveEffect = true;
    for (let first; (first = this.#running.get(key));) await first;
    for (const now = Date.now(); this.#oldest && this.#oldest.expiresAt <= now;) this.#evict(this.#oldest.holding);
    const kept = this.#kept.get(key);
    if (kept) return replayOf(kept, command, kept.ok);
    if (call.step.isRepeat) {
      return errorFrame(call.step.id, {
        code: "unavailable",
        message: `This server has no answer for the key${OUTCOME_UNKNOWN}`,
      });
    }
    const running = run();
    this.#running.set(key, running);
    const frame = await running;
    this.#running.delete(key);
    if (call.mayHaveEffect) this.#keep(call.viewer ?? call.userScope, key, command, frame);
    return frame;
  }

  #keep(viewer: string | undefined, key: string, command: string, answer: AnswerFrame): void {
    let ok = answer.ok instanceof Uint8Array ? answer.ok : undefined;
    // A small result is cut from a shared buffer, all of which it would keep alive.
    if (ok && ok.length < ok.buffer.byteLength) ok = ok.slice();
    const frame = JSON.stringify(ok ? { ...answer, ok: undefined } : answer);
    const bytes = BYTES_PER_ENTRY + 2 * (key.length + command.length + frame.length) + (ok?.length ?? 0);
    const holding = this.#holdings.getOrInsertComputed(viewer, () => ({ viewer, answers: new Fifo(), bytes: 0 }));
    const [older, expiresAt] = [this.#newest, Date.now() + KEEP_MS];
    const kept: Kept = { key, command, frame, ok, expiresAt, bytes, holding, older, newer: undefined };
    this.#kept.set(key, this.#newest = kept);
    if (older) older.newer = kept;
    this.#oldest ??= kept;
    holding.answers.push(kept);
    this.#count(holding, bytes);
    while (this.#bytes > this.maxBytes) {
      const payer = this.#payerFor(holding);
      if (!payer) return;
      this.#evict(payer);
    }
  }

  /** Who makes room for a viewer's newest answer. That one stays even past the bound, since repeats may wait for it. */
  #payerFor(adder: Holding): Holding | undefined {
    if (!this.#overShare.has(adder)) return this.#overShare.values().next().value ?? this.#oldest!.holding;
    return adder.answers.length > 1 ? adder : this.#overShare.values().find((other) => other !== adder);
  }

  /** Forgets a viewer's oldest answer. */
  #evict(holding: Holding): void {
    const { key, bytes, older, newer } = holding.answers.shift()!;
    this.#kept.delete(key);
    if (older) older.newer = newer;
    else this.#oldest = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    this.#count(holding, -bytes);
    if (holding.bytes === 0) this.#holdings.delete(holding.viewer);
  }

  #count(holding: Holding, bytes: number): void {
    this.#bytes += bytes;
    if ((holding.bytes += bytes) > this.maxBytes / SHARES) this.#overShare.add(holding);
    else this.#overShare.delete(holding);
  }
}
