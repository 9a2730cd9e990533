/** Writes the model as a TypeScript module. changes.ts reads that back, and relies on each member starting a line. */

import { dirname, isAbsolute, relative, resolve } from "node:path";
import { capitalised } from "../../cache/enum_names.ts";
import { after, type Code, integer, layOut, literal, object, type Vocabulary } from "./literals.ts";
import { inert, lowered, memberNames, Names, propertyKey, quote } from "./naming.ts";
import { ifKnown, type Place, type Problem } from "./problems.ts";
import { displayName, simpleName, type Type } from "./types.ts";
import { admitsNil, type Body, type Declared, type Document, isOpen, LEAF_TYPES, type Wire } from "./wire.ts";

/** The first line of every output. */
export const HEADER =
  "// Generated from C# by `cultwire generate`. Do not edit it: change the C#, and generate it again.";

const CODECS = "@cultwire/core/codec";
/** Both entry points load in a web page too. */
const DOCUMENTS = "@cultwire/core/client";
const GLOBALS = ["Map", "Set", "Uint8Array", "ReturnType", "TypeError"];
/** The leaves whose values have no text that an index could hold. */
const NOT_INDEXABLE = /^(bytes|dateTime|nativeDateTime|dateTimeOffset)$/;

type RecordBody = Extract<Body, { slots: unknown }>;

function keyText(key: number | string): string {
  return typeof key === "string" ? quote(key) : String(key);
}

function isIndexable(wire: Wire): boolean {
  if (wire.kind === "nullable") return isIndexable(wire.parts[0]);
  if (wire.kind === "leaf") return !NOT_INDEXABLE.test(wire.codec);
  return wire.kind === "declared" ? "labels" in wire.target.body! : wire.kind === "ref";
}

/** The reference that a member is, holds a collection of, or is keyed by. */
function referenceIn(wire: Wire): Extract<Wire, { kind: "ref" }> | undefined {
  const held = wire.kind === "nullable" ? wire.parts[0] : wire;
  return [held, ...["list", "set", "map"].includes(held.kind) ? [held.parts[0]] : []].find((each) =>
    each.kind === "ref"
  );
}

class Emitter implements Vocabulary {
  readonly problems: Problem[] = [];
  readonly #names: Names;
  readonly #arms: Set<Declared>;
  readonly #started = new Set<Declared>();
  readonly #written = new Set<Declared>();
  readonly #blocks: string[][] = [];
  readonly #imports = new Map<string, Map<string, { local: string; isType: boolean }>>();
  /** The names of the generic type being written: for each parameter its type and its codec. */
  #parameters = new Map<string, { type: string; codec: string }>();
  #generic: { declared: Declared; self: string } | undefined;
  #arrayHelper: string | undefined;
  readonly #local = new Map<string, string>();

  constructor(readonly declarations: readonly Declared[], isBuiltIn: (type: Type) => boolean, readonly out: string) {
    this.#names = new Names(declarations, isBuiltIn);
    this.#arms = new Set(
      declarations.flatMap(({ body }) => body!.kind === "union" ? body!.arms.map(({ target }) => target) : []),
    );
  }

  name(declared: Declared): string {
    return this.#names.of(declared);
  }

  members(declared: Declared): string[] {
    const body = declared.body!;
    const names = "labels" in body ? [...body.labels.keys()] : (body as RecordBody).slots.map(({ name }) => name);
    return memberNames(names, this.#arms.has(declared) ? ["kind"] : []);
  }

  value(name: string): string {
    return GLOBALS.includes(name) ? this.#names.global(name) : this.#import(CODECS, name, false);
  }

  text(): string {
    const sorted = this.declarations.toSorted((a, b) => this.name(a) < this.name(b) ? -1 : 1);
    for (const declared of sorted) this.#visit(declared);
    for (const each of sorted) if (each.document) this.#blocks.push(this.#document(each, each.document));
    const imports = [...this.#imports].flatMap(([module, names]) => {
      const items = [...names].sort(([a], [b]) => a.toLowerCase() < b.toLowerCase() ? -1 : 1)
        .map(([name, { local, isType }]) => `${isType ? "type " : ""}${name}${local === name ? "" : ` as ${local}`}`);
      const path = isAbsolute(module) ? relative(dirname(resolve(this.out)), module).replaceAll("\\", "/") : undefined;
      const from = quote(path === undefined ? module : path.startsWith("../") ? path : `./${path}`);
      return layOut({ open: "import {", items: module === CODECS ? ["c", ...items] : items, close: `} from ${from};` });
    });
    const header = [HEADER, "// deno-fmt-ignore-file"];
    return `${[header, imports, ...this.#blocks].map((lines) => lines.join("\n")).join("\n\n")}\n`;
  }

  #warn(message: string, place: Place): void {
    this.problems.push({ severity: "warning", message, ...place });
  }

  #import(module: string, name: string, isType: boolean): string {
    const names = this.#imports.getOrInsertComputed(module, () => new Map());
    const entry = names.getOrInsertComputed(name, () => ({ local: this.#names.fresh(name), isType }));
    entry.isType &&= isType;
    return entry.local;
  }

  #libraryType(name: string): string {
    return this.#import(CODECS, name, true);
  }

  /** A name for use inside generic functions, which hides nothing at the top level. */
  #localName(name: string): string {
    return this.#local.getOrInsertComputed(name, () => this.#names.fresh(name));
  }

  /** Writes what a declaration uses, and then the declaration. What is part of a cycle is reached through `c.lazy`. */
  #visit(declared: Declared): void {
    const body = declared.body!;
    const isWaiting = (each: Declared): boolean => this.#started.has(each) && !this.#written.has(each);
    // A union takes its arms as they are, so it has to come after them.
    if (this.#started.has(declared) || (body.kind === "union" && body.arms.some(({ target }) => isWaiting(target)))) {
      return;
    }
    this.#started.add(declared);
    for (const used of declared.uses) this.#visit(used);
    const comment = `/** C#'s \`${inert(declared.type.name + displayName(declared.type).replace(/^[^<]*/, ""))}\`. */`;
    this.#blocks.push([comment, ...this.#declaration(declared, body)]);
    this.#written.add(declared);
  }

  type(wire: Wire): string {
    const parts = wire.parts.map((part) => this.type(part));
    const generic = (name: string): string => parts.length > 0 ? `${name}<${parts.join(", ")}>` : name;
    switch (wire.kind) {
      case "leaf": {
        const name = LEAF_TYPES.get(wire.codec)!;
        return GLOBALS.includes(name) ? this.value(name) : /^[A-Z]/.test(name) ? this.#libraryType(name) : name;
      }
      case "nullable":
        return `${parts[0]} | null`;
      case "list":
      case "array":
        return parts[0].endsWith("| null") ? `(${parts[0]})[]` : `${parts[0]}[]`;
      case "set":
      case "map":
        return generic(this.value(capitalised(wire.kind)));
      case "tuple":
        return `[${parts.join(", ")}]`;
      case "grid":
        return generic(this.#libraryType("Grid"));
      case "ref":
        return "string | null";
      case "declared":
        return generic(this.name(wire.target));
      case "imported": {
        const codec = generic(`typeof ${this.#import(wire.module, wire.name, false)}`);
        return `${this.#libraryType("Infer")}<${parts.length > 0 ? `${this.value("ReturnType")}<${codec}>` : codec}>`;
      }
      case "parameter":
        return this.#parameters.get(wire.name)!.type;
    }
  }

  #codec(wire: Wire): string {
    const parts = wire.parts.map((part) => this.#codec(part));
    const applied = (name: string): string => parts.length > 0 ? `${name}(${parts.join(", ")})` : name;
    switch (wire.kind) {
      case "leaf":
        return `c.${wire.codec}`;
      case "array":
        return applied(this.#arrayOf());
      case "grid":
        return `c.grid(${parts[0]}${wire.rank > 2 ? `, ${wire.rank}` : ""})`;
      case "ref":
        return `c.ref(${wire.targets.map((target) => target === null ? "null" : quote(target)).join(", ")})`;
      case "declared": {
        if (wire.target === this.#generic?.declared) return `c.lazy(() => ${this.#generic.self})`;
        const codec = applied(this.name(wire.target));
        return this.#written.has(wire.target) ? codec : `c.lazy(() => ${codec})`;
      }
      case "imported":
        return applied(this.#import(wire.module, wire.name, false));
      case "parameter":
        return this.#parameters.get(wire.name)!.codec;
      default:
        return applied(`c.${wire.kind}`);
    }
  }

  #arrayOf(): string {
    if (this.#arrayHelper) return this.#arrayHelper;
    const [name, Codec] = [this.#arrayHelper = this.#names.fresh("arrayOf"), this.#libraryType("Codec")];
    this.#blocks.push([
      `function ${name}<T>(item: ${Codec}<T>): ${Codec}<T[]> {`,
      "  if (item.shape !== c.uint8.shape) return c.list(item);",
      `  throw new ${
        this.value("TypeError")
      }("C# writes a byte[] as a bin, so use this type with byte in a C# member");`,
      "}",
    ]);
    return name;
  }

  #declaration(declared: Declared, body: Body): string[] {
    const name = this.name(declared);
    if ("labels" in body) {
      const type = LEAF_TYPES.get(body.codec)!;
      const [values, labels] = [this.#names.fresh(`${lowered(name)}Values`), this.members(declared)];
      const table = object([...body.labels.values()].map((value, at) => [labels[at], integer(value, body.codec)]));
      const Codec = this.#libraryType(body.kind === "enum" ? "EnumCodec" : "FlagsCodec");
      const open = `export const ${name}: ${Codec}<${name}, typeof ${values}> = c.${body.kind}(`;
      return [
        `export type ${name} = ${type};`,
        ...layOut(after(`const ${values} = `, table), "", " as const;", true),
        ...layOut({ open, items: [quote(name), `c.${body.codec}`, values], close: ");" }),
      ];
    }
    const Codec = this.#libraryType("Codec");
    this.#parameters = new Map((isOpen(declared.type) ? declared.type.args : []).map(({ name }) => [
      name,
      { type: this.#localName(name), codec: this.#localName(`${lowered(name)}Codec`) },
    ]));
    const parameters = [...this.#parameters.values()];
    this.#generic = parameters.length > 0 ? { declared, self: this.#localName("self") } : undefined;
    const type = this.#generic ? `${name}<${parameters.map(({ type }) => type).join(", ")}>` : name;
    const { written, members, options } = body.kind === "union"
      ? this.#union(type, body)
      : this.#record(declared, type, body);
    const make = (start: string, indent: string): string[] => [
      `${indent}${start}: ${Codec}<${type}> = c.${body.kind}(${quote(name)}, {${
        members.length > 0 ? "" : `}${options});`
      }`,
      ...members.flatMap((member) => layOut(member, `${indent}  `, ",")),
      ...members.length > 0 ? [`${indent}}${options});`] : [],
    ];
    const unused = parameters.filter(({ codec }) => !JSON.stringify(members).includes(codec));
    const lint = unused.length > 0 ? ["// deno-lint-ignore no-unused-vars"] : [];
    if (!this.#generic) return [...written, ...make(`export const ${name}`, "")];
    const signature = parameters.map(({ type, codec }) => `${codec}: ${Codec}<${type}>`).join(", ");
    return [
      ...written,
      ...lint,
      `export function ${type}(${signature}): ${Codec}<${type}> {`,
      ...make(`const ${this.#generic.self}`, "  "),
      `  return ${this.#generic.self};`,
      "}",
    ];
  }

  #union(
    type: string,
    { arms }: Extract<Body, { kind: "union" }>,
  ): { written: string[]; members: Code[]; options: string } {
    const names = arms.map(({ target }) => this.name(target));
    const cases = names.map((name) => `\n  | ({ kind: ${quote(name)} } & ${name})`).join("");
    return {
      written: [`export type ${type} =${cases || " never"};`],
      members: arms.map(({ key }, at) => `${propertyKey(names[at])}: c.arm(${key}, ${names[at]})`),
      options: "",
    };
  }

  #record(declared: Declared, type: string, body: RecordBody): { written: string[]; members: Code[]; options: string } {
    const names = this.members(declared);
    const written: string[] = [];
    const members = body.slots.map((slot, at): Code => {
      const { wire, missing, place } = slot;
      const label = `${slot.owner}.${slot.name}`;
      if (names[at] !== lowered(slot.name)) {
        this.#warn(`${label} is called ${names[at]} here, since ${lowered(slot.name)} is taken`, place);
      }
      const start = `${propertyKey(names[at])}: c.slot(${keyText(slot.key)}, ${this.#codec(wire)}`;
      const value = missing && ifKnown(() => literal(missing, wire, this));
      if (value === undefined && !slot.isRequired && !this.#generic) {
        const outcome = admitsNil(wire) ? "read as null" : "are refused";
        written.push(`  /** It has no default, since only C# can work that out. Bytes that lack it ${outcome}. */`);
        this.#warn(`${label} has no default, since only C# can work it out; bytes that lack it ${outcome}`, place);
      }
      written.push(`  ${propertyKey(names[at])}: ${this.type(wire)};`);
      return value === undefined || value === "null"
        ? `${start})`
        : { open: `${start}, {`, items: [after("default: ", value)], close: "})" };
    });
    return {
      written: members.length > 0 ? [`export interface ${type} {`, ...written, "}"] : [`export type ${type} = object;`],
      members,
      options: body.retired.length > 0 ? `, { retired: [${body.retired.map(keyText).join(", ")}] }` : "",
    };
  }

  #document(declared: Declared, document: Document): string[] {
    const [body, { slots }] = [declared.body!, document];
    const names = body.kind === "union" ? memberNames(slots.map(({ name }) => name), ["kind"]) : this.members(declared);
    // A member that every arm happens to declare would be taken for the base's.
    const [shared = [], ...others] = body.kind === "union" ? body.arms.map(({ target }) => this.members(target)) : [];
    const csharp = shared.filter((name) => !names.includes(name) && others.every((arm) => arm.includes(name)))
      .map((name): [string, Code] => [name, "false"]);
    const indexes: [string, Code][] = [];
    let nameMember: string | undefined;
    for (const [at, { name, wire, place }] of slots.entries()) {
      const listed = document.members.get(name);
      const reference = referenceIn(wire);
      const details: [string, string | false][] = !listed ? [] : [
        ["name", capitalised(names[at]) !== name && quote(name)],
        ["type", quote(listed.type)],
        ["slot", body.kind === "keyed" && String(listed.slot)],
        [
          "target",
          (reference !== undefined || listed.target !== false) &&
          (listed.target ? quote(listed.target) : String(listed.target)),
        ],
        ["many", listed.many && "true"],
      ];
      csharp.push([
        names[at],
        listed ? object(details.filter((detail): detail is [string, string] => detail[1] !== false)) : "false",
      ]);
      if (!listed || (!listed.isName && !listed.index)) continue;
      if (listed.isName && isIndexable(wire)) nameMember ??= names[at];
      if (listed.index && (isIndexable(wire) || reference)) indexes.push([listed.index, quote(names[at])]);
      else if (!isIndexable(wire)) {
        this.#warn(
          `${simpleName(declared.type)}.${name} cannot be looked up here, since its type has no index text`,
          place,
        );
      }
    }
    const name = this.name(declared);
    const [define, type] = [
      this.#import(DOCUMENTS, "defineDocument", false),
      this.#import(DOCUMENTS, "DocumentType", true),
    ];
    return [
      `/** The \`[CultDocument]\` of {@linkcode ${name}}. */`,
      `export const ${this.#names.fresh(`${name}Document`)}: ${type}<${name}> = ${define}(${
        quote(document.name)
      }, ${name}, {`,
      `  version: ${quote(document.version)},`,
      ...document.isGlobal ? ["  global: true,"] : [],
      ...nameMember ? [`  nameMember: ${quote(nameMember)},`] : [],
      ...indexes.length > 0 ? layOut(after("indexes: ", object(indexes)), "  ", ",") : [],
      ...layOut(after("csharp: ", object(csharp)), "  ", ",", true),
      "});",
    ];
  }
}

/** The module's text, and warnings about what it lacks. `out` is where it will be saved. */
export function emit(
  declarations: readonly Declared[],
  isBuiltIn: (type: Type) => boolean,
  out: string,
): { text: string; problems: Problem[] } {
  const emitter = new Emitter(declarations, isBuiltIn, out);
  return { text: emitter.text(), problems: emitter.problems };
}
