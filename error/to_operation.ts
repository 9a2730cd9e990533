/** The one mapping from CultNet's refusals and the transport's failures to protocol codes. */

import { CodecError } from "../cache/codec/error.ts";
import type { CultNetErrorMessage } from "../contracts/messages/error.ts";
import { CultNetMessageError } from "../contracts/message.ts";
import type { RefusalCode } from "../contracts/messages/refusal.ts";
import { DirectoryError } from "./directory.ts";
import type { ProtocolCode } from "./operation_codes.ts";
import { OperationError } from "./operation.ts";
import { CultNetPeerError, RequestTimeoutError, UnconfirmedWriteError } from "./request.ts";
import { TransportError, type TransportErrorCode } from "./transport.ts";

const REFUSALS: Record<RefusalCode, ProtocolCode> = {
  selection_invalid: "invalid_argument",
  cursor_invalid: "invalid_argument",
  message_invalid: "invalid_argument",
  cursor_stale: "failed_precondition",
  reference_outside_target: "failed_precondition",
  unowned_schema: "not_found",
  variant_unsupported: "unimplemented",
  unsupported_schema_version: "unimplemented",
  snapshot_document_limit_exceeded: "resource_exhausted",
  snapshot_byte_limit_exceeded: "resource_exhausted",
  document_unservable: "resource_exhausted",
};

/** Codes from outside the registry: in errors, and then in failed operation responses. */
const UPSTREAM: ReadonlyMap<string | null, ProtocolCode> = new Map([
  ["write_not_authorized", "permission_denied"],
  ["read_not_authorized", "permission_denied"],
  ["dismissed", "permission_denied"],
  ["unauthenticated", "unauthenticated"],
  ["would_drop_slots", "failed_precondition"],
  ["read_only", "failed_precondition"],
  ["version_conflict", "failed_precondition"],
  ["key_conflict", "already_exists"],
  ["index_conflict", "already_exists"],
  ["write_expired", "deadline_exceeded"],
  ["login_limit_reached", "resource_exhausted"],
  ["shutting_down", "unavailable"],
  ["limit_reached", "resource_exhausted"],
  ["operation-not-registered", "unimplemented"],
  ["handler-failed", "internal"],
  ["target-runtime-mismatch", "permission_denied"],
  ["invalid-route", "invalid_argument"],
  ["missing-idempotency-key", "invalid_argument"],
  ["request-schema-mismatch", "invalid_argument"],
  ["request-encoding-mismatch", "invalid_argument"],
  ["request-payload-invalid", "invalid_argument"],
  ["request-payload-null", "invalid_argument"],
]);

/** Every other failure of the transport is a link that is down, which is `unavailable`. */
const TRANSPORT: Partial<Record<TransportErrorCode, ProtocolCode>> = {
  invalid_url: "invalid_argument",
  invalid_argument: "invalid_argument",
  unsupported_scheme: "unimplemented",
  frame_too_large: "resource_exhausted",
  protocol_violation: "internal",
};

/** The protocol code for one of upstream's own. */
export function codeOfUpstream(code: string | null): ProtocolCode {
  return UPSTREAM.get(code) ?? "unknown";
}

function codeOfRefusal(response: CultNetErrorMessage): ProtocolCode {
  if (response.known) return REFUSALS[response.code];
  return response.routingHint ? "failed_precondition" : codeOfUpstream(response.code);
}

function codeOf(error: unknown): ProtocolCode {
  if (error instanceof CultNetPeerError) return codeOfRefusal(error.response);
  if (error instanceof TransportError) return TRANSPORT[error.code] ?? "unavailable";
  if (error instanceof DirectoryError && error.code.startsWith("no_")) return "unavailable";
  if (error instanceof RequestTimeoutError) return "deadline_exceeded";
  if (error instanceof UnconfirmedWriteError) return codeOf(error.cause);
  if (error instanceof CodecError) return "invalid_argument";
  if (error instanceof CultNetMessageError) return "internal";
  const name = error instanceof Error && error.name;
  return name === "TimeoutError" ? "deadline_exceeded" : name === "AbortError" ? "canceled" : "unknown";
}

/** Gives any failure of a request a protocol code, and keeps it as `cause`. An `OperationError` is returned as it is. */
export function toOperationError(error: unknown): OperationError {
  if (error instanceof OperationError) return error;
  return new OperationError(codeOf(error), error instanceof Error ? error.message : "The call failed", {
    cause: error,
  });
}
