import type { JsonValue } from "../../cache/codec/json_form.ts";
import type { OperationError } from "../../error/operation.ts";
import { toOperationError } from "../../error/to_operation.ts";
import { checkOptions, invalidOption, is, type Rules } from "../../internal/options.ts";
import type { AddStep, BatchOutcomes, BatchStep, CommandOptions } from "./batch.ts";
import { CALL_RULES, callsOver, COMMAND_RULES, partsOf, wireOperation } from "./client_calls.ts";
import { cultNetCarrier, type MeshTarget } from "./cultnet_link.ts";
import { checkName, type InputOf, type Operation, type OutputOf } from "./declaration.ts";
import { follow } from "./tries.ts";
import { pack, type Packed } from "./wire.ts";
import { httpCarrier } from "./http_link.ts";
import { type AnyOutcome, type ErrorOf, failed, type Outcome } from "./outcome.ts";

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

const CLIENT_RULES: Rules<OperationClientOptions> = {
  timeoutMs: is.timeout,
  retries: CALL_RULES.retries,
  headers: is.object,
};
const BY_NAME_RULES = { ...CALL_RULES, ...COMMAND_RULES };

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
  const { timeoutMs = 30_000, retries, headers } = options;
  const isHttp = typeof target === "string" || target instanceof URL;
  if (headers && !isHttp) throw invalidOption("headers", "given to dial, for a mesh client");
  const carry = isHttp ? httpCarrier(target, headers) : cultNetCarrier(target);
  const parts = partsOf(carry, timeoutMs, retries);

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

  return { ...callsOver(parts, isHttp), stream, callByName } as OperationClient;
}
