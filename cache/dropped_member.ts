import { createReaderCompiler } from "./compile_reader.ts";
import { readWhole } from "./reader.ts";
import type { Member, Shape } from "./shape.ts";

let observe: (member: Member, carried: boolean) => void;
const observingReaderFor = createReaderCompiler({ onMember: (member, carried) => observe(member, carried) });

function membersIn(shape: Shape, payload: Uint8Array, wanted: "carried" | "lacked"): Set<Member> {
  const found = new Set<Member>();
  observe = (member, carried) => {
    if (carried === (wanted === "carried") && !member.optional) found.add(member);
  };
  readWhole(shape.name, observingReaderFor(shape), payload);
  return found;
}

/**
 * Finds a member, at any depth, that `stored` carries and `replacement` lacks. A build writes every member that it
 * knows, so such a replacement comes from an older one and would erase the member. Both payloads must decode.
 */
export function findDroppedMember(shape: Shape, stored: Uint8Array, replacement: Uint8Array): Member | undefined {
  // Without members nothing can be lacked, and the payloads of an opaque document need not be MessagePack.
  if (shape.kind === "any") return undefined;
  const lacked = membersIn(shape, replacement, "lacked");
  if (lacked.size === 0) return undefined;
  return [...membersIn(shape, stored, "carried")].find((member) => lacked.has(member));
}
