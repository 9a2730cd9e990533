/** Times how much importing each entry point adds to the start of a program, on whichever runtime runs it. */

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { runtimeCommand, temporaryFolder } from "../tests/support/files.ts";
import { interleave, median } from "./timing.ts";

const ENTRY_POINTS = ["cache/mod.ts", "transport/mod.ts", "mod.ts"];

using folder = temporaryFolder();
const imports = ENTRY_POINTS.map((path) => `import ${JSON.stringify(new URL(`../${path}`, import.meta.url))};`);
const programs = ["", ...imports].map((source, index) => {
  writeFileSync(folder.file(`${index}.ts`), source);
  return () => void execFileSync(...runtimeCommand(folder.file(`${index}.ts`)));
});
const [empty, ...times] = interleave(programs, 31, 1).map(median);
console.log(`${navigator.userAgent}: an empty program takes ${empty.toFixed(0)} ms`);
ENTRY_POINTS.forEach((path, index) => console.log(`${path} adds ${(times[index] - empty).toFixed(0)} ms`));
