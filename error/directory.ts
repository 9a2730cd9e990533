import type { Codec } from "../cache/codec/create.ts";
import { CodecError } from "../cache/codec/error.ts";
import { encodeStrictly } from "../contracts/strict_encoder.ts";
import { isText } from "../contracts/write_rules.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

/** Why a catalog, a consensus or a dial refused. */
export type DirectoryErrorCode =
  /** A member is missing, blank or out of range. `field` names it. */
  | "invalid_entry"
  /** A bound was reached. `field` names its option. */
  | "full"
  /** A peer sent an entry that would replace one of the host's own, or that was not asked for. */
  | "unwanted_entry"
  /** No stream has that id. */
  | "unknown_stream"
  /** The consumer cannot take the stream. `field` names the member of the consumer that rules it out. */
  | "incompatible_stream"
  /** No known peer holds a current lease for the role, or the rendezvous lists no route to the authority. */
  | "no_authorised_peer"
  /** Every authorised peer was tried. `cause` is an `AggregateError` of the attempts. */
  | "no_usable_peer"
  /** A route has no current certificate from a listed root, or its endpoint is not encrypted. `field` says which. */
  | "untrusted_route"
  /** The server at a route refused the session, or did not show that it is the authority. */
  | "unproven_authority"
  /** A peer's profile does not show the channel on the transport that was dialled. */
  | "channel_missing";

/** A refusal by a catalog, a consensus or a dial. Branch on {@linkcode DirectoryError.code}. */
export class DirectoryError extends CultwireError<DirectoryErrorCode> {
  static {
    nameErrorClass(this, "DirectoryError");
  }

  /** Always `"DirectoryError"`. */
  declare readonly name: "DirectoryError";
  /** The member or option at fault, if there is one. */
  declare readonly field?: string;

  /** Describes a refusal. */
  constructor(code: DirectoryErrorCode, message: string, options: ErrorOptions & { field?: string } = {}) {
    super(code, message, options);
  }
}

/** The error for a member of `what` that is not as it `must` be. */
export function invalidEntry(what: string, field: string, must: string): DirectoryError {
  return new DirectoryError("invalid_entry", `Cannot use this ${what}: ${field} must be ${must}`, { field });
}

/** Refuses any of `fields` that is not a string with something in it. */
export function checkTexts(what: string, fields: Record<string, unknown>): void {
  for (const [field, value] of Object.entries(fields)) {
    if (typeof value !== "string" || !isText(value)) throw invalidEntry(what, field, "text that is not blank");
  }
}

/** Encodes an entry, which proves that it can be sent on. */
export function encodeEntry<T>(codec: Codec<T>, entry: T): Uint8Array {
  try {
    return encodeStrictly(codec, entry);
  } catch (cause) {
    if (!(cause instanceof CodecError)) throw cause;
    throw new DirectoryError("invalid_entry", cause.message, { field: cause.path.join("."), cause });
  }
}
