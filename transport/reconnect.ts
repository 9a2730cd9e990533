import type { ReconnectPolicy } from "../contracts/messages/profile.ts";
import { TransportError, type TransportErrorCode } from "../error/transport.ts";
import { checkRange } from "./options.ts";
import { MAX_TIMER_MS, sleep } from "../internal/timers.ts";

const CALLERS_FAULTS = new Set<TransportErrorCode>(["invalid_url", "unsupported_scheme", "invalid_argument"]);

/** Checks a policy and fills in CultNet's defaults: 1 s doubling to 30 s, up to 250 ms of jitter, no last attempt. */
export function createReconnectPolicy(given: Partial<ReconnectPolicy> = {}): ReconnectPolicy {
  const { maxAttempts } = given;
  return {
    schemaVersion: "cultnet.reconnect_policy.v0",
    policyId: given.policyId || "default",
    baseDelayMs: checkRange("baseDelayMs", given.baseDelayMs ?? 1000, 0, MAX_TIMER_MS),
    maxDelayMs: checkRange("maxDelayMs", given.maxDelayMs ?? 30_000, 0, MAX_TIMER_MS),
    maxJitterMs: checkRange("maxJitterMs", given.maxJitterMs ?? 250, 0, MAX_TIMER_MS),
    ...maxAttempts !== undefined && { maxAttempts: checkRange("maxAttempts", maxAttempts, 1, Number.MAX_SAFE_INTEGER) },
  };
}

/** The milliseconds to wait before retry number `attempt`, counted from 1. `jitterMs` is clamped to the policy's. */
export function reconnectDelayMs(policy: ReconnectPolicy, attempt: number, jitterMs: number = 0): number {
  const doubled = policy.baseDelayMs * 2 ** Math.min(Math.max(1, attempt) - 1, 31);
  return Math.min(policy.maxDelayMs, doubled) + Math.min(Math.max(0, Math.floor(jitterMs)), policy.maxJitterMs);
}

/** What to do after a failure. */
export interface ReconnectDecision {
  /** The number of the retry to come, from 1; or of the last one, if there is none. */
  readonly attempt: number;
  /** False once `maxAttempts` retries have failed. */
  readonly shouldRetry: boolean;
  /** How long to wait first. */
  readonly delayMs: number;
  /** When that wait ends, on the caller's clock; undefined if there is no retry. */
  readonly nextAttemptAtMs: number | undefined;
}

/** Counts failures and says when to try again, as every CultNet runtime does. It has no clock: time is an argument. */
export class ReconnectController {
  /** The policy that it follows. */
  readonly policy: ReconnectPolicy;
  #last: ReconnectDecision | undefined;

  /** Creates a controller that allows an attempt at once. */
  constructor(policy: Partial<ReconnectPolicy> = {}) {
    this.policy = createReconnectPolicy(policy);
  }

  /** Retries allowed since the last `reset`. */
  get attempt(): number {
    return this.#last?.attempt ?? 0;
  }

  /** When the next attempt is due; undefined before a failure, and once exhausted. */
  get nextAttemptAtMs(): number | undefined {
    return this.#last?.nextAttemptAtMs;
  }

  /** Whether the policy allows no more retries. */
  get isExhausted(): boolean {
    return this.#last?.shouldRetry === false;
  }

  /** Whether an attempt may start at `nowMs`. */
  canAttempt(nowMs: number): boolean {
    return !this.isExhausted && nowMs >= (this.nextAttemptAtMs ?? nowMs);
  }

  /** Records a failed attempt or a lost connection. */
  recordFailure(nowMs: number, jitterMs: number = 0): ReconnectDecision {
    const attempt = this.attempt + 1;
    if (attempt > (this.policy.maxAttempts ?? Infinity)) {
      return this.#last = { attempt: this.attempt, shouldRetry: false, delayMs: 0, nextAttemptAtMs: undefined };
    }
    const delayMs = reconnectDelayMs(this.policy, attempt, jitterMs);
    return this.#last = { attempt, shouldRetry: true, delayMs, nextAttemptAtMs: nowMs + delayMs };
  }

  /** Forgets every failure. Call it once connected. */
  reset(): void {
    this.#last = undefined;
  }
}

/** Options of `redial`. */
export interface RedialOptions {
  /** How long to wait between attempts, and how many to make. See {@linkcode createReconnectPolicy}. */
  policy?: Partial<ReconnectPolicy>;
  /** Stops trying, and rejects with the signal's reason. */
  signal?: AbortSignal;
  /**
   * The loss of an earlier connection. It counts as the first failure, so that even the first attempt waits, and a
   * server that accepts and then hangs up is not dialled in a tight loop.
   */
  after?: Error;
  /** Whether an error is worth another attempt. By default all are, but for a URL or an option that is invalid. */
  shouldRetry?: (error: unknown) => boolean;
  /** Told of each failure that will be retried, before the wait. */
  onRetry?: (error: unknown, decision: ReconnectDecision) => void;
}

/**
 * Calls `attempt` until it resolves, waiting between calls as the policy says. `attempt` is given the signal, which it
 * should obey, and how many calls came before it, with which it can take several addresses in turn.
 *
 * @throws The last attempt's error, once the policy is exhausted or `shouldRetry` declines.
 */
export async function redial<T>(
  attempt: (signal: AbortSignal, earlierAttempts: number) => Promise<T>,
  options: RedialOptions = {},
): Promise<T> {
  const { signal = new AbortController().signal, shouldRetry = mayPass } = options;
  const controller = new ReconnectController(options.policy);

  async function waitAfter(error: unknown): Promise<void> {
    signal.throwIfAborted();
    const decision = controller.recordFailure(performance.now(), Math.random() * (controller.policy.maxJitterMs + 1));
    if (!decision.shouldRetry || !shouldRetry(error)) throw error;
    options.onRetry?.(error, decision);
    await sleep(decision.delayMs, signal);
  }

  if (options.after) await waitAfter(options.after);
  for (let earlierAttempts = 0;; earlierAttempts++) {
    signal.throwIfAborted();
    try {
      return await attempt(signal, earlierAttempts);
    } catch (error) {
      await waitAfter(error);
    }
  }
}

function mayPass(error: unknown): boolean {
  return !(error instanceof TransportError && CALLERS_FAULTS.has(error.code));
}
