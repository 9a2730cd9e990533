/** Sends a client's requests, and again where that cannot make a command run twice. */

import { OperationError } from "../../error/operation.ts";
import { toOperationError } from "../../error/to_operation.ts";
import { backoffMs, sleep } from "../../internal/timers.ts";
import type { CallOptions, SingleCallOptions } from "./client.ts";
import type { Operation } from "./declaration.ts";
import { type AnyOutcome, failed, type OutcomeReader } from "./outcome.ts";
import {
  type AnswerFrame,
  type Attempt,
  type Carrier,
  INCONCLUSIVE,
  MAX_DEADLINE_MS,
  OUTCOME_UNKNOWN,
  resultOf,
  type WireOperation,
} from "./wire.ts";

/** What one client's calls share. */
export interface ClientParts {
  readonly timeoutMs: number;
  readonly retries: number;
  readonly carry: Carrier;
  readonly reader: OutcomeReader;
}

/** How one try of one operation ended, and what that shows about a command's effect. */
interface Try {
  readonly outcome: AnyOutcome;
  readonly mayHaveRun: boolean;
  /** Whether it tells how the key's command ended, whichever try ran it. */
  readonly isFinal: boolean;
}

/** The server keeps the deadline, and its answer says which of a batch's operations had finished. This lets it come. */
const DEADLINE_GRACE_MS = 100;
const FIRST_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2000;

function attemptOf(
  service: string,
  ops: readonly WireOperation[],
  options: SingleCallOptions,
  leftMs: number,
  operations: readonly Operation[] | undefined,
): Attempt {
  const { signal, targetRuntimeId, plain } = options;
  const deadline = Math.max(Math.ceil(leftMs), 0);
  const batch = { ops, meta: deadline <= MAX_DEADLINE_MS ? { deadline } : undefined };
  const single = ops[0].args instanceof Uint8Array ? operations![0] : undefined;
  const isRepeatable = operations?.every(({ kind }) => kind === "query") ?? false;
  const timeoutMs = deadline + DEADLINE_GRACE_MS;
  return {
    service,
    batch,
    signal,
    timeoutMs,
    single,
    plain,
    targetRuntimeId,
    isRepeatable,
    mayHaveRun: false,
    retryAfterMs: 0,
  };
}

function localError(thrown: unknown, signal: AbortSignal | undefined): OperationError {
  if (!signal?.aborted) return toOperationError(thrown);
  const cause = signal.reason;
  if (cause?.name === "TimeoutError") return new OperationError("deadline_exceeded", "The signal timed out", { cause });
  return new OperationError("canceled", "The caller gave up", { cause });
}

function answered(reader: OutcomeReader, frame: AnswerFrame, operation: Operation | undefined): Try {
  const outcome = reader.outcomeOf(frame, operation), { id, error, meta } = frame;
  const byCode = !error || (id !== undefined && INCONCLUSIVE.includes(error.code));
  const mayHaveRun = meta?.effect ? meta.effect !== "none" : byCode;
  return { outcome, mayHaveRun, isFinal: !error || meta?.replay === true };
}

function unanswered({ mayHaveRun }: Attempt, error?: OperationError): Try {
  error ??= new OperationError("unavailable", "The answer ended before the operation did");
  return { outcome: failed(error), mayHaveRun, isFinal: false };
}

function outcomeUnknown({ code, message, cause }: OperationError): AnyOutcome {
  if (!/cut short|outcome is unknown$/.test(message) && code !== "internal") message += OUTCOME_UNKNOWN;
  return failed(new OperationError(code, message, { cause, retryable: false, outcomeUnknown: true }));
}

/** Sends a batch, and again while all of it fails in a way that a safe repeat may mend. */
export async function settle(
  parts: ClientParts,
  operations: readonly Operation[],
  ops: readonly WireOperation[],
  options: SingleCallOptions,
): Promise<AnyOutcome[]> {
  const { signal, timeoutMs = parts.timeoutMs, retries = parts.retries } = options;
  const expiresAt = performance.now() + timeoutMs;
  /** For each command that may have run, the failure that left it so. */
  const doubts: (OperationError | undefined)[] = [];
  let lostLink: OperationError | undefined;
  for (let count = 1;; count++) {
    const leftMs = count > 1 ? expiresAt - performance.now() : timeoutMs;
    const attempt = attemptOf(operations[0].service, ops, options, leftMs, operations);
    const tries: Try[] = [];
    let rest: Try | undefined;
    const take = (frame: AnswerFrame): void => {
      if (frame.id === undefined) rest = answered(parts.reader, frame, operations[0]);
      else if (operations[frame.id - 1]) tries[frame.id - 1] = answered(parts.reader, frame, operations[frame.id - 1]);
    };
    try {
      signal?.throwIfAborted();
      const frames = parts.carry(attempt);
      if (frames instanceof Promise) (await frames).forEach(take);
      else for await (const frame of frames) take(frame);
      lostLink = undefined;
    } catch (thrown) {
      const error = localError(thrown, signal);
      if (error.code === "unavailable") lostLink = error;
      // A retry that waited in vain for the link to come back failed because of the link.
      rest = unanswered(attempt, error.code === "deadline_exceeded" ? lostLink ?? error : error);
    }

    let mayRetry = count <= retries && !signal?.aborted;
    const outcomes = ops.map(({ key, repeat }, index) => {
      const { outcome, mayHaveRun, isFinal } = tries[index] ?? (rest ??= unanswered(attempt)), { error } = outcome;
      const isCommand = operations[index].kind === "command";
      const isInDoubt = error && isCommand && (mayHaveRun || (repeat && !isFinal));
      // Upstream leaves it to each handler to honour a key.
      if (isCommand && (key === undefined || options.plain)) mayRetry = false;
      if (isFinal || !(error?.retryable || (isInDoubt && error.code === "unavailable"))) mayRetry = false;
      if (!isInDoubt) return outcome;
      if (isFinal || signal?.aborted) return outcomeUnknown(error);
      return outcomeUnknown(doubts[index] ??= error);
    });
    if (!mayRetry) return outcomes;
    const backoff = backoffMs(count, FIRST_BACKOFF_MS, MAX_BACKOFF_MS) * (0.5 + Math.random());
    const waitMs = Math.max(backoff, attempt.retryAfterMs);
    if (performance.now() + waitMs >= expiresAt) return outcomes;
    ops = ops.map((op, index) => doubts[index] ? { ...op, repeat: true } : op);
    // An abort ends the next try before anything is sent.
    await sleep(waitMs, signal).catch(() => {});
  }
}

/** Sends one operation once, and gives an outcome for each frame that has a result or an error. */
export async function* follow(
  { carry, reader }: ClientParts,
  service: string,
  op: WireOperation,
  options: CallOptions,
  operation?: Operation,
): AsyncIterable<AnyOutcome> {
  const { signal, timeoutMs = Infinity } = options;
  const attempt = attemptOf(service, [op], options, timeoutMs, undefined);
  // With no declaration, it may be a command.
  const told = ({ outcome, mayHaveRun, isFinal }: Try): AnyOutcome =>
    outcome.error && !operation && (mayHaveRun || (op.repeat && !isFinal)) ? outcomeUnknown(outcome.error) : outcome;
  let failure: OperationError | undefined;
  try {
    signal?.throwIfAborted();
    for await (const frame of await carry(attempt)) {
      const outcome = frame.error || resultOf(frame) !== undefined
        ? told(answered(reader, frame, operation))
        : undefined;
      if (outcome) yield outcome;
      if (frame.fin === true || outcome?.error) return;
    }
  } catch (thrown) {
    failure = localError(thrown, signal);
  }
  yield told(unanswered(attempt, failure));
}
