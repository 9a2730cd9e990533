/** Commands whose key and answer are stored in the same commit as their effect. */

import type { Batch } from "../../cache/batch.ts";
import * as c from "../../cache/codec/c.ts";
import { type AnyDocument, defineDocument } from "../../cache/document.ts";
import { CacheError } from "../../cache/error.ts";
import type { Cache } from "../../cache/api.ts";
import { checkOptions, checkValue, invalidOption, is, type Rules } from "../../internal/options.ts";
import { sha256 } from "../../internal/sha256.ts";
import { sleep } from "../../internal/timers.ts";
import type { RunningCall } from "./call.ts";
import { commandDigest, KEEP_MS, replayOf, scopedKey } from "./replays.ts";
import { describeFailure, type PackedOutput, packOutput } from "./results.ts";
import { type AnswerFrame, errorFrame, INCONCLUSIVE, MAX_DEADLINE_MS, OUTCOME_UNKNOWN } from "./wire.ts";

/** Options of {@linkcode durable}. */
export interface DurableOptions {
  /**
   * How long an answer stays in the cache, ten minutes at least. A repeat after that runs again.
   *
   * @default {86400000}
   */
  readonly keepMs?: number;
}

const Answer = defineDocument(
  "cultwire.command_answer",
  c.slots("CommandAnswer", {
    command: c.slot(0, c.string),
    expiresAt: c.slot(1, c.safeInteger),
    frame: c.slot(2, c.string),
  }),
);

/** The type of the records that {@linkcode durable} keeps. List it in the cache's `documents`; no server shares it. */
export const CommandAnswer: AnyDocument = Answer;

const RULES: Rules<DurableOptions> = { keepMs: is.whole(MAX_DEADLINE_MS) };
const SWEEPS_PER_KEEP = 10;
const RECORDS_PER_TURN = 2000;

/** Runs one command's function in a batch that also stores its answer. */
export class DurableCommand {
  #sweepAt = 0;

  constructor(
    readonly cache: Cache,
    readonly work: (input: unknown, batch: Batch, call: RunningCall) => unknown,
    readonly keepMs: number,
  ) {}

  /** Gives the stored answer of the call's key, or else runs the command. */
  async run(call: RunningCall, input: unknown): Promise<AnswerFrame> {
    const { id, isRepeat } = call.step;
    const key = sha256(call.operation.service + scopedKey(call)), command = commandDigest(call, input);
    let thrown: { error: unknown } | undefined;
    const answerOnce = (make: (batch: Batch) => AnswerFrame): Promise<AnswerFrame> =>
      this.cache.batch((batch) => {
        try {
          const stored = batch.get(Answer, key);
          if (stored) return replayOf(stored, command);
          if (call.isOver()) throw call.reason;
          const frame = make(batch);
          batch.put(Answer, key, { command, expiresAt: Date.now() + this.keepMs, frame: JSON.stringify(frame) });
          return frame;
        } catch (error) {
          thrown = { error };
          throw error;
        }
      });

    call.mayHaveEffect = true;
    try {
      const frame = await answerOnce((batch) => {
        const value = this.work(input, batch, call);
        if (value instanceof Promise) {
          value.catch(() => {});
          throw new TypeError("Cannot commit the command: the function given to durable must not be async");
        }
        return { id, ok: (packOutput(value, call, "json") as PackedOutput).packed, fin: true };
      });
      if (Date.now() >= this.#sweepAt) this.#sweep().catch((error) => isClosed(error) || call.report(error));
      return frame;
    } catch (fault) {
      if (!thrown) return storeFailure(call, fault);
    }
    call.mayHaveEffect = false;
    const refusal = errorFrame(id, await describeFailure(thrown.error, call));
    if (!isRepeat || refusal.error!.retryable || INCONCLUSIVE.includes(refusal.error!.code)) return refusal;
    // The first try may still be on its way to another server. Storing the refusal keeps it from running after all.
    return await answerOnce(() => ({ ...refusal, meta: { replay: true } })).catch(() => refusal);
  }

  /** Deletes the answers that have expired, a few at a time. */
  async #sweep(): Promise<void> {
    const now = Date.now();
    this.#sweepAt = now + this.keepMs / SWEEPS_PER_KEEP;
    const records = this.cache.scan(Answer), expired: string[] = [];
    let seen = 0;
    for (const { key, value } of records) {
      if (value.expiresAt <= now) expired.push(key);
      if (++seen % RECORDS_PER_TURN === 0) await sleep(0);
    }
    while (expired.length > 0) {
      const keys = expired.splice(-10 * RECORDS_PER_TURN);
      await this.cache.batch((batch) => {
        for (const key of keys) if ((batch.get(Answer, key)?.expiresAt ?? Infinity) <= now) batch.delete(Answer, key);
      });
    }
  }
}

function isClosed(error: unknown): boolean {
  return error instanceof CacheError && error.code === "closed";
}

/** The commit may have been made, and a repeat will find out. */
function storeFailure(call: RunningCall, fault: unknown): AnswerFrame {
  call.report(fault);
  return errorFrame(call.step.id, { code: "unavailable", message: `The store failed${OUTCOME_UNKNOWN}` });
}

/**
 * Makes the handler of a command that runs once even across restarts, and across servers that share the cache's store.
 * `work` is one batch of the cache, so it cannot wait. Its writes, the call's key and its answer are one commit.
 *
 * @example
 * ```ts
 * import { c, CommandAnswer, defineDocument, defineService, dial, durable } from "@cultwire/core";
 * import { implementService, openCache, serve } from "@cultwire/core";
 *
 * const Gold = defineDocument("bank.gold", c.slots("Gold", { coins: c.slot(0, c.int32) }));
 * const Bank = defineService("bank", { pay: { kind: "command", input: c.int32, output: Gold.codec } });
 *
 * for (const _restart of [1, 2]) {
 *   await using cache = await openCache("bank.cc", { documents: [Gold, CommandAnswer] });
 *   const bank = implementService(Bank, {
 *     pay: durable(cache, (coins, batch) => batch.update(Gold, "ada", (had) => ({ coins: (had?.coins ?? 0) + coins }))),
 *   });
 *   await using server = await serve(cache, { services: [bank] });
 *   await using client = await dial(server.urls[0]);
 *   await client.call(Bank.pay, 5, { key: "payment-00000001" });
 * }
 * await using cache = await openCache("bank.cc", { documents: [Gold] });
 * console.log(cache.get(Gold, "ada")?.coins); // 5
 * ```
 */
export function durable<Input, Context, Result>(
  cache: Cache,
  work: (input: Input, batch: Batch, call: Context) => Result,
  options: DurableOptions = {},
): (input: Input, call: Context) => Promise<Result> {
  checkOptions(options, "make the handler", RULES);
  checkValue("work", work, is.function);
  if (!cache?.documents?.includes(CommandAnswer)) {
    throw invalidOption("cache", "opened with CommandAnswer among its documents");
  }
  // Another handler that wrapped this one could have effects of its own, which a repeat would run again.
  const handler = (): Promise<Result> =>
    Promise.reject(new TypeError("Cannot call a durable handler: give it to implementService as it is"));
  return Object.assign(handler, {
    durable: new DurableCommand(cache, work as DurableCommand["work"], options.keepMs ?? KEEP_MS),
  });
}
