/** The codes that every service shares, and what follows from each. */

/** The sixteen codes of gRPC and Connect. */
export type ProtocolCode =
  | "canceled"
  | "unknown"
  | "invalid_argument"
  | "deadline_exceeded"
  | "not_found"
  | "already_exists"
  | "permission_denied"
  | "resource_exhausted"
  | "failed_precondition"
  | "aborted"
  | "out_of_range"
  | "unimplemented"
  | "internal"
  | "unavailable"
  | "data_loss"
  | "unauthenticated";

/** A protocol code, or `domain` for an error that the operation declares. */
export type OperationCode = ProtocolCode | "domain";

const STATUSES: Readonly<Record<OperationCode, number>> = {
  invalid_argument: 400,
  failed_precondition: 400,
  out_of_range: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  aborted: 409,
  domain: 422,
  resource_exhausted: 429,
  canceled: 499,
  unknown: 500,
  internal: 500,
  data_loss: 500,
  unimplemented: 501,
  unavailable: 503,
  deadline_exceeded: 504,
};

/** Whether this is one of the seventeen codes. */
export function isOperationCode(code: unknown): code is OperationCode {
  return typeof code === "string" && Object.hasOwn(STATUSES, code);
}

/** The HTTP status of an error that is a response's whole body. */
export function httpStatusOf({ code, type }: { readonly code: OperationCode; readonly type?: string }): number {
  return code === "failed_precondition" && type === "VersionConflict" ? 412 : STATUSES[code];
}

/** The code for a response that gives only its status, as a proxy's does. */
export function codeOfStatus(status: number): ProtocolCode {
  if (status === 404) return "unimplemented";
  if (status === 413) return "resource_exhausted";
  if (status === 502) return "unavailable";
  const code = (Object.keys(STATUSES) as OperationCode[]).find((code) => STATUSES[code] === status);
  return code === undefined || code === "domain" ? "unknown" : code;
}

/** Whether an error is worth a retry when the server gives no hint. */
export function isRetryableByDefault(code: OperationCode): boolean {
  return code === "unavailable" || code === "deadline_exceeded" || code === "aborted";
}
