/** Everything that declares a codec. It is exported as the namespace `c`. */

export * from "./leaves.ts";
export * from "./collections.ts";
export { enumeration as enum, flags } from "./enums.ts";
export { arm, keyed, slot, slots, union } from "./records.ts";
