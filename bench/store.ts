/**
 * Times a store of game items beside msgpackr, cultcache-py and a plain write. Arguments narrow the run: numbers of
 * records, and names of parts.
 */

import { execFileSync } from "node:child_process";
import process from "node:process";
import { commandWithFlags, projectPath, temporaryFolder } from "../tests/support/files.ts";
import { fillStore } from "./store_items.ts";

const PARTS = ["read", "keep", "python", "lookup", "memory", "write", "steady"];

const args = process.argv.slice(2);
const counts = args.map(Number).filter(Boolean);
const parts = PARTS.filter((part) => args.includes(part));
const rows = {};
for (const count of counts.length > 0 ? counts : [1000, 100_000, 1_000_000]) {
  using folder = temporaryFolder();
  await fillStore(folder.file(), count);
  // Each part has a process of its own, since V8 allocates more slowly wherever an earlier part kept its objects.
  for (const part of parts.length > 0 ? parts : PARTS) {
    const args = [part, folder.file(), String(count)];
    const command = commandWithFlags(["-A", "--v8-flags=--expose-gc"], projectPath("bench/store_parts.ts"), ...args);
    Object.assign(rows, JSON.parse(execFileSync(...command, { encoding: "utf8" })));
  }
}
console.log(navigator.userAgent);
console.table(rows);
