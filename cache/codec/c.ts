/** Everything that declares a codec. It is exported as the namespace `c`. */

export * from "./leaves.ts";
export * from "./dotnet.ts";
export { grid, lazy, list, map, nullable, set, tuple } from "./collections.ts";
export { custom, transform } from "./custom.ts";
export { enumeration as enum, flags } from "./enums.ts";
export { lz4 } from "./lz4.ts";
export { arm, keyed, slot, slots, union } from "./records.ts";
/** Unity's common structs. */
export * as unity from "./unity.ts";
