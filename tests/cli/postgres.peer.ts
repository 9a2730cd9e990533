import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { cli, fails, jsonOf, outputOf, SLOW, startServing, writeStore } from "../support/cli.ts";
import { fromHex, temporaryFolder, toHex } from "../support/files.ts";
import { startPostgres } from "../support/postgres_server.ts";

test("a store is copied into PostgreSQL, inspected, served and copied back, and no password shows", SLOW, async () => {
  await using database = await startPostgres();
  using folder = temporaryFolder();
  const path = await writeStore(folder.file(), "demo.raw", { b: fromHex("91 01"), a: fromHex("ca 40000000") });
  const url = `${database.url}#my%20saves`;
  const setting = { env: {} };
  const copied = await outputOf(["copy", path, url], setting);
  assert.match(copied, /Copied 2 records to postgres:\/\/127.0.0.1:\d+\/postgres \(schema "my saves"\)/);
  assert.deepEqual(await jsonOf(["inspect", url], setting), await jsonOf(["inspect", path]));
  const bare = url.replace(`:${database.password}`, "");
  assert.equal((await jsonOf(["verify", bare], { env: { PGPASSWORD: database.password } })).records, 2);
  await outputOf(["copy", url, folder.file("back.cc")], setting);
  assert.equal(toHex(readFileSync(folder.file("back.cc"))), toHex(readFileSync(path)));

  await using serving = await startServing([url, "--write"], setting);
  await outputOf(["put", serving.url, "demo.raw", "b", "[2]"]);
  assert.equal((await cli(["diff", path, url], setting)).out, '~ demo.raw "b"\n    value[0]: 1 -> 2\n');
  assert.equal((await serving.interrupt()).code, 0);

  await fails(["inspect", `${database.url}#typo`], 3, /typo/, setting);
  const refused = await fails(["inspect", url.replace(database.password, "hunter2")], 3, /authentication/, setting);
  assert.doesNotMatch(refused, /hunter2/);
});
