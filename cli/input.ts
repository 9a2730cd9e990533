/** Bytes and text from files and standard input. */

import { readFileSync } from "node:fs";
import process from "node:process";
import { Failure } from "./failure.ts";

/** The bytes of a file, or of standard input for `-`. */
export async function readBytes(path: string, failure: Failure["code"] = "usage"): Promise<Uint8Array> {
  try {
    const bytes = path === "-"
      ? await (await import("node:stream/consumers")).buffer(process.stdin)
      : readFileSync(path);
    return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
  } catch (error) {
    const { code, message } = error as { code?: string; message: string };
    throw new Failure(failure, `Cannot read ${path}: ${code === "ENOENT" ? "there is no such file" : message}`);
  }
}

/** Text in UTF-8, or in UTF-16 after a byte-order mark, as Windows saves it. The mark is dropped. */
export function decodeText(bytes: Uint8Array, options: { fatal: boolean }): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.subarray(0, 2).toHex()] ?? "utf-8";
  return new TextDecoder(encoding, options).decode(bytes);
}

/** The text of a file, or of standard input. Another encoding is refused, since its accents would be lost. */
export async function readText(path: string): Promise<string> {
  const bytes = await readBytes(path);
  try {
    return decodeText(bytes, { fatal: true });
  } catch {
    throw new Failure("usage", `Cannot read ${path === "-" ? "the input" : path}: it is not UTF-8; save it as UTF-8`);
  }
}

/** The text that an operand stands for: itself, the file after an `@`, or standard input for `-`. */
export async function operandText(operand: string): Promise<string> {
  return operand === "-" || operand.startsWith("@") ? await readText(operand.replace(/^@/, "")) : operand;
}
