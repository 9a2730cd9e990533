import process from "node:process";

/** The SHA-256 of some text, in hex. `node:crypto` is loaded by the first call, to keep it out of every start. */
export function sha256Hex(text: string): string {
  return process.getBuiltinModule("node:crypto").hash("sha256", text);
}
