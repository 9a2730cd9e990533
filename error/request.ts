/** The ways in which a request to a peer ends without its answer. */

import { printable, quoted } from "../internal/printable.ts";
import type { CultNetErrorMessage } from "../contracts/messages/error.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

/**
 * The peer refused a request. `message` is its text, with control characters escaped, and `code` is its code, or
 * `"refused"` if it gave none.
 */
export class CultNetPeerError extends CultwireError<string> {
  static {
    nameErrorClass(this, "CultNetPeerError");
  }

  /** Always `"CultNetPeerError"`. */
  declare readonly name: "CultNetPeerError";
  /** The typed refusal. */
  readonly response: CultNetErrorMessage;

  /** Wraps what the peer sent. */
  constructor(response: CultNetErrorMessage) {
    super(response.code ?? "refused", printable(response.error));
    this.response = response;
  }
}

/** The peer did not answer in time. `cause` is set if it sent an error that may have been meant for this request. */
export class RequestTimeoutError extends CultwireError<"timeout"> {
  static {
    nameErrorClass(this, "RequestTimeoutError");
  }

  /** Always `"RequestTimeoutError"`. */
  declare readonly name: "RequestTimeoutError";
  /** How long the request waited. */
  readonly timeoutMs: number;

  /** Describes a wait of `timeoutMs`. */
  constructor(timeoutMs: number, options?: ErrorOptions) {
    super("timeout", `The peer did not answer within timeoutMs (${timeoutMs})`, options);
    this.timeoutMs = timeoutMs;
  }
}

/** A write was sent, and may or may not have been stored. `cause` is what ended the wait. */
export class UnconfirmedWriteError extends CultwireError<"unconfirmed"> {
  static {
    nameErrorClass(this, "UnconfirmedWriteError");
  }

  /** Always `"UnconfirmedWriteError"`. */
  declare readonly name: "UnconfirmedWriteError";
  /** The key that was written. */
  readonly key: string;

  /** Describes a write to `key`. */
  constructor(key: string, cause: unknown) {
    const reason = cause instanceof Error ? `: ${cause.message}` : "";
    super("unconfirmed", `Cannot tell whether ${quoted(key)} was stored${reason}`, { cause });
    this.key = key;
  }
}
