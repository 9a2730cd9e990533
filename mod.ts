/**
 * The CultLib wire stack: typed documents that C#, Rust and Python read byte for byte, the `.cc` store, reliable UDP,
 * and refusals that arrive typed.
 *
 * @module
 */

export * from "./cache/mod.ts";
export * from "./contracts/mod.ts";
export * from "./error/mod.ts";
export * from "./transport/mod.ts";
export * from "./mesh/mod.ts";
