import type { ReconnectPolicy } from "../contracts/messages/profile.ts";
import { TransportError, type TransportErrorCode } from "../error/transport.ts";
import { checkOptions, is, OptionError, type Rules } from "../internal/options.ts";
import { backoffMs, sleep } from "../internal/timers.ts";

const CALLERS_FAULTS = new Set<TransportErrorCode>(["invalid_url", "unsupported_scheme", "invalid_argument"]);

export const RECONNECT_RULES: Rules<ReconnectPolicy> = {
  schemaVersion: is.oneOf("cultnet.reconnect_policy.v0"),
  policyId: is.string,
  baseDelayMs: is.delay,
  maxDelayMs: is.delay,
  maxJitterMs: is.delay,
  maxAttempts: is.count,
};

/** Checks a policy and fills in CultNet's defaults: 1 s doubling to 30 s, up to 250 ms of jitter, no last attempt. */
export function createReconnectPolicy(given: Partial<ReconnectPolicy> = {}): ReconnectPolicy {
  checkOptions(given, "create a reconnect policy", RECONNECT_RULES);
  const { policyId, baseDelayMs = 1000, maxDelayMs = 30_000, maxJitterMs = 250, maxAttempts } = given;
  return {
    schemaVersion: "cultnet.reconnect_policy.v0",
    policyId: policyId || "default",
    baseDelayMs,
    maxDelayMs,
    maxJitterMs,
    ...maxAttempts !== undefined && { maxAttempts },
  };
}

/** The milliseconds to wait before retry number `attempt`, counted from 1. `jitterMs` is clamped to the policy's. */
export function reconnectDelayMs(policy: ReconnectPolicy, attempt: number, jitterMs: number = 0): number {
  const jitter = Math.min(Math.max(0, Math.floor(jitterMs)), policy.maxJitterMs);
  return backoffMs(attempt, policy.baseDelayMs, policy.maxDelayMs) + jitter;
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

export const RETRY_RULES: Rules<Omit<RedialOptions, "after">> = {
  policy: is.object,
  signal: is.signal,
  shouldRetry: is.function,
  onRetry: is.function,
};

/**
 * Calls `attempt` until it resolves, waiting between calls as the policy says. `attempt` is given the signal, which it
 * should obey, and how many calls came before it, with which it can take several addresses in turn.
 *
 * @example
 * ```ts
 * import { connect, listen, redial } from "@cultwire/core";
 *
 * await using spare = await listen("memory://spare");
 * const urls = ["memory://main", spare.url];
 * await using connection = await redial((signal, count) => connect(urls[count % 2], { signal }), {
 *   policy: { baseDelayMs: 10, maxJitterMs: 0 },
 * });
 * console.log(connection.remoteAddress); // 127.0.0.1
 * ```
 *
 * @throws The last attempt's error, once the policy is exhausted or `shouldRetry` declines.
 */
export async function redial<T>(
  attempt: (signal: AbortSignal, earlierAttempts: number) => Promise<T>,
  options: RedialOptions = {},
): Promise<T> {
  checkOptions(options, "redial", { ...RETRY_RULES, after: is.object });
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
  return !(error instanceof OptionError || error instanceof TransportError && CALLERS_FAULTS.has(error.code));
}
