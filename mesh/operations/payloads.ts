/** The payloads of CultNet's operation messages. */

import * as c from "../../cache/codec/c.ts";
import type { Codec, Decoded, Decoder } from "../../cache/codec/create.ts";

/** The only encoding that upstream has. */
export const PAYLOAD_ENCODING = "messagepack-base64";

/** A request whose payload is one MessagePack string: the JSON of a batch, exactly as HTTP takes it. */
export const BATCH_SCHEMA = "cultwire.operation_batch.v1";

/** Its answer, whose payload is one MessagePack string: a JSON array of the frames. */
export const FRAMES_SCHEMA = "cultwire.operation_frames.v1";

/** Cancels the request that had the same `messageId` on this connection. It has no payload and no answer. */
export const CANCEL_SCHEMA = "cultwire.operation_cancel.v1";

/** Upstream's answer to a plain request that failed. */
export const FAILURE_SCHEMA = "gamecult.cultnet.operation_failure.v1";

/** Its payload. `error` is ours, and upstream passes over it: the JSON of the error object. */
export const Failure: Codec<{ code: string; message: string; error?: string }> = c.keyed(FAILURE_SCHEMA, {
  code: c.slot("code", c.string),
  message: c.slot("message", c.string),
  error: c.slot("error", c.string, { optional: true }),
});

/** Writes a payload. */
export function toPayload<T>(codec: Decoder<T>, value: T): string {
  return (codec as Codec<T>).encode(value).toBase64();
}

/** Reads a payload. Throws a `SyntaxError` if it is not base64, and a `CodecError` if it does not fit. */
export function fromPayload<T>(codec: Decoder<T>, payload: string): Decoded<T> {
  return codec.decode(Uint8Array.fromBase64(payload));
}
