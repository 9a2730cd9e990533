import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import {
  type AnyDocument,
  c,
  defineDocument,
  defineSchemaDocument,
  memoryStore,
  opaqueDocuments,
  openCache,
  readStore,
} from "../../mod.ts";
import { fromHex, temporaryFolder, toHex, upstreamFile } from "../support/files.ts";
import { Counter } from "../support/notes.ts";

const Entry = c.slots("Entry", { name: c.slot(0, c.string), value: c.slot(1, c.string, { default: "" }) });
const NamedEntry = defineDocument("tests.named_entry", Entry, { csharp: true, nameMember: "name" });
const NAMED_ID = "sha256:e7b97801b94190f3159012ede45b0069bb09ebf7920f7432c971bc86a0e08de8";

/** Opens a store whose one record was written as `stored`. */
async function reopened<T>(stored: Parameters<typeof defineDocument<T>>, value: T, ...documents: AnyDocument[]) {
  const store = memoryStore();
  const Stored = defineDocument(...stored);
  await using writer = await openCache(store, { documents: [Stored] });
  await writer.put(Stored, "k", value);
  return await openCache(store, { documents });
}

test("a document that matches a C# class is stored with C#'s id, hash and members", async () => {
  using folder = temporaryFolder();
  await using cache = await openCache(folder.file(), { documents: [NamedEntry] });
  await cache.put(NamedEntry, "k", { name: "a", value: "b" });
  const [, [entry], [record]] = decode(readFileSync(folder.file())) as unknown[][][];
  assert.deepEqual(entry.toSpliced(4, 1), [
    NAMED_ID,
    "tests.named_entry",
    "tests.named_entry.v1",
    "sha256:23150930afcc1d84f0cb3012ccc2debcb9b4685f62083033bbaab0083f1e832e",
    [NAMED_ID],
    [[0, "Name", "System.String", false, false, null, true, null], [
      1,
      "Value",
      "System.String",
      false,
      false,
      null,
      false,
      null,
    ]],
  ]);
  assert.equal(record[1], NAMED_ID);

  const Holder = c.slots("Holder", { name: c.slot(0, c.string), parent: c.slot(1, c.ref("tests.named_entry")) });
  const type = "GameCult.Caching.CultRecordRef<GameCult.Caching.Tests.BackingStoreTests+NamedTestEntry>";
  assert.equal(
    defineDocument("tests.reference_holder", Holder, { csharp: { parent: { type } } }).schemaId,
    "sha256:4ec0c52c7581c04777525af72f805b10705212ffd0138f3bff1eb4bcd1d0f23c",
  );
  assert.throws(() => defineDocument("x", Holder, { csharp: true }), { code: "bad_declaration", message: /x\.parent/ });
});

test("CLR type names follow from the codecs, unless they are given", () => {
  const codec = c.slots("All", {
    count: c.slot(0, c.nullable(c.int32)),
    text: c.slot(1, c.nullable(c.string)),
    data: c.slot(2, c.bytes),
    stats: c.slot(4, c.map(c.guid, c.list(c.slots("Game.Stat", {})))),
    rarity: c.slot(5, c.enum("Game.Item+Rarity", c.uint8, {})),
    ids: c.slot(6, c.list(c.ref("x"))),
  });
  const ids = { name: 'ID"s\u0001', type: "System.String[]", many: true };
  const { members, canonicalSchemaJson } = defineDocument("x", codec, { csharp: { ids } }).description;
  assert.deepEqual(members.map(({ slot, memberName, typeName, isMany }) => [slot, memberName, typeName, isMany]), [
    [0, "Count", "System.Nullable<System.Int32>", false],
    [1, "Text", "System.String", false],
    [2, "Data", "System.Byte[]", false],
    [
      4,
      "Stats",
      "System.Collections.Generic.Dictionary<System.Guid, System.Collections.Generic.List<Game.Stat>>",
      false,
    ],
    [5, "Rarity", "Game.Item+Rarity", false],
    [6, ids.name, ids.type, true],
  ]);
  assert.ok(canonicalSchemaJson!.includes('"name":"ID\\"s\u0001"'));
});

test("drift is reported by slot, and only a record that is written takes the new id", async () => {
  const Old = c.slots("Old", { title: c.slot(0, c.string), retired: c.slot(1, c.bool), owner: c.slot(2, c.string) });
  const New = defineDocument(
    "demo.x",
    c.slots("New", {
      heading: c.slot(0, c.string),
      owner: c.slot(2, c.ref("demo.user")),
      added: c.slot(3, c.int32, { default: 7 }),
    }, { retired: [1] }),
    { csharp: { owner: { type: "System.String" } } },
  );
  await using cache = await reopened(["demo.x", Old, { csharp: true }], { title: "t", retired: true, owner: "u" }, New);
  const [{ kind, document, recordCount, differences }] = cache.schemas();
  assert.deepEqual([kind, document, recordCount], ["compatible_drift", New, 1]);
  assert.deepEqual(differences.map(({ code, slot }) => [code, slot]), [
    ["compatible_schema_id_drift", undefined],
    ["content_hash_drift", undefined],
    ["gained_reference_semantics", 2],
    ["defaulted_missing_slot", 3],
    ["ignored_extra_slot", 1],
  ]);
  const kinds: string[] = [];
  cache.watch(({ changes }) => kinds.push(...changes.map(({ kind }) => kind)));
  assert.deepEqual(await cache.update(New, "k", (now) => now!), { heading: "t", owner: "u", added: 7 });
  assert.deepEqual([kinds, cache.schemas().map(({ schemaId, kind }) => [schemaId, kind])], [["updated"], [[
    New.schemaId,
    "exact",
  ]]]);
});

test("a member whose type or role has changed refuses the open, as in C#", async () => {
  const value = { name: "a", value: "b" };
  for (
    const [options, message] of [
      [{ csharp: { value: { type: "System.Object" } }, nameMember: "name" }, /slot 1 .* typeName "System.Object"/],
      [{ csharp: true, version: "v0" }, /slot 0 .* isName/],
      [{ csharp: true, version: "v0", nameMember: "name", indexes: { v: "value" } }, /slot 1 .* indexAlias "v"/],
    ] as const
  ) {
    const opening = reopened(["tests.named_entry", Entry, options], value, NamedEntry);
    await assert.rejects(opening, { code: "incompatible_schema", message });
  }
});

test("an incompatible schema that arrives later is reported and kept, and no read passes it off as absent", async () => {
  const store = memoryStore();
  const Other = defineDocument("tests.named_entry", Counter.codec, { csharp: true });
  const reported = Promise.withResolvers<unknown>();
  await using cache = await openCache(store, { documents: [NamedEntry], onError: reported.resolve });
  await using other = await openCache(store, { documents: [Other] });
  await other.put(Other, "k", { count: 1 });
  assert.match(String(await reported.promise), /Cannot read "tests.named_entry" .* typeName "System.Int32"/);
  await assert.rejects(cache.put(NamedEntry, "k", { name: "", value: "" }), { code: "key_conflict" });
  for (
    const read of [
      () => cache.getAll(NamedEntry),
      () => cache.get(NamedEntry, "k"),
      () => cache.getByName(NamedEntry, ""),
    ]
  ) {
    assert.throws(read, { code: "incompatible_schema" });
  }
  assert.deepEqual([cache.get(NamedEntry, "other"), cache.schemas()[0].kind], [undefined, "incompatible"]);
});

test("a record goes to the type with its id, then one that lists it, one that it lists, and one of its name", async () => {
  const type = (name: string, schemaId: string, ...compatibleSchemaIds: string[]) =>
    defineDocument(name, Counter.codec, { schemaId, compatibleSchemaIds });
  const [owner, lister, listed, namesake] = [
    type("a", "id"),
    type("b", "b", "id"),
    type("c", "c"),
    type("stored", "d"),
  ];
  const open = (...documents: AnyDocument[]) =>
    reopened(["stored", Counter.codec, { schemaId: "id", compatibleSchemaIds: ["c"] }], { count: 1 }, ...documents);
  for (const documents of [[namesake, listed, owner], [namesake, listed, lister], [namesake, listed], [namesake], []]) {
    await using cache = await open(...documents);
    assert.equal(cache.schemas()[0].document, documents.at(-1));
  }
  await assert.rejects(open(namesake, type("stored", "e")), { code: "incompatible_schema", message: /2 documents/ });
});

const PROFILE = {
  type: "object",
  properties: {
    name: { type: "string" },
    level: { type: "number" },
    tags: { type: "array", items: { type: "string" } },
  },
  required: ["name"],
};
type Profile = { name: string; level?: number; tags?: string[] };

test("a JSON Schema document is a map that is checked both ways, and keeps properties that it does not list", async () => {
  const options = { nameMember: "name", indexes: { level: "level" } } as const;
  const Profile = await defineSchemaDocument<Profile>("demo.profile", PROFILE, options);
  const store = memoryStore();
  await using cache = await openCache(store, { documents: [Profile] });
  await cache.put(Profile, "a", { name: "Ada", level: 1.5, tags: undefined });
  assert.equal(toHex(cache.rawRecords()[0].payload), toHex(encode({ name: "Ada", level: 1.5 })));
  assert.equal((await readStore(store)).catalog[0].canonicalSchemaJson, JSON.stringify(PROFILE));

  await cache.putRaw(Profile, "b", encode({ name: "Bo", level: 2, more: [1] }, { forceIntegerToFloat: true }));
  await cache.update(Profile, "b", (now) => ({ ...now!, name: "Bea" }));
  assert.deepEqual(cache.getByIndex(Profile, "level", 2), { name: "Bea", level: 2, more: [1] });
  assert.deepEqual([cache.getByName(Profile, "Ada")?.level, Profile.indexes[0].numeric], [1.5, true]);

  await cache.putRaw(Profile, "nil", encode({ name: "Nil", level: undefined, more: null }));
  assert.deepEqual(cache.get(Profile, "nil"), { name: "Nil", more: null });
  await assert.rejects(cache.put(Profile, "nil", { name: "Nil", level: null as never }), { path: ["level"] });

  const refusal = { name: "CodecError", code: "invalid_value", path: ["tags", 1], message: /must be string/ };
  await assert.rejects(cache.put(Profile, "c", { name: "", tags: ["x", 5 as never] }), refusal);
  await assert.rejects(cache.put(Profile, "c", { name: "", level: NaN }), { path: ["level"] });
  const cyclic: Record<string, unknown> = { name: "" };
  cyclic.one = cyclic.other = cyclic;
  await assert.rejects(cache.put(Profile, "c", cyclic as Profile), { code: "too_deep" });
  await cache.replicate([{ document: Profile, key: "c", record: { payload: encode({}), storedAt: "then" } }]);
  assert.throws(() => cache.get(Profile, "c"), { code: "unreadable", message: /required property 'name'/ });
  await assert.rejects(cache.delete(Profile, "c"), { code: "read_only" });
});

test("a write does not drop a property that its JSON Schema does not list, unless it says so", async () => {
  const pet = { type: "object", properties: { name: {} } };
  const scores = { type: "object", properties: {}, additionalProperties: { type: "number" } };
  const Older = await defineSchemaDocument("demo.owner", { type: "object", properties: { pet, scores } });
  await using cache = await openCache(memoryStore(), { documents: [Older] });
  await cache.putRaw(Older, "k", encode({ pet: { name: "Rex", age: 3 }, scores: { a: 1 }, title: "Dr" }));
  for (
    const [write, message] of [
      [() => cache.put(Older, "k", {}), /"title"/],
      [() => cache.putRaw(Older, "k", encode({ title: "Dr", pet: {} })), /"pet.age"/],
      [() => cache.update(Older, "k", (owner) => (delete owner!.title, owner!)), /"title"/],
    ] as const
  ) await assert.rejects(write(), { code: "would_drop_slots", message });
  await cache.update(Older, "k", () => ({ scores: {}, title: undefined as never }));
  assert.deepEqual(cache.get(Older, "k"), { scores: {} });
});

test("each JSON Schema dialect is read by its own rules, and a bad schema is refused", async () => {
  const pair = [{ type: "string" }, { type: "number" }];
  for (
    const schema of [
      { $schema: "http://json-schema.org/draft-07/schema#", items: pair },
      { $schema: "https://json-schema.org/draft/2019-09/schema", items: pair },
      { prefixItems: pair },
    ]
  ) {
    const { codec } = await defineSchemaDocument<unknown[]>("demo.pair", schema);
    assert.equal(toHex(codec.encode(["a", 1])), "92a16101");
    assert.throws(() => codec.encode(["a", "b"]), { path: [1] });
  }
  for (const schema of [{ type: "text" }, { $async: true }, null as never]) {
    await assert.rejects(defineSchemaDocument("demo.bad", schema), { code: "bad_declaration" });
  }
  for (const member of ["tags", "absent"]) {
    await assert.rejects(defineSchemaDocument("demo.bad", PROFILE, { indexes: { member } }), {
      code: "bad_declaration",
    });
  }
});

const persona = upstreamFile("real-stores/ts-v1-persona.cc");
test("a store of upstream's TypeScript is read with the schema in its catalog", { skip: persona.skip }, async () => {
  const { catalog: [entry], records: [{ key, payload }] } = await readStore(persona.path);
  const Persona = await defineSchemaDocument(entry.schemaName, JSON.parse(entry.canonicalSchemaJson!));
  await using cache = await openCache(persona.path, { documents: [Persona] });
  const withoutNulls = (value: unknown) => JSON.stringify(value, (_, item) => item ?? undefined);
  assert.equal(withoutNulls(cache.get(Persona, key)), withoutNulls(decode(payload)));
});

test("a store is served with no codecs, and a put that has fewer slots is still refused", async () => {
  using folder = temporaryFolder();
  const text = new Uint8Array(Buffer.from('{"python":true}'));
  const catalog = [["new", "demo.x", "v2", "", "", ["new", "old"], [[0, "Title"]]], ["json", "demo.x"]];
  const records = [["a", "old", "t", fromHex("92 01 ca3f800000")], ["b", "json", "t", text]];
  writeFileSync(folder.file(), encode(["cultcache.store.v1", catalog, records]));
  const contents = await readStore(folder.file());
  assert.deepEqual([contents.format, contents.catalog[0].members[0].memberName], ["cultcache.store.v1", "Title"]);
  const [Slots, Json] = opaqueDocuments(contents.catalog);
  await using cache = await openCache(folder.file(), { documents: [Slots, Json] });
  assert.deepEqual([cache.get(Slots, "a"), cache.get(Json, "b")], [records[0][3], text]);
  await assert.rejects(cache.putRaw(Slots, "a", fromHex("9101")), { code: "would_drop_slots", message: /slot 1/ });
  await assert.rejects(cache.putRaw(Json, "b", "{}" as never), { name: "CodecError" });
  await Promise.all([cache.putRaw(Slots, "a", fromHex("920203")), cache.putRaw(Json, "b", fromHex("7b7d"))]);
  assert.deepEqual(new Set((await readStore(folder.file())).catalog), new Set(contents.catalog));
});

test("a union is a document, and is looked up by its kind and by its arms' members", async () => {
  const title = c.slot(0, c.string);
  const Loot = defineDocument(
    "demo.loot",
    c.union("Loot", {
      sword: c.arm(0, c.slots("Sword", { title, edge: c.slot(1, c.int32), rune: c.slot(2, c.ref("demo.loot")) })),
      gem: c.arm(1, c.slots("Gem", { title, edge: c.slot(1, c.string), carats: c.slot(2, c.float32) })),
    }),
    { nameMember: "title", indexes: { kind: "kind", carats: "carats" }, csharp: true },
  );
  await using cache = await openCache(memoryStore(), { documents: [Loot] });
  await cache.put(Loot, "s", { kind: "sword", title: "Sting", edge: 3, rune: "g" });
  await cache.put(Loot, "g", { kind: "gem", title: "Opal", edge: "round", carats: 0.1 });
  assert.equal(cache.getByName(Loot, "Sting")?.kind, "sword");
  assert.equal(cache.getByIndex(Loot, "kind", "gem")?.title, "Opal");
  assert.equal(cache.getByIndex(Loot, "carats", 0.1)?.title, "Opal");
  assert.deepEqual(cache.referencesTo(Loot, "g"), [{ role: "rune", key: "s", document: Loot }]);
  assert.deepEqual(Loot.description.members.map(({ memberName }) => memberName), ["Title"]);
  assert.throws(() => defineDocument("x", Loot.codec, { indexes: { edge: "edge" } }), { code: "bad_declaration" });
});

test("a store whose catalog has a member at another slot is refused, naming it", async () => {
  const int = (slot: number) => c.slot(slot, c.int32, { default: 0 });
  const purse = (members: Record<string, ReturnType<typeof int>>, options: object = { csharp: true }) =>
    defineDocument("demo.purse", c.slots("Purse", members), options);
  const [Old, store] = [purse({ goldCoins: int(0), gems: int(1) }), memoryStore()];
  await using cache = await openCache(store, { documents: [Old] });
  await cache.put(Old, "a", { goldCoins: 1000, gems: 1 });
  for (const options of [{ csharp: true }, {}, { csharp: true, schemaId: Old.schemaId }]) {
    await assert.rejects(openCache(store, { documents: [purse({ gems: int(0), gold_coins: int(1) }, options)] }), {
      code: "incompatible_schema",
      message: /"Gems" is stored in slot 1, but declared in slot 0; "GoldCoins" is stored in slot 0/,
    });
  }
  const Renamed = purse({ coins: int(0), gems: int(1), dust: int(2) });
  await using renamed = await openCache(store, { documents: [Renamed] });
  assert.deepEqual(renamed.get(Renamed, "a"), { coins: 1000, gems: 1, dust: 0 });
});
