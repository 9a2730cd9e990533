/** How a store's files fare among other users, and on systems that are not ours. */

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, chownSync, existsSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { test } from "node:test";
import { directoryStore, fileStore, openCache } from "../../../cache/mod.ts";
import { syncFolderOf } from "../../../cache/stores/durable_file.ts";
import { projectPath, runtimeCommand, temporaryFolder } from "../../support/files.ts";
import { Counter } from "../../support/notes.ts";

const documents = [Counter];
const one = { count: 1 };
const OWNER = 54321;
const notRoot = process.getuid!() === 0 ? false : "only root can act for another user";

for (const storeAt of [fileStore, directoryStore]) {
  test(`root's commit leaves every file of a ${storeAt.name} to the store's owner`, { skip: notRoot }, async () => {
    using folder = temporaryFolder();
    const format = storeAt === fileStore ? "v1" : "v4.directory-content-addressed-pages";
    const header = new TextEncoder().encode(`cultcache.store.${format}`);
    writeFileSync(folder.file(), new Uint8Array([0x93, 0xd9, header.length, ...header, 0x90, 0x90]));
    chownSync(folder.file(), OWNER, OWNER);
    chmodSync(folder.file(), 0o660);
    await using cache = await openCache(storeAt(folder.file()), { documents });
    await cache.put(Counter, "k", one);
    const made = readdirSync(folder.path, { recursive: true }).map((name) => statSync(join(folder.path, `${name}`)));
    assert.equal(made.length, storeAt === fileStore ? 2 : 4);
    for (const stats of made) {
      assert.deepEqual([stats.uid, stats.gid, stats.mode & 0o777], [OWNER, OWNER, stats.isFile() ? 0o660 : 0o770]);
    }
  });
}

// Without these rights root is refused as any user is, and can still read the project.
const AS_A_USER = ["--bounding-set=-dac_override,-chown,-fowner"];
const cannotDrop = notRoot || spawnSync("setpriv", [...AS_A_USER, "true"]).status !== 0 && "setpriv(1) does not work";
test("a lock file that another user made shuts nobody out", { skip: cannotDrop, timeout: 30_000 }, () => {
  using folder = temporaryFolder();
  writeFileSync(folder.file("store.cc.lock"), "", { mode: 0o644 });
  chownSync(folder.file("store.cc.lock"), OWNER, OWNER);
  const writer = runtimeCommand(projectPath("tests/support/store_writer.ts"), folder.file(), "k", "1").flat();
  assert.equal(execFileSync("setpriv", [...AS_A_USER, ...writer], { encoding: "utf8" }), "k-0\n");
});

test("a folder that has no way to be synced is no error", { skip: !existsSync("/proc/self") }, async () => {
  await syncFolderOf("/proc/store.cc");
  await assert.rejects(syncFolderOf("/proc/absent/store.cc"), { code: "ENOENT" });
});

test("a sharing violation on the lock file, as on Windows, means wait", { skip: !("Deno" in globalThis) }, async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  const { openSync } = Deno;
  let violations = 3;
  Deno.openSync = (path, options) => {
    if (!`${path}`.endsWith(".lock") || violations-- <= 0) return openSync(path, options);
    throw Object.assign(new Error("The file is being used by another process (os error 32)"), { code: "EBUSY" });
  };
  await cache.put(Counter, "k", one).finally(() => Deno.openSync = openSync);
  assert.equal(violations, -1);
});
