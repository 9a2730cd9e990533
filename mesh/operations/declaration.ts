/** What a service and its callers share: each operation's kind, input, output and errors. */

import type { AnyValue } from "../../cache/codec/any.ts";
import { type Codec, createCodec, type Decoder, type Infer, shapeOf } from "../../cache/codec/create.ts";
import { badDeclaration } from "../../cache/codec/error.ts";
import type { DateTime, DateTimeOffset } from "../../cache/codec/date_time.ts";
import { quoted } from "../../internal/printable.ts";
import { keyed } from "../../cache/codec/records.ts";
import type { Shape } from "../../cache/codec/shape.ts";

/** A query only reads, a command has an effect, and a stream yields any number of items. */
export type OperationKind = "query" | "command" | "stream";

/** How one operation is declared. */
export interface OperationDeclaration {
  /** What it does. */
  readonly kind: OperationKind;
  /** What it takes. By default that is `{}`. */
  readonly input?: Decoder;
  /** What it gives; for a stream, each item. By default that is `{}`. */
  readonly output?: Decoder;
  /** The domain errors that it may end in: each name, with the codec of its data. */
  readonly throws?: Readonly<Record<string, Decoder>>;
  /** For a command: it takes `ifVersion`, and may end in `VersionConflict`. */
  readonly conditional?: boolean;
  /** For a command: `false` makes it need no idempotency key. Every call then runs, and the client never retries. */
  readonly idempotent?: boolean;
  /** The `payloadSchema` of a plain CultNet request. By default it is `<service>.<name>_request.v1`. */
  readonly requestSchema?: string;
  /** The `payloadSchema` of the answer to one. By default it is `<service>.<name>_response.v1`. */
  readonly responseSchema?: string;
}

/** One operation of a service, with the defaults filled in. `Errors` maps each error's name to its data. */
export interface Operation<
  Kind extends OperationKind = OperationKind,
  Input = unknown,
  Output = unknown,
  Errors = Record<string, unknown>,
  Conditional extends boolean = boolean,
> extends Required<Pick<OperationDeclaration, "idempotent" | "requestSchema" | "responseSchema">> {
  /** The service's id. */
  readonly service: string;
  /** Its name within the service. */
  readonly name: string;
  /** What it does. */
  readonly kind: Kind;
  /** What it takes. */
  readonly input: Decoder<Input>;
  /** What it gives. */
  readonly output: Decoder<Output>;
  /** The codec of each domain error's data. */
  readonly throws: { readonly [Type in keyof Errors]: Decoder<Errors[Type]> };
  /** Whether it takes `ifVersion`. */
  readonly conditional: Conditional;
}

/** The operations that {@linkcode defineService} makes of some declarations. */
export type OperationsOf<Declared extends Record<string, OperationDeclaration>> = {
  readonly [Name in keyof Declared]: Operation<
    Declared[Name]["kind"],
    Declared[Name] extends { input: Decoder<infer Input> } ? Input : Record<string, never>,
    Declared[Name] extends { output: Decoder<infer Output> } ? Output : Record<string, never>,
    Declared[Name] extends { throws: infer Throws extends Record<string, Decoder> }
      ? { -readonly [Type in keyof Throws]: Infer<Throws[Type]> }
      : Record<never, never>,
    Declared[Name] extends { conditional: true } ? true : false
  >;
};

/** A value as callers get it: each partial field is its value or null. */
export type Settled<T> = [AnyValue] extends [T] ? T
  : T extends () => unknown ? never
  : T extends Uint8Array | DateTime | DateTimeOffset ? T
  : T extends Map<infer Key, infer Value> ? Map<Key, Settled<Value>>
  : T extends Set<infer Item> ? Set<Settled<Item>>
  : T extends (infer Item)[] ? Item[] extends T ? Settled<Item>[] : { [Index in keyof T]: Settled<T[Index]> }
  : T extends object ? { [Name in keyof T]: Settled<T[Name]> }
  : T;

/** What a caller gives an operation. */
export type InputOf<Op extends Operation> = Settled<Infer<Op["input"]>>;

/** What a caller gets from an operation. */
export type OutputOf<Op extends Operation> = Settled<Infer<Op["output"]>>;

/** Names go into URLs as they are. */
const NAME = /^\w[\w.-]*$/;
const KINDS: readonly string[] = ["query", "command", "stream"];
const OPTIONS = ["kind", "input", "output", "throws", "requestSchema", "responseSchema"];
const COMMAND_OPTIONS = [...OPTIONS, "conditional", "idempotent"];

/** The input or output of an operation that declares none. */
export const Empty: Decoder = keyed("Empty", {});

/** Throws unless this can name a service, an operation or an error. */
export function checkName(name: string): void {
  if (typeof name === "string" && NAME.test(name)) return;
  throw badDeclaration(quoted(String(name)), "a name of letters, digits, _, . and -", "another");
}

function defineOperation(service: string, name: string, declared: OperationDeclaration): Operation {
  const title = `${service}.${name}`;
  const { kind, conditional = false, idempotent = true } = declared;
  // Spreading keeps a codec that is there but undefined, which is one used before its declaration.
  const { input, output, throws } = { input: Empty, output: Empty, throws: {}, ...declared };
  const { requestSchema = `${title}_request.v1`, responseSchema = `${title}_response.v1` } = declared;
  [name, ...Object.keys(throws)].forEach(checkName);
  if (!KINDS.includes(kind)) throw badDeclaration(title, `a kind (${KINDS.join(", ")})`, "another");
  const stray = Object.keys(declared).find((key) => !(kind === "command" ? COMMAND_OPTIONS : OPTIONS).includes(key));
  if (stray !== undefined) throw badDeclaration(title, `the options of a ${kind}`, quoted(stray));
  const reserved = ["VersionConflict", "DependencyFailed"].find((type) => type in throws);
  if (reserved) throw badDeclaration(title, "errors of its own", `${reserved}, which is the protocol's`);
  for (const codec of [input, output, ...Object.values<Decoder>(throws)]) shapeOf(codec, title);
  return { service, name, kind, input, output, throws, conditional, idempotent, requestSchema, responseSchema };
}

/**
 * Declares a service's operations. Both its implementation and its callers import the result.
 *
 * @example
 * ```ts
 * import { c, defineService } from "@cultwire/core";
 *
 * const Shop = defineService("shop", { buy: { kind: "command", input: c.string, throws: { OutOfStock: c.uint32 } } });
 * console.log(Shop.buy.requestSchema); // shop.buy_request.v1
 * ```
 */
export function defineService<const Declared extends Record<string, OperationDeclaration>>(
  id: string,
  declared: Declared,
): OperationsOf<Declared> {
  checkName(id);
  const operations = Object.entries(declared).map(([name, each]) => [name, defineOperation(id, name, each)]);
  return Object.fromEntries(operations);
}

/** The shapes that {@linkcode partial} made. */
export const partialShapes: WeakSet<Shape> = new WeakSet();

/**
 * A part of an output that may fail alone. The handler gives a function for it. If that throws, the part is null and
 * the error is reported with its path, beside a result that is otherwise whole.
 */
export function partial<T>(codec: Codec<T>): Codec<T | null | (() => T | Promise<T>)> {
  const item = shapeOf(codec, "partial");
  const shape: Shape = { kind: "nullable", name: item.name, item };
  partialShapes.add(shape);
  return createCodec(shape);
}
