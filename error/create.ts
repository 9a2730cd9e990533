import type { Codec } from "../cache/codec/create.ts";
import { CodecError } from "../cache/codec/error.ts";
import type { CultNetErrorMessage } from "../contracts/messages/error.ts";
import { isRefusalCode, type KnownRefusal, REGISTRY } from "../contracts/messages/refusal.ts";
import type { RoutingHint } from "../contracts/messages/routing.ts";

/** Options of {@linkcode createCultNetError}. */
export interface CultNetErrorOptions {
  /** The id of the request that is refused. */
  readonly messageId?: string | null | undefined;
  /** The code and its details, from `refusals`. Leave it out for authorisation, routing and the server's own faults. */
  readonly refusal?: KnownRefusal | null | undefined;
  /** Where the request should go instead. */
  readonly routingHint?: RoutingHint | null | undefined;
}

/** Makes an error to send. Throws a `CodecError` for a code outside the registry, or details that do not fit it. */
export function createCultNetError(text: string, options: CultNetErrorOptions = {}): CultNetErrorMessage {
  const { messageId, refusal, routingHint = null } = options;
  const envelope = {
    schemaVersion: "cultnet.error.v0",
    error: text,
    messageId: messageId || null,
    routingHint,
  } as const;
  if (!refusal) return { ...envelope, known: false, code: null, details: null };
  const { code } = refusal;
  if (!isRefusalCode(code)) {
    const facts = { code: "invalid_value", expected: "a code in the registry", found: "another" } as const;
    throw new CodecError("encode", "cultnet.error.v0", facts, ["code"]);
  }
  const codec = REGISTRY[code] as Codec<unknown> | null;
  const details = codec && codec.decode(codec.encode(refusal.details)).value;
  return { ...envelope, known: true, code, details } as CultNetErrorMessage;
}
