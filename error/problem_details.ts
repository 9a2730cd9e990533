/** RFC 9457 bodies, for an HTTP request that fails as a whole. */

import type { JsonValue } from "../cache/codec/json_form.ts";
import { httpStatusOf, type OperationCode } from "./operation_codes.ts";
import type { ErrorObject } from "./operation.ts";

/** An `application/problem+json` body. */
export interface ProblemDetails {
  /** A URI that ends in the code, the name of a typed error, or the name of a fault in the HTTP request. */
  readonly type: string;
  /** That last part, for people. */
  readonly title: string;
  /** The response's status. */
  readonly status: number;
  /** The error's message. */
  readonly detail: string;
  /** The error's code. */
  readonly code: OperationCode;
  /** The fields of a typed error. */
  readonly data?: JsonValue;
  /** The place in the result that it applies to. */
  readonly path?: string;
  /** The server's hint, when it differs from the code's default. */
  readonly retryable?: boolean;
}

/** What every problem's `type` begins with. */
export const PROBLEM_TYPE_BASE = "https://eddyboutros.github.io/rayfold/errors/";

/** Describes an error. `fault` is for what HTTP has its own name and status for, such as `payload_too_large`. */
export function toProblemDetails(
  error: ErrorObject,
  fault?: { readonly name: string; readonly status: number },
): ProblemDetails {
  const { code, type, message: detail, ...extensions } = error;
  const name = fault?.name ?? code;
  const title = type ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  const status = fault?.status ?? httpStatusOf(error);
  return { type: PROBLEM_TYPE_BASE + (type ?? name), title, status, detail, code, ...extensions };
}
