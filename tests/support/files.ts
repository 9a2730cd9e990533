import { Buffer } from "node:buffer";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

/** A path within the project. */
export function projectPath(path = "") {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** A JSON file from `vectors/`. */
export function readVector(name: string) {
  return JSON.parse(readFileSync(projectPath(`vectors/${name}`), "utf8"));
}

/** Upstream's own files, which cannot be shipped here. Tests that need them skip when they are not beside the project. */
export function upstreamFile(name: string) {
  const path = projectPath(`../shared/${name}`);
  return { path, skip: existsSync(path) ? false : `../shared/${name} is absent` };
}

/** A folder that is removed when its scope ends. */
export function temporaryFolder() {
  const path = mkdtempSync(join(tmpdir(), "cultwire-"));
  return {
    path,
    file: (name = "store.cc") => join(path, name),
    [Symbol.dispose]: () => rmSync(path, { recursive: true, force: true }),
  };
}

/** Bytes from hex, which may have spaces in it. */
export function fromHex(hex: string) {
  return new Uint8Array(Buffer.from(hex.replaceAll(" ", ""), "hex"));
}

/** Bytes as hex. */
export function toHex(bytes: Uint8Array) {
  return Buffer.from(bytes).toString("hex");
}

/** The command that runs a script on the runtime that runs the tests. */
export function runtimeCommand(script: string, ...args: string[]): [string, string[]] {
  return commandWithFlags(["-A"], script, ...args);
}

/** The same with these flags for Deno. Bun is given none. */
export function commandWithFlags(denoFlags: string[], script: string, ...args: string[]): [string, string[]] {
  // Unless it is quiet, Deno writes to stderr when it has to wait for another process's lock on `node_modules`.
  return [process.execPath, [..."Deno" in globalThis ? ["run", "--quiet", ...denoFlags] : [], script, ...args]];
}
