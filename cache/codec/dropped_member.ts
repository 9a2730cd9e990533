import { createReaderCompiler } from "./compile_reader.ts";
import { opaque, slotCountOf } from "./opaque.ts";
import { readWhole } from "./reader.ts";
import type { Member, Shape } from "./shape.ts";

const observingReaderFor = createReaderCompiler({ observed: true });

function membersIn(shape: Shape, payload: Uint8Array, wanted: "carried" | "lacked"): Set<Member> {
  const found = new Set<Member>();
  readWhole(shape.name, (reader, depth) => {
    reader.onMember = (member, carried) => {
      if (carried === (wanted === "carried") && !member.optional) found.add(member);
    };
    observingReaderFor(shape)(reader, depth);
  }, payload);
  return found;
}

/**
 * Names a member, at any depth, that `stored` carries and `replacement` lacks. A build writes every member that it
 * knows, so such a replacement comes from an older one and would erase the member. Both payloads must decode.
 */
export function findDroppedMember(shape: Shape, stored: Uint8Array, replacement: Uint8Array): string | undefined {
  if (shape === opaque.shape) {
    const [before = 0, after = Infinity] = [stored, replacement].map(slotCountOf);
    return before > after ? `slot ${after}` : undefined;
  }
  const lacked = membersIn(shape, replacement, "lacked");
  if (lacked.size === 0) return undefined;
  const dropped = [...membersIn(shape, stored, "carried")].find((member) => lacked.has(member));
  return dropped && `${dropped.name} (key ${JSON.stringify(dropped.key)})`;
}
