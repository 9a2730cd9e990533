/** What is worked out once from an operation's shapes. */

import { shapeOf } from "../../cache/codec/create.ts";
import { type Shape, wireOf } from "../../cache/codec/shape.ts";
import { type Operation, partialShapes } from "./declaration.ts";

/** Facts about an operation's input and output. */
export interface ShapeFacts {
  /** Equal at two ends that declare them alike, which can then exchange the codecs' bytes. */
  readonly digest: string;
  /** Whether they have a partial field at any depth. */
  readonly hasPartial: boolean;
}

const known = new WeakMap<Operation, ShapeFacts>();

/** 64 bits of FNV-1a. It only has to tell honest declarations apart, and a page has no synchronous SHA-256. */
function hash(text: string): string {
  let state = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) {
    state = BigInt.asUintN(64, (state ^ BigInt(byte)) * 0x100000001b3n);
  }
  return state.toString(36);
}

function workOut({ input, output }: Operation): ShapeFacts {
  const seen = new Map<unknown, number>();
  const text = JSON.stringify([shapeOf(input, "input"), shapeOf(output, "output")], (_, part) => {
    if (typeof part !== "object" || part === null) return typeof part === "bigint" ? String(part) : part;
    if (seen.has(part)) return `#${seen.get(part)}`;
    seen.set(part, seen.size);
    if (wireOf(part)) return { ...part, wire: true };
    return part.kind === "lazy" && typeof part.resolve === "function" ? [part.resolve()] : part;
  });
  return { digest: hash(text), hasPartial: seen.keys().some((part) => partialShapes.has(part as Shape)) };
}

/** The facts about an operation. */
export function shapeFacts(operation: Operation): ShapeFacts {
  return known.get(operation) ?? known.set(operation, workOut(operation)).get(operation)!;
}
