import { type JsonValue, toJson } from "../../cache/codec/json_form.ts";
import { OperationError } from "../../error/operation.ts";
import { toOperationError } from "../../error/to_operation.ts";
import { abortable } from "../../internal/wait.ts";
import type { Client } from "../client/api.ts";
import {
  type AddStep,
  argsWithReferences,
  type BatchOutcomes,
  type BatchStep,
  type CommandOptions,
  reference,
} from "./batch.ts";
import { cultNetLink } from "./cultnet_link.ts";
import { checkName, type InputOf, type Operation, type OutputOf } from "./declaration.ts";
import { type Exchange, type Link, MAX_DEADLINE_MS, resultOf, type WireOperation } from "./wire.ts";
import { httpLink } from "./http_link.ts";
import { type AnyOutcome, type ErrorOf, failed, type Outcome, outcomeOf } from "./outcome.ts";

/** Options of any request to a service. */
export interface CallOptions {
  /** Gives up, which the handler hears of. The call ends as `canceled`. */
  readonly signal?: AbortSignal;
  /** The deadline, retries included. By default it is the client's `timeoutMs`, and a stream has none. */
  readonly timeoutMs?: number;
  /** How often to try again. By default it is the client's `retries`. */
  readonly retries?: number;
  /** Over CultNet: the runtime that the request is meant for, which some upstream servers demand. */
  readonly targetRuntimeId?: string;
}

/** Options of a single query or command. */
export interface SingleCallOptions<Op extends Operation = Operation> extends CallOptions, CommandOptions<Op> {
  /** Over CultNet: sends upstream's plain request, for a server that is not Cultwire. It carries no deadline or version. */
  readonly plain?: boolean;
}

/** Options of {@linkcode operationClient}. */
export interface OperationClientOptions {
  /**
   * The deadline of each call that is not a stream.
   *
   * @default {30000}
   */
  readonly timeoutMs?: number;
  /**
   * How often a call is tried again, if its error is retryable and it is a query or a command with a key.
   *
   * @default {2}
   */
  readonly retries?: number;
  /** Over HTTP: headers for every request, such as `Authorization`. */
  readonly headers?: HeadersInit;
}

/** Calls operations. Its functions need no `this`. */
export interface OperationClient {
  /** Resolves to the result, or rejects with an `OperationError`. */
  readonly call: <Op extends Operation<"query" | "command">>(
    operation: Op,
    input: InputOf<Op>,
    options?: SingleCallOptions<Op>,
  ) => Promise<OutputOf<Op>>;
  /** Like `call`, but resolves either way, with the error as a union to narrow and the errors of partial fields. */
  readonly attempt: <Op extends Operation<"query" | "command">>(
    operation: Op,
    input: InputOf<Op>,
    options?: SingleCallOptions<Op>,
  ) => Promise<Outcome<OutputOf<Op>, ErrorOf<Op>>>;
  /** Sends operations of one service in one request. `build` must return every step that it adds. */
  readonly batch: <const Steps extends readonly Pick<BatchStep, "operation" | "id">[]>(
    build: (add: AddStep) => Steps,
    options?: CallOptions,
  ) => Promise<BatchOutcomes<Steps>>;
  /** Over HTTP: gives an outcome for each item, and a last one if the stream fails. Leaving the loop cancels it. */
  readonly stream: <Op extends Operation<"stream">>(
    operation: Op,
    input: InputOf<Op>,
    options?: CallOptions,
  ) => AsyncIterable<Outcome<OutputOf<Op>, ErrorOf<Op>>>;
  /** Calls an operation of any kind with no declaration at hand, in the JSON form. It is tried once. */
  readonly callByName: (
    service: string,
    name: string,
    args: JsonValue,
    options?: CallOptions & CommandOptions,
  ) => AsyncIterable<Outcome<JsonValue, OperationError>>;
}

/** The server keeps the deadline, and its answer says which of a batch's operations had finished. This lets it come. */
const DEADLINE_GRACE_MS = 100;
const FIRST_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2000;

function checkOptions(timeoutMs: number, retries: number): void {
  if (!(timeoutMs > 0)) throw new RangeError(`Cannot call: timeoutMs (${timeoutMs}) must be above 0`);
  if (!(retries >= 0)) throw new RangeError(`Cannot call: retries (${retries}) must be 0 or more`);
}

function wireOperation(id: number, operation: Operation, args: JsonValue, options: CommandOptions): WireOperation {
  const key = operation.kind === "command" && operation.idempotent ? options.key ?? crypto.randomUUID() : undefined;
  return { id, op: operation.name, args, key, ifVersion: options.ifVersion };
}

function exchangeOf(
  service: string,
  ops: readonly WireOperation[],
  { signal, targetRuntimeId }: CallOptions,
  leftMs: number,
  plain?: Operation,
): Exchange {
  signal?.throwIfAborted();
  const meta = leftMs <= MAX_DEADLINE_MS ? { deadline: Math.max(Math.ceil(leftMs), 0) } : undefined;
  const timeoutMs = Math.max(Math.ceil(leftMs), 0) + DEADLINE_GRACE_MS;
  return { service, batch: { ops, meta }, signal, timeoutMs, plain, targetRuntimeId };
}

function localError(thrown: unknown, signal: AbortSignal | undefined): OperationError {
  if (!signal?.aborted) return toOperationError(thrown);
  const cause = signal.reason;
  if (cause?.name === "TimeoutError") return new OperationError("deadline_exceeded", "The signal timed out", { cause });
  return new OperationError("canceled", "The caller gave up", { cause });
}

function cutOff(): OperationError {
  return new OperationError("unavailable", "The answer ended before the operation did");
}

/** Waits, or rejects as soon as the signal aborts. */
function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: ReturnType<typeof setTimeout>;
  return abortable(signal, (resolve) => timer = setTimeout(resolve, ms), () => clearTimeout(timer));
}

/** Sends a batch, and again while all of it fails in a way that a safe repeat may mend. */
async function settle(
  link: Link,
  operations: readonly Operation[],
  ops: readonly WireOperation[],
  options: SingleCallOptions,
  defaults: Required<Omit<OperationClientOptions, "headers">>,
): Promise<AnyOutcome[]> {
  const { signal, timeoutMs = defaults.timeoutMs, retries = defaults.retries } = options;
  checkOptions(timeoutMs, retries);
  const plain = options.plain ? operations[0] : undefined;
  const expiresAt = performance.now() + timeoutMs;
  let lostLink: OperationError | undefined;
  for (let tries = 0, backoffMs = 0;; tries++) {
    const answered: AnyOutcome[] = [];
    let rest: AnyOutcome | undefined;
    try {
      if (tries > 0) await pause(backoffMs, signal);
      const leftMs = tries > 0 ? expiresAt - performance.now() : timeoutMs;
      for await (const frame of link(exchangeOf(operations[0].service, ops, options, leftMs, plain))) {
        if (frame.id === undefined) rest = outcomeOf(frame, operations[0]);
        else if (operations[frame.id - 1]) answered[frame.id - 1] = outcomeOf(frame, operations[frame.id - 1]);
      }
      lostLink = undefined;
    } catch (thrown) {
      const error = localError(thrown, signal);
      if (error.code === "unavailable") lostLink = error;
      // A retry that waited in vain for the link to come back failed because of the link.
      rest = failed(error.code === "deadline_exceeded" ? lostLink ?? error : error);
    }
    const outcomes = ops.map((_, index) => answered[index] ?? (rest ??= failed(cutOff())));
    if (tries >= retries || signal?.aborted || !outcomes.every(({ error }) => error?.retryable)) return outcomes;
    // Upstream leaves it to each handler to honour a key.
    const isSafe = ops.every(({ key }, index) => operations[index].kind === "query" || (key !== undefined && !plain));
    backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** tries, MAX_BACKOFF_MS) * (0.5 + Math.random());
    if (!isSafe || performance.now() + backoffMs >= expiresAt) return outcomes;
  }
}

/** Sends one operation once, and gives an outcome for each frame that has a result or an error. */
async function* follow(
  link: Link,
  service: string,
  op: WireOperation,
  options: CallOptions,
  operation?: Operation,
): AsyncIterable<AnyOutcome> {
  const { signal, timeoutMs = Infinity } = options;
  checkOptions(timeoutMs, 0);
  let last: AnyOutcome | undefined;
  try {
    let ended = false;
    for await (const frame of link(exchangeOf(service, [op], options, timeoutMs))) {
      const outcome = frame.error || resultOf(frame) !== undefined ? outcomeOf(frame, operation) : undefined;
      ended = frame.fin === true || outcome?.error !== undefined;
      if (outcome) yield outcome;
      if (ended) break;
    }
    if (!ended) last = failed(cutOff());
  } catch (thrown) {
    last = failed(localError(thrown, signal));
  }
  if (last) yield last;
}

/** Makes a client that calls through a mesh client, or the services mounted under an HTTP URL. */
export function operationClient(
  target: string | URL | Pick<Client, "request" | "send">,
  options: OperationClientOptions = {},
): OperationClient {
  const { timeoutMs = 30_000, retries = 2, headers } = options;
  checkOptions(timeoutMs, retries);
  const defaults = { timeoutMs, retries };
  const isHttp = typeof target === "string" || target instanceof URL;
  const link = isHttp ? httpLink(target, headers) : cultNetLink(target);

  /** An input that does not fit is an outcome like any other `invalid_argument`. */
  async function attempt(operation: Operation, input: unknown, options: SingleCallOptions = {}): Promise<AnyOutcome> {
    if (!operation?.kind) throw new TypeError("Cannot call: the first argument is not an operation of a service");
    if (operation.kind === "stream") throw new TypeError(`Cannot call ${operation.name}: it is a stream`);
    if (options.plain && (isHttp || options.ifVersion !== undefined)) {
      throw new TypeError("Cannot call: a plain request goes over CultNet, and has no ifVersion");
    }
    let args: JsonValue;
    try {
      args = toJson(operation.input, input);
    } catch (error) {
      return failed(toOperationError(error));
    }
    return (await settle(link, [operation], [wireOperation(1, operation, args, options)], options, defaults))[0];
  }

  async function call(operation: Operation, input: unknown, options?: SingleCallOptions): Promise<unknown> {
    const { data, error } = await attempt(operation, input, options);
    if (error) throw error;
    return data;
  }

  async function batch(build: (add: unknown) => BatchStep[], options: CallOptions = {}): Promise<AnyOutcome[]> {
    const added: { operation: Operation; input: unknown; options: CommandOptions }[] = [];
    const steps = build((operation: Operation, input: unknown, options: CommandOptions = {}) => {
      const id = added.push({ operation, input, options });
      return { operation, id, result: reference(String(id)) };
    });
    const operations = added.map(({ operation }) => operation);
    if (operations.some(({ service, kind }) => service !== operations[0].service || kind === "stream")) {
      throw new TypeError("Cannot send the batch: it must hold queries and commands of one service");
    }
    if (!added.every((_, index) => steps.some(({ id }) => id === index + 1))) {
      throw new TypeError("Cannot send the batch: a step was added and not returned, so its error would be lost");
    }
    if (added.length === 0) return [];
    let ops: WireOperation[];
    try {
      ops = added.map(({ operation, input, options }, index) =>
        wireOperation(index + 1, operation, argsWithReferences(operation, input), options)
      );
    } catch (error) {
      return steps.map(() => failed(toOperationError(error)));
    }
    const outcomes = await settle(link, operations, ops, options, defaults);
    return steps.map(({ id }) => outcomes[id - 1]);
  }

  async function* stream(operation: Operation, input: unknown, options: CallOptions = {}): AsyncIterable<AnyOutcome> {
    let args: JsonValue;
    try {
      args = toJson(operation.input, input);
    } catch (error) {
      return yield failed(toOperationError(error));
    }
    yield* follow(link, operation.service, wireOperation(1, operation, args, {}), options, operation);
  }

  function callByName(service: string, op: string, args: JsonValue, options: SingleCallOptions = {}): unknown {
    [service, op].forEach(checkName);
    const { key = crypto.randomUUID(), ifVersion } = options;
    // Only HTTP has streams, which may run for ever.
    return follow(link, service, { id: 1, op, args, key, ifVersion }, isHttp ? options : { timeoutMs, ...options });
  }

  return { call, attempt, batch, stream, callByName } as OperationClient;
}
