/** The memory and text primitives under the reader and the writer, and what they cost on each runtime. */

import { Buffer } from "node:buffer";
import { markAsUntransferable } from "node:worker_threads";

/** A `Buffer` with the unchecked text methods that both runtimes provide. */
export interface TextBuffer extends Buffer {
  utf8Slice(start: number, end: number): string;
  latin1Slice(start: number, end: number): string;
  utf8Write(text: string, offset: number, maxBytes: number): number;
}

const ON_DENO = "Deno" in globalThis;

/** The string length from which a native write beats a loop over the characters. */
export const NATIVE_WRITE_CHARS: number = ON_DENO ? 64 : 16;

/** The length from which `TextDecoder` beats `utf8Slice`. */
export const TEXT_DECODER_BYTES: number = ON_DENO ? 256 : 2 ** 30;

const LOOP_COPY_BYTES = 48;

/** Views some bytes as a {@linkcode TextBuffer}. */
export function asTextBuffer(bytes: Uint8Array): TextBuffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength) as TextBuffer;
}

/** A view of exactly these bytes. */
export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Copies a range into memory that is never written again. */
export function copyOut(source: Uint8Array, start: number, end: number): Uint8Array {
  const length = end - start;
  const copy = allocate(length);
  if (length <= LOOP_COPY_BYTES) { for (let i = 0; i < length; i++) copy[i] = source[start + i]; }
  else if (ON_DENO) copy.set(new Uint8Array(source.buffer, source.byteOffset + start, length));
  else Buffer.prototype.copy.call(source, copy, 0, start, end);
  return copy;
}

const SLAB_BYTES = 32 * 1024;
let slab = new ArrayBuffer(0);
let slabUsed = SLAB_BYTES;

/** A buffer of its own costs Deno more than encoding a record does, so small results are cut from a shared one. */
function allocate(length: number): Uint8Array {
  if (!ON_DENO) return new Uint8Array(length);
  if (length > SLAB_BYTES / 4) return new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length);
  if (slabUsed + length >= SLAB_BYTES) {
    slab = new ArrayBuffer(SLAB_BYTES);
    slabUsed = 0;
    // Transferring one result's buffer would empty every other.
    markAsUntransferable(slab);
  }
  const start = slabUsed;
  slabUsed = start + length + 7 & ~7;
  return new Uint8Array(slab, start, length);
}
