/** `cultnet.error.v0`: the one shape that we write, and every deployed shape read into it. */

import { type AnyObject, type AnyValue, isAnyObject } from "../../cache/codec/any.ts";
import * as c from "../../cache/codec/c.ts";
import type { Codec, Decoded } from "../../cache/codec/create.ts";
import { CodecError } from "../../cache/codec/error.ts";
import type { Shape } from "../../cache/codec/shape.ts";
import { type CultNetRefusal, isRefusalCode, receivedDetailsCodec } from "./refusal.ts";
import { type RoutingHint, RoutingHintCodec } from "./routing.ts";
import { version } from "./shared_slots.ts";
import { encodeStrictly } from "../strict_encoder.ts";

/** What an error without a code has in place of a refusal: it is about authorisation, routing or the server itself. */
export interface NoRefusalCode {
  /** It is not in the registry. */
  readonly known: false;
  /** There is none. */
  readonly code: null;
  /** There are none. */
  readonly details: null;
}

/** The parts of an error that do not depend on its code. */
export interface CultNetErrorEnvelope {
  /** Always this, even when the peer wrote `cultnet.error.v1`. */
  readonly schemaVersion: "cultnet.error.v0";
  /** Text for people. Branch on `code` instead. */
  readonly error: string;
  /** The request that it refuses, if the peer said. */
  readonly messageId: string | null;
  /** Where the request should go instead. */
  readonly routingHint: RoutingHint | null;
  /** The whole message as it came. Set only when it holds something that the other fields do not. */
  readonly raw?: AnyObject;
}

/** A peer's refusal. */
export type CultNetErrorMessage = CultNetErrorEnvelope & (CultNetRefusal | NoRefusalCode);

const Hint = c.nullable(RoutingHintCodec);

const Sent = c.keyed("cultnet.error.v0", {
  schemaVersion: version("cultnet.error.v0"),
  error: c.slot("error", c.string),
  messageId: c.slot("messageId", c.nullable(c.string)),
  routingHint: c.slot("routingHint", Hint),
  code: c.slot("code", c.nullable(c.string)),
  details: c.slot("details", c.any),
});

/** The hint is typed in a second step, so that one we cannot read does not cost the caller the refusal. */
const Received = c.keyed("cultnet.error.v0", {
  ...Sent.members,
  schemaVersion: c.slot("schemaVersion", c.literal("cultnet.error.v0", "cultnet.error.v1")),
  routingHint: c.slot("routingHint", c.any),
});

/** The six keys that we write. */
export const ERROR_SHAPE: Shape = Sent.shape;

/** Writes the six keys. A known code's details are exactly its keys, in its order. */
export function encodeErrorMessage(message: CultNetErrorMessage): Uint8Array {
  if (!message.known) return encodeStrictly(Sent, message);
  const codec = receivedDetailsCodec(message.code);
  return encodeStrictly(Sent, { ...message, details: codec && c.any.decode(codec.encode(message.details!)).value });
}

/** Reads the six-key, five-key, two-key, Python and v1 shapes. */
export function decodeErrorMessage(bytes: Uint8Array): CultNetErrorMessage {
  const { value: sent, readOnly } = Received.decode(bytes);
  const hint = fit(Hint, sent.routingHint);
  const { refusal, whole } = classify(sent.code, sent.details);
  const nothingLeft = whole && !readOnly && hint && !hint.readOnly;
  return {
    schemaVersion: "cultnet.error.v0",
    error: sent.error,
    // Python sends "" where there was no request.
    messageId: sent.messageId || null,
    routingHint: hint?.value ?? null,
    ...refusal,
    ...(nothingLeft ? {} : { raw: c.any.decode(bytes).value as AnyObject }),
  };
}

function fit<T>(codec: Codec<T>, value: AnyValue): Decoded<T> | undefined {
  try {
    return codec.decode(c.any.encode(value));
  } catch (error) {
    if (error instanceof CodecError) return undefined;
    throw error;
  }
}

/** Types a code and its details, and says whether the result holds all of them. */
function classify(code: string | null, given: AnyValue): { refusal: CultNetRefusal | NoRefusalCode; whole: boolean } {
  if (code === null) return { refusal: { known: false, code, details: null }, whole: given === null };
  const raw = isAnyObject(given) ? given : null;
  const other = { refusal: { known: false, code, details: raw } as const, whole: raw === given };
  if (!isRefusalCode(code) || raw !== given) return other;
  // The five-key shape pads the details with the nil keys of other codes.
  const set = Object.fromEntries(Object.entries(raw ?? {}).filter(([, value]) => value !== null));
  const codec = receivedDetailsCodec(code);
  const typed = codec ? fit(codec, undoIndirection(codec.shape, set)) : { value: null, readOnly: Object.keys(set)[0] };
  if (!typed) return other;
  return {
    refusal: { known: true, code, details: typed.value } as CultNetRefusal,
    whole: typed.readOnly === undefined,
  };
}

/** The five-key shape spells `{ schemaId: x }` as `{ field: "schemaId", value: x }`. */
function undoIndirection(shape: Shape, details: AnyObject): AnyObject {
  const { field, value = null, ...rest } = details;
  const keys: unknown[] = shape.kind === "keyed" ? shape.members.map(({ key }) => key) : [];
  if (keys.includes("field") || !keys.includes(field) || Object.hasOwn(rest, field as string)) return details;
  return { ...rest, [field as string]: value };
}
