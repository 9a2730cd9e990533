/** The libraries that are timed, each set up for its best speed on a workload. */

import { Buffer } from "node:buffer";
import { Decoder, Encoder } from "@msgpack/msgpack";
import { compileNaming } from "./naming.ts";
import type { Workload } from "./workloads.ts";

/** An untyped MessagePack library. */
export interface Library {
  readonly name: string;
  decode(bytes: Uint8Array): unknown;
  encode(value: unknown): Uint8Array;
}

/** One pass over a workload in each direction. */
export interface Contender {
  readonly name: string;
  decode(): void;
  encode(): void;
}

/** Results go here so that no work can be optimised away. */
export const sink: { last?: unknown } = {};

/** msgpackr, writing plain MessagePack. It is passed in because loading its native addon takes permissions. */
export function msgpackrLibrary({ Packr }: Pick<typeof import("msgpackr"), "Packr">): Library {
  const packr = new Packr({ useRecords: false, mapsAsObjects: false, useFloat32: 1 });
  return { name: "msgpackr", decode: (bytes) => packr.unpack(bytes), encode: (value) => packr.pack(value) };
}

/** The reference JavaScript implementation. */
export function officialLibrary(): Library {
  const decoder = new Decoder({ useBigInt64: true });
  const encoder = new Encoder({ useBigInt64: true, forceFloat32: true });
  return { name: "@msgpack/msgpack", decode: (bytes) => decoder.decode(bytes), encode: (x) => encoder.encode(x) };
}

function contender(library: Library, payloads: Uint8Array[]): Contender {
  const { name, decode, encode } = library;
  // V8 allocates in its slower old space at sites whose objects once survived, so nothing is kept until encoding.
  let values: unknown[] | undefined;
  return {
    name,
    decode(): void {
      for (const payload of payloads) sink.last = decode(payload);
    },
    encode(): void {
      for (const value of values ??= payloads.map((payload) => decode(payload))) sink.last = encode(value);
    },
  };
}

/** Cultwire, then each library giving named objects, then the first library giving bare arrays. */
export function contendersFor({ codec, payloads }: Workload, libraries: Library[]): Contender[] {
  // Each contender gets inputs of its own, since msgpackr caches a view on them. Buffers suit it best.
  const inputs = (): Uint8Array[] => payloads.map((payload) => Buffer.from(payload));
  const named = ({ name, decode, encode }: Library): Library => {
    const [toNamed, toArrays] = [compileNaming(codec.shape, "named"), compileNaming(codec.shape, "arrays")];
    return {
      name: `${name}, named`,
      decode: (bytes) => toNamed(decode(bytes)),
      encode: (value) => encode(toArrays(value)),
    };
  };
  return [
    { name: "Cultwire", decode: (bytes: Uint8Array) => codec.decode(bytes).value, encode: codec.encode },
    ...libraries.map(named),
    { ...libraries[0], name: `${libraries[0].name}, untyped` },
  ].map((library) => contender(library, inputs()));
}
