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
import { projectPath, temporaryFolder } from "../../support/files.ts";
import { Counter, Note, note } from "../../support/notes.ts";

const KILLS = Number(process.env.KILLS ?? 8);
const WRITERS = 4;

/** The programs themselves, since a signal to npx would not reach them. */
function runtimes() {
  const locate = (...args: string[]) => execFileSync("npx", ["-y", ...args], { encoding: "utf8" }).trim();
  const [deno, bun] = "Deno" in globalThis
    ? [process.execPath, locate("bun@1.5.0", "-p", "process.execPath")]
    : [locate("deno@2.9.6", "eval", "-p", "Deno.execPath()"), process.execPath];
  return [[deno, "run", "-A"], [bun]];
}

test("Deno and Bun writers that are killed at random lose no acknowledged write, and tear no batch", {
  timeout: 60_000 + KILLS * 2000,
}, async () => {
  using folder = temporaryFolder();
  const documents = [Counter, Note];
  await using observer = await openCache(folder.file(), { documents });
  // A longer commit is likelier to be hit.
  await observer.put(Note, "ballast", note("x".repeat(1 << 20)));
  const commands = runtimes();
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
      const script = [projectPath("tests/support/store_writer.ts"), folder.file(), `w${life}`, "100000"];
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
  await next.delete(Note, "ballast");
  assert.deepEqual(readdirSync(folder.path).sort(), ["store.cc", "store.cc.lock"]);
});
