/**
 * Refusals to send, and the errors that requests, operations and connections end in.
 *
 * @module
 */

export type { CultNetErrorMessage, CultNetRefusal, KnownRefusal, OtherRefusal, RefusalCode } from "../contracts/mod.ts";
export { createCultNetError, type CultNetErrorOptions } from "./create.ts";
/** A constructor for each code in the registry. */
export * as refusals from "./refusals.ts";
export { CultNetPeerError, RequestTimeoutError, UnconfirmedWriteError } from "./request.ts";
export { TransportError, type TransportErrorCode, type TransportErrorFacts } from "./transport.ts";
export { httpStatusOf, type OperationCode, type ProtocolCode } from "./operation_codes.ts";
export { type ErrorObject, OperationError, type OperationErrorOptions } from "./operation.ts";
export { type ProblemDetails, toProblemDetails } from "./problem_details.ts";
export { toOperationError } from "./to_operation.ts";
export { CodecError, type CodecErrorCode, type CodecFacts } from "../cache/codec/error.ts";
export { CacheError, type CacheErrorCode, type CacheErrorFacts } from "../cache/error.ts";
export { CultNetMessageError } from "../contracts/message.ts";
export { CultwireError } from "../internal/errors.ts";
export { OptionError } from "../internal/options.ts";
export { CredentialError, type CredentialErrorCode } from "./credential.ts";
export { DirectoryError, type DirectoryErrorCode } from "./directory.ts";
export { type CultwireRefusalCode, Refused } from "./refused.ts";
