/** `KILLS=600 deno test -A tests/cache/stores/crash_test.ts` makes a long run. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import * as fc from "fast-check";
import { openCache } from "../../../mod.ts";
import { type StoreKind, storeOfKind } from "../../../cache/stores/kinds.ts";
import { projectPath, temporaryFolder } from "../../support/files.ts";
import { Counter, Note, note } from "../../support/notes.ts";

const KILLS = Number(process.env.KILLS ?? 8);
const WRITERS = 4;
const LEFT = { file: ["", ".lock"], directory: ["", ".records"], sqlite: ["", "-shm", "-wal"] };

/** The programs themselves, since a signal to npx would not reach them. */
function runtimes() {
  const locate = (...args: string[]) => execFileSync("npx", ["-y", ...args], { encoding: "utf8" }).trim();
  const [deno, bun] = "Deno" in globalThis
    ? [process.execPath, locate("bun@1.5.0", "-p", "process.execPath")]
    : [locate("deno@2.9.6", "eval", "-p", "Deno.execPath()"), process.execPath];
  return [[deno, "run", "-A"], [bun]];
}

let commands: string[][];

async function killWriters(kind: StoreKind) {
  using folder = temporaryFolder();
  const documents = [Counter, Note];
  const store = await storeOfKind(kind, folder.file());
  await using observer = await openCache(store, { documents });
  // A longer commit of a file is likelier to be hit. The other kinds are created by the writers, all at once.
  if (kind === "file") await observer.put(Note, "ballast", note("x".repeat(1 << 20)));
  commands ??= runtimes();
  const lives = await fc.sample(fc.noBias(fc.nat(40)), { seed: 11, numRuns: KILLS });
  const acknowledged: string[] = [];

  async function check() {
    const expected = [...acknowledged];
    await using cache = await openCache(folder.file(), { documents });
    assert.deepEqual(expected.filter((key) => !cache.get(Counter, key)), []);
    assert.equal(cache.get(Counter, "total")!.count, cache.rawRecords(Counter).length - 1);
  }

  await Promise.all(Array.from({ length: WRITERS }, async (_, writer) => {
    const [command, ...flags] = commands[writer % 2];
    for (let life = writer; life < KILLS; life += WRITERS) {
      const script = [projectPath("tests/support/store_writer.ts"), folder.file(), `w${life}`, "100000", kind];
      const child = spawn(command, [...flags, ...script], { stdio: ["ignore", "pipe", "inherit"] });
      const closed = once(child, "close");
      let killer;
      for await (const key of createInterface({ input: child.stdout })) {
        acknowledged.push(key);
        killer ??= setTimeout(() => child.kill("SIGKILL"), lives[life]);
      }
      assert.equal((await closed)[1], "SIGKILL");
      await check();
    }
  }));
  assert.ok(acknowledged.length >= KILLS);

  await using next = await openCache(folder.file(), { documents });
  await next.put(Note, "ballast", note(""));
  await observer.refresh();
  assert.deepEqual(new Set(observer.rawRecords()), new Set(next.rawRecords()));
  assert.deepEqual(readdirSync(folder.path).sort(), LEFT[kind].map((suffix) => `store.cc${suffix}`));
  if (kind === "directory") assert.equal(readdirSync(`${folder.file()}.records`).length, next.rawRecords().length + 1);
}

for (const kind of ["file", "directory", "sqlite"] as const) {
  const title = `${kind}: Deno and Bun writers that are killed at random lose no acknowledged write, and tear no batch`;
  test(title, { timeout: 60_000 + KILLS * 2000 }, () => killWriters(kind));
}
