/** The ways in which a request to a peer ends without its answer. */

import { printable, quoted } from "../internal/printable.ts";
import type { CultNetErrorMessage } from "../contracts/messages/error.ts";

/** The peer refused a request. `message` is its text, with control characters escaped. */
export class CultNetPeerError extends Error {
  /** Always `"CultNetPeerError"`. */
  override readonly name = "CultNetPeerError";
  /** The typed refusal. */
  readonly response: CultNetErrorMessage;

  /** Wraps what the peer sent. */
  constructor(response: CultNetErrorMessage) {
    super(printable(response.error));
    this.response = response;
  }
}

/** The peer did not answer in time. `cause` is set if it sent an error that may have been meant for this request. */
export class RequestTimeoutError extends Error {
  /** Always `"RequestTimeoutError"`. */
  override readonly name = "RequestTimeoutError";
  /** How long the request waited. */
  readonly timeoutMs: number;

  /** Describes a wait of `timeoutMs`. */
  constructor(timeoutMs: number, options?: ErrorOptions) {
    super(`The peer did not answer within timeoutMs (${timeoutMs})`, options);
    this.timeoutMs = timeoutMs;
  }
}

/** A write was sent, and may or may not have been stored. `cause` is what ended the wait. */
export class UnconfirmedWriteError extends Error {
  /** Always `"UnconfirmedWriteError"`. */
  override readonly name = "UnconfirmedWriteError";
  /** The key that was written. */
  readonly key: string;

  /** Describes a write to `key`. */
  constructor(key: string, cause: unknown) {
    const reason = cause instanceof Error ? `: ${cause.message}` : "";
    super(`Cannot tell whether ${quoted(key)} was stored${reason}`, { cause });
    this.key = key;
  }
}
