/** .NET's `Guid`, held and written as 36 lower-case characters. */

import { Fault, misfit } from "./codec_error.ts";
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

const GUID = /^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$/;
const EXPECTED = "guid (36 characters of hex digits and hyphens)";

function canonical(text: string, offset?: number): string {
  if (GUID.test(text)) return text;
  const lower = text.toLowerCase();
  if (GUID.test(lower)) return lower;
  throw new Fault({ code: "invalid_value", expected: EXPECTED, found: "other text", offset });
}

/** Reads a guid. The binary form is refused, since writers disagree on its byte order. */
export function readGuid(reader: Reader): string {
  if (reader.bytes[reader.pos] === 0xc4) {
    throw reader.fault("type_mismatch", EXPECTED, "the binary layout, whose byte order is unknown");
  }
  const offset = reader.offset;
  return canonical(reader.string(EXPECTED), offset);
}

/** Writes a guid. */
export function writeGuid(writer: Writer, value: unknown): void {
  if (typeof value !== "string") throw misfit(EXPECTED, value);
  writer.string(canonical(value));
}
