/** The SHA-256 of some bytes or text, in lower-case hex. */
export function sha256(data: Uint8Array | string): string {
  // Importing this module or `node:process` would slow the start of every program, and most never hash.
  return globalThis.process.getBuiltinModule("node:crypto").createHash("sha256").update(data).digest("hex");
}
