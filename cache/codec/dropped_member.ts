/** Tells a replacement that an older build wrote. A build writes every member that it knows, so a lack gives it away. */

import { readNested } from "./compile_reader.ts";
import { type Decoded, type Decoder, isCompiled } from "./create.ts";
import { opaque, slotCountOf } from "./opaque.ts";
import { readWhole } from "./reader.ts";
import type { Member } from "./shape.ts";

/** A decoded payload that is to replace another. */
export interface Replacement<T> extends Decoded<T> {
  /** Decodes the payload that it replaces, and names a member, at any depth, that only that one carries. */
  against(stored: Uint8Array): Decoded<T> & { readonly dropped: string | undefined };
}

function observe<T>(
  codec: Decoder<T>,
  payload: Uint8Array,
  onMember: (member: Member, carried: boolean) => void,
): Decoded<T> {
  const { shape } = codec;
  const observed = (): Decoded<T> =>
    readWhole(shape.name, (reader, depth) => {
      reader.onMember = onMember;
      return readNested(reader, shape, depth) as T;
    }, payload);
  if (isCompiled(codec)) return observed();
  // A hand-written codec gives the value, and the shape that it declares tells the members.
  const decoded = codec.decode(payload);
  if (shape.kind !== "any") observed();
  return decoded;
}

/** Decodes a payload once, and notes the members that it lacks. */
export function decodeReplacement<T>(codec: Decoder<T>, payload: Uint8Array): Replacement<T> {
  let lacked: Set<Member> | undefined;
  const { value, readOnly } = observe(codec, payload, (member, carried) => {
    if (!carried && !member.optional) (lacked ??= new Set()).add(member);
  });
  function against(stored: Uint8Array): ReturnType<Replacement<T>["against"]> {
    let dropped: string | undefined;
    if (codec.shape === opaque.shape) {
      const [before = 0, after = Infinity] = [stored, payload].map(slotCountOf);
      if (before > after) dropped = `slot ${after}`;
    }
    const { value, readOnly } = !lacked ? codec.decode(stored) : observe(codec, stored, (member, carried) => {
      if (carried && lacked!.has(member)) dropped ??= `${member.name} (key ${JSON.stringify(member.key)})`;
    });
    return { value, readOnly, dropped };
  }
  return { value, readOnly, against };
}
