/** Batches as a caller writes them, with typed references from one step's input to another's result. */

import type { AnyValue } from "../../cache/codec/any.ts";
import { shapeOf } from "../../cache/codec/create.ts";
import type { DateTime, DateTimeOffset } from "../../cache/codec/date_time.ts";
import { convertWhole, createJsonCompiler } from "../../cache/codec/json_compile.ts";
import type { JsonValue } from "../../cache/codec/json_form.ts";
import type { InputOf, Operation, OutputOf } from "./declaration.ts";
import type { DependencyFailed, ErrorOf, Outcome } from "./outcome.ts";

/** What a command may be given beside its input. */
export interface CommandOptions<Op extends Operation = Operation> {
  /** Its idempotency key, of 16 to 128 characters. By default it is random, and covers this call's retries only. */
  readonly key?: string;
  /**
   * Asks again after a call with this `key` whose outcome was unknown. The server gives the first call's answer if it
   * has it, and runs the command only if it is sure that it never ran.
   *
   * @default {false}
   */
  readonly repeat?: boolean;
  /** For a conditional command: the version last seen, `"*"` to demand any record, or null to demand none. */
  readonly ifVersion?: true extends Op["conditional"] ? string | null : undefined;
}

/** Values that are referred to whole, and hold no references. */
export type Indivisible = Uint8Array | DateTime | DateTimeOffset | Map<unknown, unknown> | Set<unknown>;

/** Stands for a value that the server will have. */
export interface Placeholder<T> {
  /** Carries the type; do not read it. */
  readonly "~value": T;
}

/** A part of an earlier step's result. Its members and items are references too. */
export type ResultReference<T> =
  & Placeholder<T>
  & ([AnyValue] extends [T] ? unknown
    : [NonNullable<T>] extends [Indivisible | string | number | bigint | boolean] ? unknown
    : { readonly [Name in keyof NonNullable<T>]-?: ResultReference<NonNullable<T>[Name]> });

/** An input in which any part may be a reference. */
export type WithReferences<T> =
  | Placeholder<T>
  | ([AnyValue] extends [T] ? T
    : T extends Indivisible ? T
    : T extends object ? { [Name in keyof T]: WithReferences<T[Name]> }
    : T);

/** One operation of a batch. */
export interface BatchStep<Op extends Operation = Operation> {
  /** What it calls. */
  readonly operation: Op;
  /** Its number, counted from 1 in the order of adding. A `DependencyFailed` names it. */
  readonly id: number;
  /** Its result, for the input of a later step. */
  readonly result: ResultReference<OutputOf<Op>>;
}

/** Adds an operation to a batch. */
export type AddStep = <Op extends Operation<"query" | "command">>(
  operation: Op,
  input: WithReferences<InputOf<Op>>,
  options?: CommandOptions<Op>,
) => BatchStep<Op>;

/** How each of a batch's steps ended. */
export type BatchOutcomes<Steps extends readonly Pick<BatchStep, "operation" | "id">[]> = {
  -readonly [Index in keyof Steps]: Outcome<
    OutputOf<Steps[Index]["operation"]>,
    ErrorOf<Steps[Index]["operation"]> | DependencyFailed
  >;
};

const targets = new WeakMap<object, string>();

/** Makes the reference to a path such as `1.items.0`. */
export function reference(target: string): unknown {
  const proxy = new Proxy({}, {
    get: (_, name) => typeof name === "string" ? reference(`${target}.${name}`) : undefined,
  });
  targets.set(proxy, target);
  return proxy;
}

const writerFor = createJsonCompiler("encode", {
  wrap: (usual) => (value, depth) => {
    const $ref = targets.get(value as object);
    return $ref === undefined ? usual(value, depth) : { $ref };
  },
});

/** The JSON form of an input that may hold references. */
export function argsWithReferences({ input }: Operation, value: unknown): JsonValue {
  return convertWhole("encode", writerFor, shapeOf(input, "input"), value) as JsonValue;
}
