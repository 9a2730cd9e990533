/** Exchanges stores with the real cultcache-py 0.3.0. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { c, defineDocument, openCache } from "../../../mod.ts";
import { temporaryFolder } from "../../support/files.ts";
import { installPython, runPython } from "../../support/python_peer.ts";

installPython();
const SLOW = { timeout: 60_000 };

const Effect = c.union("Effect", { heal: c.arm(0, c.slots("Heal", { amount: c.slot(0, c.float64) })), none: c.arm(5) });
const members = {
  title: c.slot(0, c.string),
  count: c.slot(2, c.int64, { default: 0n }),
  effects: c.slot(3, c.list(Effect), { default: [] }),
};
const lookups = { nameMember: "title", indexes: { count: "count" } } as const;
const Note = defineDocument("demo.note", c.slots("Note", members), lookups);
const Settings = defineDocument("demo.settings", c.slots("Settings", { volume: c.slot(0, c.int32) }), { global: true });
const documents = [Note, Settings];
const TYPES = `
fields = [("title", 0), ("count", 2, 0), ("effects", 3, [])]
note = define_database_entry_type("demo.note", fields, name="title", indexes={"count": "count"})
settings = define_database_entry_type("demo.settings", [("volume", 0)], global_document=True)
`;
const KEY = "nöte/🚫";
const value = {
  title: "é 🚫",
  count: 2n ** 53n + 1n,
  effects: [{ kind: "heal" as const, amount: 1 }, { kind: "none" as const }],
};
const PYTHON_VALUE = `{"title": "\\xe9 \\U0001f6ab", "count": 2**53 + 1, "effects": [[0, [1.0]], [5, []]]}`;
const PYTHON_KEY = `"n\\xf6te/\\U0001f6ab"`;

test("Python reads what we write, by key, name, index and as a global", SLOW, async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents });
  await Promise.all([cache.put(Note, KEY, value), cache.putGlobal(Settings, { volume: 7 })]);
  const program = `${TYPES}
cache = open_cache(note, settings)
found = [cache.get(note, ${PYTHON_KEY}), cache.get_by_name(note, "\\xe9 \\U0001f6ab"), cache.get_by_index(note, "count", str(2**53 + 1))]
print(json.dumps([[repr(one) == repr(${PYTHON_VALUE}) for one in found], cache.get_global(settings)]))`;
  assert.deepEqual(runPython(folder.file(), program), [[true, true, true], { volume: 7 }]);
});

test("we read what Python writes, and it is the bytes that we would write", SLOW, async () => {
  using folder = temporaryFolder();
  const program = `${TYPES}
cache = open_cache(note, settings)
cache.put(note, ${PYTHON_KEY}, ${PYTHON_VALUE})
cache.put_global(settings, {"volume": 3})`;
  runPython(folder.file(), program);
  await using cache = await openCache(folder.file(), { documents });
  assert.deepEqual([cache.get(Note, KEY), cache.getByName(Note, value.title)], [value, value]);
  assert.deepEqual([cache.getGlobal(Settings), cache.globalKey(Settings)], [{ volume: 3 }, "__global__"]);
  assert.deepEqual(cache.rawRecords(Note)[0].payload, Note.codec.encode(value));
  assert.deepEqual(cache.schemas().map(({ kind }) => kind), ["exact", "exact"]);
});

test("taking turns, neither side loses the other's records or a slot that only Python knows", SLOW, async () => {
  using folder = temporaryFolder();
  const newer =
    `note = define_database_entry_type("demo.note", [("title", 0), ("count", 2, 0), ("effects", 3, []), ("weight", 4, 0)])
other = define_database_entry_type("python.only", [("x", 0)])
cache = open_cache(note, other)
`;
  await using cache = await openCache(folder.file(), { documents });
  await cache.put(Note, "first", value);
  const version = cache.version(Note, "first");
  runPython(
    folder.file(),
    `${newer}cache.put(note, "theirs", {"title": "t", "count": 1, "effects": [], "weight": 2.0})
cache.put(other, "foreign", {"x": 1.0})`,
  );
  await assert.rejects(cache.delete(Note, "theirs"), { code: "read_only" });
  await cache.put(Note, "first", { title: "edited", count: 5n, effects: [] }, { ifVersion: version });
  const program =
    `${newer}print(json.dumps([repr(cache.get(note, "theirs")["weight"]), repr(cache.get(other, "foreign")), cache.get(note, "first")]))`;
  assert.deepEqual(runPython(folder.file(), program), ["2.0", "{'x': 1.0}", {
    title: "edited",
    count: 5,
    effects: [],
    weight: 0,
  }]);
});

test("Python reads a record that has C#'s id and members", SLOW, async () => {
  using folder = temporaryFolder();
  const Hashed = defineDocument("demo.note", Note.codec, { ...lookups, csharp: true });
  await using cache = await openCache(folder.file(), { documents: [Hashed] });
  await cache.put(Hashed, "k", value);
  const program = `${TYPES}
cache = open_cache(note)
print(json.dumps([cache.get(note, "k") == ${PYTHON_VALUE}, cache.get_envelope(note, "k").schema_id]))`;
  assert.deepEqual(runPython(folder.file(), program), [true, Hashed.schemaId]);
});
