import type { JsonValue } from "../cache/codec/json_form.ts";
import { isOperationCode, isRetryableByDefault, type OperationCode } from "./operation_codes.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

/** An operation's error as it travels, with `data` in its JSON form. */
export interface ErrorObject {
  /** What kind of failure it is. */
  readonly code: OperationCode;
  /** The declared name of a `domain` error; or `DependencyFailed` or `VersionConflict`. */
  readonly type?: string;
  /** Text for people. */
  readonly message: string;
  /** The fields of `type`. */
  readonly data?: JsonValue;
  /** The place in the result that it applies to, such as `items.0`. */
  readonly path?: string;
  /** Whether a retry may succeed. It is sent only when it differs from the code's default. */
  readonly retryable?: boolean;
}

/** What an {@linkcode OperationError} may carry beside its code and message. */
export interface OperationErrorOptions<Type = string, Data = unknown> {
  /** The declared name of a `domain` error. */
  readonly type?: Type;
  /** The fields of `type`. */
  readonly data?: Data;
  /** The place in the result that it applies to. */
  readonly path?: string;
  /** Whether a retry may succeed. By default only `unavailable`, `deadline_exceeded` and `aborted` may. */
  readonly retryable?: boolean;
  /** Whether the command may have had its effect all the same. The client sets it; it is never sent. */
  readonly outcomeUnknown?: boolean;
  /** What led to it. It is never sent. */
  readonly cause?: unknown;
}

/** How an operation failed. Switch on `type` for the errors that it declares, and on `code` for the rest. */
export class OperationError<
  Code extends OperationCode = OperationCode,
  Type extends string | undefined = string | undefined,
  Data = unknown,
> extends CultwireError<Code> {
  static {
    nameErrorClass(this, "OperationError");
  }

  /** Always `"OperationError"`. */
  declare readonly name: "OperationError";
  /** The declared name of a `domain` error; or `DependencyFailed` or `VersionConflict`. */
  readonly type: Type;
  /** The fields of `type`. */
  readonly data: Data;
  /** The place in the result that it applies to, such as `items.0`. */
  readonly path: string | undefined;
  /** Whether a retry may succeed. */
  readonly retryable: boolean;
  /** Whether the command may have had its effect all the same, so that calling it afresh could run it twice. */
  readonly outcomeUnknown: boolean;

  /** Makes an error. If a handler throws it, the caller reads `message`. */
  constructor(code: Code, message: string, options: OperationErrorOptions<Type, Data> = {}) {
    super(code, message, { cause: options.cause });
    if (!isOperationCode(code)) throw new RangeError(`Cannot make an OperationError: ${code} is not a code`);
    this.type = options.type as Type;
    this.data = options.data as Data;
    this.path = options.path;
    this.outcomeUnknown = options.outcomeUnknown ?? false;
    this.retryable = options.retryable ?? isRetryableByDefault(code);
  }
}

/** The travelling form of an error whose `data` is already JSON. */
export function toErrorObject(error: Omit<ErrorObject, "data"> & { readonly data?: unknown }): ErrorObject {
  const { code, type, message, data, path, retryable } = error;
  return {
    code,
    ...type !== undefined && { type },
    message,
    ...type !== undefined && { data: data as JsonValue },
    ...path !== undefined && { path },
    ...retryable === !isRetryableByDefault(code) && { retryable },
  };
}
