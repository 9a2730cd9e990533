export * from "./cache/mod.ts";
