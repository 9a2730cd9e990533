import type { JsonValue } from "../../cache/codec/json_form.ts";
import type { OperationError } from "../../error/operation.ts";
import { toOperationError } from "../../error/to_operation.ts";
import { checkOptions, invalidOption, is, OptionError, rule, type Rules } from "../../internal/options.ts";
import {
  type AddStep,
  argsWithReferences,
  type BatchOutcomes,
  type BatchStep,
  type CommandOptions,
  reference,
} from "./batch.ts";
import { cultNetCarrier, type MeshTarget } from "./cultnet_link.ts";
import { checkName, type InputOf, type Operation, type OutputOf } from "./declaration.ts";
import { follow, settle } from "./tries.ts";
import { pack, type Packed, type WireOperation } from "./wire.ts";
import { httpCarrier } from "./http_link.ts";
import { type AnyOutcome, type ErrorOf, failed, type Outcome, OutcomeReader } from "./outcome.ts";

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
  /**
   * Over CultNet: sends upstream's plain request, for a server that is not Cultwire. It carries no deadline or version.
   * By default only an upstream authority that `dialVerse` found is sent one.
   */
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
   * How often a call is tried again, if its error is retryable. A command that may have run is only asked
   * after, so that it never runs twice.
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

const retries = is.either(is.whole(0), rule("Infinity", (value) => value === Infinity));
const CLIENT_RULES: Rules<OperationClientOptions> = { timeoutMs: is.timeout, retries, headers: is.object };
const CALL_RULES: Rules<CallOptions> = { signal: is.signal, timeoutMs: is.timeout, retries, targetRuntimeId: is.text };
const COMMAND_RULES: Rules<CommandOptions> = {
  key: is.string,
  repeat: is.boolean,
  ifVersion: is.either(is.string, is.oneOf(null)),
};
const BY_NAME_RULES = { ...CALL_RULES, ...COMMAND_RULES };
const SINGLE_RULES: Rules<SingleCallOptions> = { ...BY_NAME_RULES, plain: is.boolean };

function wireOperation(id: number, operation: Operation, args: Packed, options: CommandOptions): WireOperation {
  if (options.repeat && options.key === undefined) {
    throw invalidOption("repeat", "given with the key of the first call");
  }
  const key = operation.kind === "command" && operation.idempotent ? options.key ?? crypto.randomUUID() : undefined;
  return { id, op: operation.name, args, key, repeat: options.repeat || undefined, ifVersion: options.ifVersion };
}

/**
 * Makes a client that calls through a mesh client, or the services mounted under an HTTP URL.
 *
 * @example
 * ```ts
 * import { c, defineService, operationClient } from "@cultwire/core";
 *
 * const Shop = defineService("shop", { stock: { kind: "query", input: c.string, output: c.uint32 } });
 * const client = operationClient("http://127.0.0.1:8080/api", { headers: { authorization: "Bearer a-token" } });
 * const { error } = await client.attempt(Shop.stock, "b1", { signal: AbortSignal.abort() });
 * console.log(error?.code); // canceled
 * ```
 */
export function operationClient(
  target: string | URL | MeshTarget,
  options: OperationClientOptions = {},
): OperationClient {
  checkOptions(options, "make the client", CLIENT_RULES);
  const { timeoutMs = 30_000, retries = 2, headers } = options;
  const isHttp = typeof target === "string" || target instanceof URL;
  if (headers && !isHttp) throw invalidOption("headers", "given to dial, for a mesh client");
  const carry = isHttp ? httpCarrier(target, headers) : cultNetCarrier(target);
  const parts = { timeoutMs, retries, carry, reader: new OutcomeReader() };

  /** An input that does not fit is an outcome like any other `invalid_argument`. */
  async function attempt(operation: Operation, input: unknown, options: SingleCallOptions = {}): Promise<AnyOutcome> {
    if (!operation?.kind) throw new TypeError("Cannot call: the first argument is not an operation of a service");
    if (operation.kind === "stream") throw new TypeError(`Cannot call ${operation.name}: it is a stream`);
    checkOptions(options, "call", SINGLE_RULES);
    if (options.plain && (isHttp || options.ifVersion !== undefined || options.repeat)) {
      throw invalidOption("plain", "used over CultNet, and with no ifVersion or repeat");
    }
    let args: Packed;
    try {
      args = pack(operation.input, input, isHttp ? "json" : "bytes");
    } catch (error) {
      return failed(toOperationError(error));
    }
    return (await settle(parts, [operation], [wireOperation(1, operation, args, options)], options))[0];
  }

  async function call(operation: Operation, input: unknown, options?: SingleCallOptions): Promise<unknown> {
    const { data, error } = await attempt(operation, input, options);
    if (error) throw error;
    return data;
  }

  async function batch(build: (add: unknown) => BatchStep[], options: CallOptions = {}): Promise<AnyOutcome[]> {
    checkOptions(options, "send the batch", CALL_RULES);
    const added: { operation: Operation; input: unknown; options: CommandOptions }[] = [];
    const steps = build((operation: Operation, input: unknown, options: CommandOptions = {}) => {
      checkOptions(options, "add the step", COMMAND_RULES);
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
      if (error instanceof OptionError) throw error;
      return steps.map(() => failed(toOperationError(error)));
    }
    const outcomes = await settle(parts, operations, ops, options);
    return steps.map(({ id }) => outcomes[id - 1]);
  }

  async function* stream(operation: Operation, input: unknown, options: CallOptions = {}): AsyncIterable<AnyOutcome> {
    checkOptions(options, "call", CALL_RULES);
    let args: Packed;
    try {
      args = pack(operation.input, input, "json");
    } catch (error) {
      return yield failed(toOperationError(error));
    }
    yield* follow(parts, operation.service, wireOperation(1, operation, args, {}), options, operation);
  }

  function callByName(service: string, op: string, args: JsonValue, options: SingleCallOptions = {}): unknown {
    checkOptions(options, "call", BY_NAME_RULES);
    [service, op].forEach(checkName);
    const { key = crypto.randomUUID(), repeat, ifVersion } = options;
    // Only HTTP has streams, which may run for ever.
    return follow(
      parts,
      service,
      { id: 1, op, args, key, repeat, ifVersion },
      isHttp ? options : { timeoutMs, ...options },
    );
  }

  return { call, attempt, batch, stream, callByName } as OperationClient;
}
