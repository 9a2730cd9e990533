/** Times each command as a process, start-up included. Name the stores to time: small, 12MB, 120MB or million. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { c } from "../cache/mod.ts";
import { cliCommand, startServing, writeStore } from "../tests/support/cli.ts";
import { temporaryFolder } from "../tests/support/files.ts";
import { fillStore, Item, keyOf } from "./store_items.ts";

function fillWithNotes(path: string, count: number): Promise<unknown> {
  const notes = Array.from({ length: count }, (_, at) => [keyOf(at), c.any.encode([`note ${at}`, at, at / 3])]);
  return writeStore(path, Item.name, Object.fromEntries(notes));
}

const STORES: Record<string, (path: string) => Promise<unknown>> = {
  "small": (path) => fillStore(path, 20),
  "12MB": (path) => fillStore(path, 14_700),
  "120MB": (path) => fillStore(path, 147_000),
  "million": (path) => fillWithNotes(path, 1_000_000),
};

async function time<T>(label: string, work: () => Promise<T>): Promise<T> {
  const start = performance.now();
  const result = await work();
  console.log(`  ${label.padEnd(16)}${(performance.now() - start).toFixed(0).padStart(6)} ms`);
  return result;
}

async function timeCommand(label: string, ...args: string[]): Promise<void> {
  const run = () => once(spawn(...cliCommand(args), { stdio: ["ignore", "ignore", "inherit"] }), "close");
  const [code] = await time(label, run);
  if (code !== 0) throw new Error(`${label} ended with code ${code}`);
}

await timeCommand("--help", "--help");
await timeCommand("decode", "decode", "9201c3");
for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(STORES)) {
  using folder = temporaryFolder();
  const [path, copy] = [folder.file(), folder.file("copy.cc")];
  await STORES[name](path);
  console.log(name);
  await timeCommand("inspect", "inspect", path);
  await timeCommand("inspect --json", "inspect", path, "--json");
  await timeCommand("verify", "verify", path);
  await timeCommand("copy", "copy", path, copy);
  await timeCommand("export", "export", path);
  await timeCommand("diff", "diff", path, copy);
  await timeCommand("put, to a store", "put", copy, Item.name, "new", "[1]");
  await using server = await time("serve, to ready", () => startServing([path, "--write"]));
  const record = [server.url, Item.name, keyOf(0)];
  await timeCommand("ping, once", "ping", server.url, "--count", "1");
  await timeCommand("get one", "get", ...record);
  await timeCommand("watch one", "watch", ...record, "--count", "0");
  await timeCommand("put", "put", server.url, Item.name, "new", "[1]");
  await timeCommand("delete", "delete", ...record);
  await timeCommand("get all --json", "get", server.url, "--json");
}
