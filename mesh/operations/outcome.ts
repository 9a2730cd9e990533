/** How a call ends, as its caller sees it. */

import * as c from "../../cache/codec/c.ts";
import { type Decoder, type Infer, shapeOf } from "../../cache/codec/create.ts";
import { convertWhole, createJsonCompiler, type JsonCompiler } from "../../cache/codec/json_compile.ts";
import { fromJson, type JsonValue } from "../../cache/codec/json_form.ts";
import { printable, quoted } from "../../internal/printable.ts";
import { isOperationCode, type ProtocolCode } from "../../error/operation_codes.ts";
import { OperationError } from "../../error/operation.ts";
import type { Operation, OutputOf, Settled } from "./declaration.ts";
import { type AnswerFrame, isObject, type Packed, resultOf } from "./wire.ts";

/** The data of a `VersionConflict`. */
export interface VersionConflict<Output> {
  /** The record's key. */
  key: string;
  /** The caller's `ifVersion`. */
  expected: string | null;
  /** The record's version, or null if there is no record. */
  actual: string | null;
  /** The output as it now stands, if the handler says how to read it. */
  current: Output | null;
}

/** Every error that an operation can end in. `type` tells them apart, and is undefined for the protocol's own. */
export type ErrorOf<Op extends Operation> =
  | OperationError<ProtocolCode, undefined, undefined>
  | {
    [Type in keyof Op["throws"] & string]: OperationError<"domain", Type, Settled<Infer<Op["throws"][Type]>>>;
  }[keyof Op["throws"] & string]
  | (true extends Op["conditional"]
    ? OperationError<"failed_precondition", "VersionConflict", VersionConflict<OutputOf<Op>>>
    : never);

/** The error of a batch's step that was skipped, because the step with the id `op` failed. */
export type DependencyFailed = OperationError<"failed_precondition", "DependencyFailed", { op: number }>;

/** A call that succeeded. */
export interface Success<Data, Failure> {
  /** The result. Every field that is not partial can be trusted. */
  readonly data: Data;
  /** Never set. */
  readonly error?: undefined;
  /** Why each partial field that failed is null, with its `path`. */
  readonly errors: readonly Failure[];
  /** Whether this is the stored answer of a command that had already run. */
  readonly replayed: boolean;
  /** What a newer server sent that this build does not declare, each as `Record.member`. */
  readonly unread: readonly string[];
}

/** A result or an error. Check `error` first. */
export type Outcome<Data, Failure> = Success<Data, Failure> | { readonly data?: undefined; readonly error: Failure };

/** An outcome whose types are not known. */
export type AnyOutcome = Outcome<unknown, OperationError>;

/** Marks the errors that clients give out. One that escapes a handler is about another call than its own. */
export const FROM_CALL: symbol = Symbol.for("cultwire.fromCall");

/** Unpacks a value. */
type Read = (codec: Decoder, packed: Packed | undefined) => unknown;

const Conflict = c.keyed("VersionConflict", {
  key: c.slot("key", c.string),
  expected: c.slot("expected", c.nullable(c.string)),
  actual: c.slot("actual", c.nullable(c.string)),
});
const Dependency = c.keyed("DependencyFailed", { op: c.slot("op", c.safeInteger) });

function readData(read: Read, operation: Operation, code: string, type: string, data: JsonValue | undefined): unknown {
  if (code === "domain" && Object.hasOwn(operation.throws, type)) return read(operation.throws[type], data);
  if (code === "failed_precondition" && type === "DependencyFailed") return read(Dependency, data);
  if (code === "failed_precondition" && type === "VersionConflict" && isObject(data)) {
    const { current, ...versions } = data;
    return {
      ...read(Conflict, versions) as object,
      current: current === null ? null : read(operation.output, current),
    };
  }
  throw new TypeError(`${operation.name} does not declare it`);
}

/**
 * Reads an error object. Without `operation`, its data stays JSON. With it, an error that a newer server has and this
 * build lacks is `unknown`, which keeps the declared union closed; the error as it came is then the `cause`.
 */
function readError(read: Read, json: unknown, operation: Operation | undefined): OperationError {
  const { code, type, message, data, path, retryable } = isObject(json) ? json : {} as Record<string, undefined>;
  const text = printable(String(typeof message === "string" ? message : type ?? code));
  const options = {
    path: typeof path === "string" ? path : undefined,
    retryable: typeof retryable === "boolean" ? retryable : undefined,
  };
  try {
    if (!isOperationCode(code) || (code === "domain" && typeof type !== "string")) {
      throw new TypeError("it has no code");
    }
    if (typeof type !== "string") return new OperationError(code, text, options);
    const fields = operation ? readData(read, operation, code, type, data) : data;
    return new OperationError(code, text, { ...options, type, data: fields });
  } catch (error) {
    const why = `cannot read the error ${quoted(String(type ?? code))}: ${(error as Error).message}`;
    return new OperationError("unknown", `${text} (${why})`, { ...options, cause: json });
  }
}

/** The outcome of a call that ended in this error. */
export function failed(error: OperationError): AnyOutcome {
  return { error: Object.defineProperty(error, FROM_CALL, { value: true }) };
}

/** Reads one client's answers, and notes in each what a newer server added. */
export class OutcomeReader {
  readonly #unread = new Set<string>();
  /** Compiled only once an answer has failed the strict reading, which all clients share. */
  readonly #lenient: JsonCompiler = createJsonCompiler("decode", {
    onUnknown: (record, member) => void this.#unread.add(`${record}.${printable(member)}`),
  });

  /** The outcome that a frame tells of. Without `operation`, the result stays JSON. */
  outcomeOf(frame: AnswerFrame, operation: Operation | undefined): AnyOutcome {
    this.#unread.clear();
    try {
      if (frame.error) return failed(readError(this.#read, frame.error, operation));
      const data = operation ? this.#read(operation.output, resultOf(frame)) : resultOf(frame);
      const errors = frame.errors?.map((error) => failed(readError(this.#read, error, operation)).error!) ?? [];
      return { data, errors, replayed: frame.meta?.replay === true, unread: [...this.#unread] };
    } catch (cause) {
      return failed(unreadable(cause));
    }
  }

  readonly #read: Read = (codec, packed) => {
    if (packed instanceof Uint8Array) {
      const { value, readOnly } = codec.decode(packed);
      if (readOnly) this.#unread.add(`${readOnly.type}.*`);
      return value;
    }
    try {
      return fromJson(codec, packed);
    } catch {
      return convertWhole("decode", this.#lenient, shapeOf(codec, "output"), packed);
    }
  };
}

/** The error for an answer that breaks the protocol or the declaration. */
export function unreadable(cause: unknown): OperationError {
  return new OperationError("internal", `Cannot read the answer: ${printable((cause as Error).message)}`, { cause });
}
