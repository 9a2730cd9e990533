/** Payloads that are passed on without being understood. They need not even be MessagePack. */

import { copyOut } from "./buffers.ts";
import type { Codec } from "./create.ts";
import { CodecError, misfit } from "./error.ts";
import { readWhole } from "./reader.ts";

/** A copy of what was given as a payload. */
export function copyPayload(payload: Uint8Array): Uint8Array {
  if (payload instanceof Uint8Array) return copyOut(payload, 0, payload.length);
  throw new CodecError("encode", "a payload", misfit("a Uint8Array", payload).facts);
}

/** The codec whose values are the payloads themselves. */
export const opaque: Codec<Uint8Array> = {
  shape: { kind: "any", name: "opaque" },
  decode: (payload) => ({ value: copyPayload(payload), readOnly: undefined }),
  encode: copyPayload,
};

/** How many slots a payload has, if it starts as an array. That much can be told without a codec. */
export function slotCountOf(payload: Uint8Array): number | undefined {
  try {
    return readWhole("payload", (reader) => {
      const count = reader.arrayHeader(1);
      reader.pos = reader.end;
      return count;
    }, payload).value;
  } catch {
    return undefined;
  }
}
