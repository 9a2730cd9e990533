import assert from "node:assert/strict";
import { test } from "node:test";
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
