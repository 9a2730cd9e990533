/** The libraries that are timed, each set up for its best speed on a workload. */

import { Buffer } from "node:buffer";
import { MsgPackDecoderFast, MsgPackEncoderFast } from "@jsonjoy.com/json-pack/lib/msgpack/index.js";
import { Decoder, Encoder } from "@msgpack/msgpack";
import { compileNaming } from "./naming.ts";
import type { Workload } from "./workloads.ts";

/** A MessagePack library. */
export interface Library {
  readonly name: string;
  /** Whether it has no dates and rounds 64-bit integers, and so cannot do a workload that has them. */
  readonly isInexact?: boolean;
  /** Whether it writes named objects in a format of its own, and so must be given its own bytes. */
  readonly hasOwnFormat?: boolean;
  decode(bytes: Uint8Array): unknown;
  encode(value: unknown): Uint8Array;
}

/** One pass over a workload in each direction. */
export interface Contender {
  readonly name: string;
  /** "named" gives objects, as Cultwire does. "untyped" gives bare arrays, which is less work. */
  readonly job: "Cultwire" | "named" | "untyped";
  decode(): void;
  encode(): void;
}

/** Results go here so that no work can be optimised away. */
export const sink: { last?: unknown } = {};

/** The peers. msgpackr is passed in because loading its native addon takes permissions. */
export function peers({ Packr }: Pick<typeof import("msgpackr"), "Packr">): Library[] {
  const plain = new Packr({ useRecords: false, mapsAsObjects: false, useFloat32: 1 });
  const records = new Packr({ structures: [], maxSharedStructures: 64, useFloat32: 1 });
  const [fastDecoder, fastEncoder] = [new MsgPackDecoderFast(), new MsgPackEncoderFast()];
  const [decoder, encoder] = [
    new Decoder({ useBigInt64: true }),
    new Encoder({ useBigInt64: true, forceFloat32: true }),
  ];
  return [
    { name: "msgpackr", decode: (bytes) => plain.unpack(bytes), encode: (value) => plain.pack(value) },
    {
      name: "json-pack",
      isInexact: true,
      decode: (bytes) => fastDecoder.decode(bytes),
      encode: (value) => fastEncoder.encode(value),
    },
    { name: "@msgpack", decode: (bytes) => decoder.decode(bytes), encode: (value) => encoder.encode(value) },
    {
      name: "msgpackr records",
      hasOwnFormat: true,
      decode: (bytes) => records.unpack(bytes),
      encode: (value) => records.pack(value),
    },
  ];
}

function contender({ name, decode, encode }: Library, job: Contender["job"], payloads: Uint8Array[]): Contender {
  // Each contender gets inputs of its own, since msgpackr caches a view on them. Buffers suit it best.
  const inputs = payloads.map((payload) => Buffer.from(payload));
  let values: unknown[] | undefined;
  return {
    name,
    job,
    // Every result of a pass lives until the next pass has ended, as it would in a program that loads records.
    decode: () => void (sink.last = inputs.map((input) => decode(input))),
    encode(): void {
      for (const value of values ??= inputs.map((input) => decode(input))) sink.last = encode(value);
    },
  };
}

/** Cultwire, then each library giving named objects and giving bare arrays. */
export function contendersFor({ codec, payloads, needsExactness }: Workload, libraries: Library[]): Contender[] {
  const ours = { name: "Cultwire", decode: (bytes: Uint8Array) => codec.decode(bytes).value, encode: codec.encode };
  return [
    contender(ours, "Cultwire", payloads),
    ...libraries.filter(({ isInexact }) => !(isInexact && needsExactness)).flatMap((library) => {
      const { name, decode, encode } = library;
      const [toNamed, toArrays] = [compileNaming(codec.shape, "named"), compileNaming(codec.shape, "arrays")];
      if (library.hasOwnFormat) {
        return contender(
          library,
          "named",
          payloads.map((bytes) => Buffer.from(encode(toNamed(libraries[0].decode(bytes))))),
        );
      }
      const named: Library = {
        name,
        decode: (bytes) => toNamed(decode(bytes)),
        encode: (value) => encode(toArrays(value)),
      };
      return [contender(named, "named", payloads), contender(library, "untyped", payloads)];
    }),
  ];
}
