/** Queries, commands and batches over any carrier. A mesh client needs no more, so a web page need not load HTTP's. */

import { toOperationError } from "../../error/to_operation.ts";
import { checkOptions, invalidOption, is, OptionError, rule, type Rules } from "../../internal/options.ts";
import { argsWithReferences, type BatchStep, type CommandOptions, reference } from "./batch.ts";
import type { CallOptions, OperationClient, SingleCallOptions } from "./client.ts";
import type { Operation } from "./declaration.ts";
import { type AnyOutcome, failed, OutcomeReader } from "./outcome.ts";
import { type ClientParts, settle } from "./tries.ts";
import { type Carrier, pack, type Packed, type WireOperation } from "./wire.ts";

/** What every client of operations has. */
export type Calls = Pick<OperationClient, "call" | "attempt" | "batch">;

const retries = is.either(is.whole(0), rule("Infinity", (value) => value === Infinity));
/** The rules of {@linkcode CallOptions}. */
export const CALL_RULES: Rules<CallOptions> = {
  signal: is.signal,
  timeoutMs: is.timeout,
  retries,
  targetRuntimeId: is.text,
};
/** The rules of {@linkcode CommandOptions}. */
export const COMMAND_RULES: Rules<CommandOptions> = {
  key: is.string,
  repeat: is.boolean,
  ifVersion: is.either(is.string, is.oneOf(null)),
};
const SINGLE_RULES: Rules<SingleCallOptions> = { ...CALL_RULES, ...COMMAND_RULES, plain: is.boolean };

/** One operation as it is sent. */
export function wireOperation(id: number, operation: Operation, args: Packed, options: CommandOptions): WireOperation {
  if (options.repeat && options.key === undefined) {
    throw invalidOption("repeat", "given with the key of the first call");
  }
  const key = operation.kind === "command" && operation.idempotent ? options.key ?? crypto.randomUUID() : undefined;
  return { id, op: operation.name, args, key, repeat: options.repeat || undefined, ifVersion: options.ifVersion };
}

/** What a new client's calls share. */
export function partsOf(carry: Carrier, timeoutMs: number, retries: number = 2): ClientParts {
  return { timeoutMs, retries, carry, reader: new OutcomeReader() };
}

/** Makes a client's calls. */
export function callsOver(parts: ClientParts, isHttp: boolean): Calls {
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

  return { call, attempt, batch } as Calls;
}
