import type * as NodeCrypto from "node:crypto";

/** `node:crypto`. Importing it, or `node:process`, would slow the start of every program, and most never hash. */
export function nodeCrypto(): typeof NodeCrypto {
  return globalThis.process.getBuiltinModule("node:crypto");
}

/** The SHA-256 of some bytes or text, in lower-case hex. */
export function sha256(data: Uint8Array | string): string {
  return nodeCrypto().createHash("sha256").update(data).digest("hex");
}
