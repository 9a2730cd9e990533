/** Any message, to and from the bytes of one frame. */

import type { Decoder } from "../cache/codec/create.ts";
import { checkPlainSize } from "../cache/codec/decoded_size.ts";
import { CodecError, formatPath } from "../cache/codec/error.ts";
import { readerFor } from "../cache/codec/compile_reader.ts";
import { quoted } from "../internal/printable.ts";
import { readWhole, SCRATCH_BYTES } from "../cache/codec/reader.ts";
import { decodeErrorMessage, encodeErrorMessage } from "./messages/error.ts";
import { type CultNetMessage, MESSAGE_CODECS } from "./messages/union.ts";
import { codecByOpening } from "./version_prefix.ts";
import type { KnownRefusal } from "./messages/refusal.ts";
import { encodeStrictly } from "./strict_encoder.ts";
import { CultwireError, nameErrorClass } from "../internal/errors.ts";

export type { CultNetMessage };

/** Whether a `schemaVersion` is that of an error, which is never answered. */
export function isErrorVersion(schemaVersion: string | undefined): boolean {
  return schemaVersion === "cultnet.error.v0" || schemaVersion === "cultnet.error.v1";
}

/** A frame that is not a message that this build can read. */
export class CultNetMessageError extends CultwireError<"message_invalid" | "unsupported_schema_version"> {
  static {
    nameErrorClass(this, "CultNetMessageError");
  }

  /** Always `"CultNetMessageError"`. */
  declare readonly name: "CultNetMessageError";
  /** What a server answers it with. */
  readonly refusal: KnownRefusal<"message_invalid" | "unsupported_schema_version">;
  /** The frame's `schemaVersion`, if that much could be read. */
  readonly schemaVersion: string | undefined;
  /** The frame's `messageId`, if that much could be read. */
  readonly messageId: string | undefined;

  /** Describes why `frame` was refused. */
  constructor(message: string, refusal: CultNetMessageError["refusal"], frame?: Uint8Array, options?: ErrorOptions) {
    super(refusal.code, message, options);
    this.refusal = refusal;
    this.schemaVersion = frame && peek(frame, "schemaVersion");
    this.messageId = frame && peek(frame, "messageId");
  }
}

/** The string under a top-level key, without reading past it. */
function findString(frame: Uint8Array, key: string): string | undefined {
  return readWhole("message", (reader) => {
    let found: string | undefined;
    for (let left = reader.mapHeader(1); left > 0 && found === undefined; left--) {
      if (reader.string("a string key") === key && reader.family() === "string") found = reader.string();
      else reader.skip(2);
    }
    reader.pos = reader.end;
    return found;
  }, frame).value;
}

function peek(frame: Uint8Array, key: string): string | undefined {
  try {
    return findString(frame, key);
  } catch {
    return undefined;
  }
}

function invalid(field: string): KnownRefusal<"message_invalid"> {
  return { known: true, code: "message_invalid", details: { field } };
}

/**
 * Reads one frame. Keys may come in any order, unknown keys are passed over, and nil means unset. Throws a
 * {@linkcode CultNetMessageError} for a frame that is malformed or of an unknown version.
 *
 * @example
 * ```ts
 * import { encodeCultNetMessage, parseCultNetMessage } from "@cultwire/core/contracts";
 *
 * const frame = encodeCultNetMessage({ schemaVersion: "cultnet.snapshot_request.v0", messageId: "1" });
 * console.log(parseCultNetMessage(frame).schemaVersion); // cultnet.snapshot_request.v0
 * ```
 */
export function parseCultNetMessage(frame: Uint8Array): CultNetMessage {
  return parse(frame, (codec) => codec.decode(frame).value);
}

/** The same for a frame that will never change. The byte strings of a large one are views of it, not copies. */
export function parseInPlace(frame: Uint8Array): CultNetMessage {
  if (frame.length <= SCRATCH_BYTES) return parseCultNetMessage(frame);
  return parse(frame, ({ shape }) =>
    readWhole(shape.name, (reader, depth) => {
      reader.lendsBytes = true;
      return readerFor(shape)(reader, depth) as CultNetMessage;
    }, frame).value);
}

function parse(frame: Uint8Array, decode: (codec: Decoder<CultNetMessage>) => CultNetMessage): CultNetMessage {
  try {
    if (frame?.length > SCRATCH_BYTES) checkPlainSize("message", frame);
    const usual = codecByOpening(frame);
    if (usual) return decode(usual);
    const schemaVersion = findString(frame, "schemaVersion");
    if (schemaVersion === undefined) {
      throw new CultNetMessageError("Cannot read message: it has no schemaVersion", invalid("schemaVersion"), frame);
    }
    if (isErrorVersion(schemaVersion)) return decodeErrorMessage(frame);
    const codec = MESSAGE_CODECS.get(schemaVersion);
    if (codec) return decode(codec);
    const refusal = { known: true, code: "unsupported_schema_version", details: { schemaVersion } } as const;
    throw new CultNetMessageError(`Cannot read message: ${quoted(schemaVersion)} is not supported`, refusal, frame);
  } catch (cause) {
    if (!(cause instanceof CodecError)) throw cause;
    const field = formatPath(cause.path).replace(/^\./, "");
    throw new CultNetMessageError(cause.message, invalid(field || "message"), frame, { cause });
  }
}

/** Writes one frame, with its keys in C#'s order. Throws a `CodecError` for a message that does not fit its contract. */
export function encodeCultNetMessage(message: CultNetMessage): Uint8Array {
  if (message.schemaVersion === "cultnet.error.v0") return encodeErrorMessage(message);
  const codec = MESSAGE_CODECS.get(message.schemaVersion);
  if (codec) return encodeStrictly(codec, message);
  const facts = { code: "invalid_value", expected: "a supported version", found: "another" } as const;
  throw new CodecError("encode", "message", facts, ["schemaVersion"]);
}
