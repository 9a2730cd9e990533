/**
 * Refusals to send, and the errors that requests and connections end in.
 *
 * @module
 */

export type { CultNetErrorMessage, CultNetRefusal, KnownRefusal, OtherRefusal, RefusalCode } from "../contracts/mod.ts";
export { createCultNetError, type CultNetErrorOptions } from "./create_error.ts";
export * as refusals from "./refusals.ts";
export { CultNetPeerError, RequestTimeoutError, UnconfirmedWriteError } from "./request_errors.ts";
export { TransportError, type TransportErrorCode, type TransportErrorFacts } from "./transport_error.ts";
