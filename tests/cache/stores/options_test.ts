import assert from "node:assert/strict";
import { test } from "node:test";
import { fileStore, openCache } from "../../../cache/mod.ts";
import { postgresStore } from "../../../cache/stores/postgres.ts";

test("a PostgreSQL store is named by its host, database and schema alone", () => {
  for (
    const [url, place] of [
      ["postgres://ada:hunter2@db:5433/game?sslmode=verify-full", "db:5433/game"],
      ["postgresql://ada:hun@ter#2@one,two/game", "one,two/game"],
      ["postgres:///game?host=/run/postgresql&password=hunter2", "/game"],
      [new URL("postgres://ada:hunter2@[::1]"), "[::1]"],
    ]
  ) assert.equal(postgresStore(url, { schema: "eu" }).name, `postgres://${place} (schema "eu")`);
});

test("a URL that could show its password as a host is refused without being shown", () => {
  const urls = ["postgres://ada:hunter/2@db/game", "postgres://ada:hunter?2@db", "host=db password=hunter2", "a.cc"];
  for (const url of [...urls, "postgres://db/game#%", undefined as never]) {
    assert.throws(() => postgresStore(url), { name: "OptionError", message: /^(?!.*hunter).*percent-encoded/ });
  }
});

test("options that cannot work are refused by name", () => {
  const refused = {
    schema: ["", "nul\0", "é".repeat(32), "\ud800", 5],
    lockTimeoutMs: [0, NaN, Infinity],
    stallTimeoutMs: [-1, "5"],
    maxLogBytes: [0, 1.5],
    create: ["false"],
    shema: ["eu"],
  };
  for (const [option, values] of Object.entries(refused)) {
    for (const value of values) {
      const expected = { name: "OptionError", message: new RegExp(option) };
      assert.throws(() => postgresStore("postgres://db/game", { [option]: value }), expected);
    }
  }
});

test("a database's URL is never taken for a path, and its fragment names the schema", async () => {
  const url = "postgres://user:secret@127.0.0.1:1/game";
  for (const given of [url, new URL(url)]) {
    await assert.rejects(openCache(given, { documents: [] }), /^(?!.*secret).*use postgresStore/);
  }
  assert.match(postgresStore(`${url}#my%20saves`).name, /schema "my saves"/);
  assert.throws(() => postgresStore(`${url}#one`, { schema: "two" }), /that the URL names/);
  assert.throws(() => postgresStore(url, "one" as never), /options must be an object/);
});

test("a file store refuses an unknown option and a bad value", () => {
  assert.throws(() => fileStore("a.cc", { lockTimeout: 5 } as never), /did you mean lockTimeoutMs/);
  assert.throws(() => fileStore("a.cc", { lockTimeoutMs: -1 }), { name: "OptionError", option: "lockTimeoutMs" });
});
