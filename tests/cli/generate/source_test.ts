import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as fc from "fast-check";
import { preprocess } from "../../../cli/generate/preprocess.ts";
import type { Codec } from "../../../mod.ts";
import { SLOW } from "../../support/cli.ts";
import { fromHex, projectPath, temporaryFolder } from "../../support/files.ts";
import { fromFolder, fromText, load, writeFiles } from "./support.ts";

const record = (members: string, name = "A") => `[MessagePackObject] public class ${name} { ${members} }`;
const rewritten = (codec: Codec<unknown>, hex = "90") => codec.encode(codec.decode(fromHex(hex)).value).toHex();

test("what the source does not settle is an error with its line and its remedy", () => {
  const cases: [string, RegExp][] = [
    [record("\n[Key(0)] public Missing M;"), /^A\.M: Cannot find the type Missing; add its source/],
    [`class B {} ${record("\n[Key(0)] public B M;")}`, /B has no \[MessagePackObject\]; give its codec/],
    [`interface I {} ${record("\n[Key(0)] public I M;")}`, /I is abstract and has no \[Union\]/],
    [record("\n[Key(Other.Slot)] public int M;"), /constant Other\.Slot; add the source/],
    [record("const int X = Y, Y = X;\n[Key(X)] public int M;"), /constant X/],
    [record("[Key(0)] public int L;\n[Key(0)] public int M;"), /same key as L/],
    [record('[Key(0)] public int L;\n[Key("m")] public int M;'), /mixes integer and string keys/],
    [record("\npublic int M;"), /add \[Key\] or \[IgnoreMember\]/],
    [record("\n[Key(0), MessagePackFormatter(typeof(F))] public int M;"), /formatter F; give its codec/],
    [
      `\nclass F : IMessagePackFormatter<Guid> {} ${record("[Key(0)] public Guid L; [Key(1)] public Guid M;")}`,
      /has the formatter F for Guid/,
    ],
    [`class L : List<int> {} ${record("\n[Key(0)] public L M;")}`, /L is a collection/],
    [`\n${record("", "A : Outside")}`, /extends Outside, whose source was not given/],
    [`\n[Union(0, typeof(A))] ${record("")}`, /needs it to be abstract/],
    [`${record("")}\n[Union(0, typeof(A)), Union(1, typeof(A))] interface I {}`, /its class twice/],
    [record("[Key(0)] public int L;\n[Key(1)] public int int M;"), /Cannot read the C# here/],
    [`${record("[Key(0)] public int L;")}\n#if X`, /no #endif/],
    [`${record("[Key(0)] public G<int> L;")} ${record("\n[Key(0)] public G<List<T>> M;", "G<T>")}`, /without end/],
  ];
  for (const [text, message] of cases) {
    const [error, ...others] = fromText(text).problems.filter(({ severity }) => severity === "error");
    assert.match(error?.message ?? "no error", message);
    assert.deepEqual([error.path, error.line, others], ["a.cs", 3, []], text);
  }
});

test("a value that only running C# would give is no default, and the generator says so", async () => {
  const members = [
    "[Key(0)] public Guid M = Guid.NewGuid();",
    "static int count = 1; [Key(0)] public int M = count;",
    "[Key(0)] public int M = 1; public A() { Reset(); } void Reset() { Again(); } void Again() { M = 2; }",
    "[Key(0)] public int M = 1; public A() { if (Env.IsOn) M = 2; }",
    "[Key(0)] public int M = 1; public A() { Registry.Add(this); }",
    "[Key(0)] public int L; [Key(1)] public int M; public A(int l) { L = l; M = l * 2; }",
    "[Key(0)] public int L; [Key(1)] public int M => L + 1;",
  ];
  for (const member of members) {
    const translation = fromText(record(member));
    assert.match(translation.problems[0]?.message ?? member, /^A\.M has no default/);
    const { A } = await load(translation);
    assert.throws(() => A.decode(fromHex("90")), { code: "missing_member" });
  }
});

test("a reference may be null unless its annotation and its initialiser both say otherwise", async () => {
  const members = '[Key(0)] public string Set = ""; [Key(1)] public string? May; [Key(2)] public string Unset = null!;';
  const text = `#nullable enable\n${record(members)}\n#nullable restore\n${record(members, "B")}`;
  const { A, B } = await load(fromText(text));
  assert.deepEqual([rewritten(A, "93a0c0c0"), rewritten(B, "93c0c0c0")], ["93a0c0c0", "93c0c0c0"]);
  assert.throws(() => A.decode(fromHex("93c0c0c0")), { name: "CodecError" });
  assert.equal(rewritten((await load(fromText(text, { annotations: false }))).A, "93c0c0c0"), "93c0c0c0");
});

test("Unity's types are known, and a project's own of the same name comes first", async () => {
  const { A, Color, UnityEngineColor } = await load(fromText(`using UnityEngine; using Unity.Mathematics;
    namespace Game { ${record("", "Color")} ${
    record(`[Key(0)] public Vector2Int Cell = Vector2Int.up; [Key(1)] public float2 Speed = new float2(1);
      [Key(2)] public Color Own = new(); [Key(3)] public UnityEngine.Color Tint; [Key(4)] public AnimationCurve Curve;`)
  } }`));
  const [zero, one] = ["ca00000000", "ca3f800000"];
  assert.equal(rewritten(A), `9592d200000000d20000000192${one}${one}9094${zero.repeat(4)}c0`);
  assert.deepEqual([rewritten(Color), rewritten(UnityEngineColor).length], ["90", 42]);
});

test("the config picks resolvers and symbols, retires slots, and leaves types out", async () => {
  const text = `${
    record("[Key(0)] public Guid Id;\n#if EDITOR\n[Key(1)] public int Note = 1;\n#endif\n[Key(3)] int hidden = 7;")
  }
    ${record("[Key(0)] public Missing M;", "Broken")} ${record("[Key(0)] public Broken B;", "Holder")}
    [Union(0, typeof(A)), Union(1, typeof(Holder))] interface I {} class Plain { public int X { get; set; } = 2; }`;
  const resolvers = ["NativeGuidResolver", "StandardResolverAllowPrivate"] as const;
  const translation = fromText(text, { resolvers, symbols: ["EDITOR"], exclude: ["Broken"], retired: { A: [2] } });
  const { A, I, Holder } = await load(translation);
  const id = `c410${"00".repeat(16)}`;
  assert.deepEqual([rewritten(A), rewritten(I, "920090"), Holder], [`94${id}01c007`, `920094${id}01c007`, undefined]);
  assert.equal(A.decode(fromHex(`94${id}01a17807`)).readOnly, undefined);
  assert.ok(translation.problems.some(({ message }) => message === "I cannot read its arm Holder"));
  assert.match(fromText(text, { roots: ["A"] }).problems[0].message, /#if EDITOR hides/);
  assert.match(fromText(text, { roots: ["A"], retired: { A: [0] } }).problems.at(-1)!.message, /Key 0 is retired/);
  const plain = await load(fromText(text, { roots: ["Plain"], resolvers: ["ContractlessStandardResolver"] }));
  assert.deepEqual([Object.keys(plain), rewritten(plain.Plain, "80")], [["Plain"], "81a15802"]);
});

test("a project's settings apply to its files, and its build output is passed over", async () => {
  using folder = temporaryFolder();
  writeFiles(folder, {
    "Directory.Build.props": "<Project><PropertyGroup><Nullable>enable</Nullable></PropertyGroup></Project>",
    "game/Game.csproj": '<Project><ItemGroup><Using Include="Shared" /></ItemGroup></Project>',
    "game/A.cs": record('[Key(0)] public string Name = ""; [Key(1)] public Size Size = Size.Large;'),
    "game/obj/Copy.cs": record("[Key(0)] public Missing M;"),
    "Library/Size.cs": "namespace Shared; public enum Size { Small, Large }",
  });
  const { A } = await load(fromFolder(folder.file(".")));
  assert.equal(rewritten(A), "92a001");
  assert.throws(() => A.decode(fromHex("91c0")), { name: "CodecError" });
});

test("a file gives the same output however it was saved, or an error that names the cause", () => {
  const text = `// Épée\n#if true\n${record('[Key("é")]\npublic string M = @"a\nb";')}\n#endif\n`;
  const utf16 = Buffer.from(`\ufeff${text}`, "utf16le");
  const saved = [
    text,
    `\ufeff${text.replaceAll("\n", "\r\n")}`,
    text.replaceAll("\n", "\r"),
    utf16,
    Buffer.from(utf16).swap16(),
  ];
  const [clean, ...others] = [
    ...saved,
    Buffer.from(text.replace('"é"', '"\\u00e9"'), "latin1"),
    Buffer.from(text, "latin1"),
  ].map((content) => {
    using folder = temporaryFolder();
    writeFiles(folder, { "a.cs": content });
    return fromFolder(folder.file("a.cs"));
  });
  assert.match(others.pop()!.problems[0].message, /save the file as UTF-8/);
  assert.match(clean.text, /c\.slot\("é", .*default: "a\\nb"/);
  for (const other of others) assert.deepEqual(other, clean);
});

test("any text in a key or a default stays text", SLOW, async () => {
  const unit = fc.constantFrom(...'"\\`$ {}*/\n\r\u2028\u202e\0é', "😀", "__proto__", "), { default: ");
  const texts = [...new Set(await fc.sample(fc.string({ unit, maxLength: 8 }), { seed: 15, numRuns: 200 }))];
  const literal = (text: string) =>
    `"${text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)}"`;
  const members = texts.map((text, at) => `[Key(${literal(text)})] public string M${at} = ${literal(text)};`);
  const { A } = await load(fromText(record(members.join("\n"))));
  assert.deepEqual(Object.values(A.decode(fromHex("80")).value), texts);
  assert.deepEqual(A.shape.members.map(({ key }: { key: string }) => key), texts);
});

test("a condition holds when JavaScript's does, and every line keeps its number", () => {
  const { condition } = fc.letrec<{ condition: string }>((tie) => ({
    condition: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom("ON", "OFF", "true", "false"),
      tie("condition").map((inner) => `!(${inner})`),
      fc.tuple(tie("condition"), fc.constantFrom("||", "&&", "==", "!="), tie("condition")).map((parts) =>
        parts.join(" ")
      ),
    ),
  }));
  fc.assert(
    fc.property(condition, (text) => {
      const lines = preprocess(`#if ${text} // why\nyes\n  #else\nno\n#endif\nend`, "a.cs", ["ON"]).text.split("\n");
      const holds = new Function("ON", "OFF", `return ${text}`)(true, false);
      assert.deepEqual(lines, ["", holds ? "yes" : "", "", holds ? "" : "no", "", "end"]);
    }),
    { seed: 15, numRuns: 300 },
  );
});

test("damaged source gives problems, and never a crash", SLOW, () => {
  const files = ["Names", "Members", "Values"].map((name) =>
    readFileSync(projectPath(`vectors/generator-rules/src/${name}.cs`), "utf8")
  );
  fc.assert(
    fc.property(fc.constantFrom(...files), fc.nat(), fc.integer({ min: 1, max: 12 }), (text, at, length) => {
      const cut = at % text.length;
      assert.match(fromText(text.slice(0, cut) + text.slice(cut + length)).text, /^\/\/ Generated/);
    }),
    { seed: 15, numRuns: Number(process.env.RUNS ?? 10) },
  );
});
