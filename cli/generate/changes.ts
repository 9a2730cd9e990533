/** Compares two outputs of the generator, and says what their difference means for data that is already stored. */

/** A difference. One that is `unsafe` misreads or refuses stored data; a `caution` does so only in some cases. */
export interface Change {
  readonly severity: "unsafe" | "caution";
  readonly message: string;
}

/** A declaration as its lines give it. */
interface Outline {
  readonly kind: string;
  /** Members, arms or enum values: the name and the codec under each key. */
  readonly entries: { readonly name: string; readonly key: string; readonly codec: string }[];
  retired: string[];
}

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const RECORD = new RegExp(String.raw`^ *(?:export )?const .* = c\.(slots|keyed|union)\("([^"]+)", \{`);
const MEMBER = new RegExp(
  String.raw`^ +(\S+): c\.(?:slot|arm)\((-?\d+|${STRING}), (.*?)(?:, \{(?: default: .*)?|\),)$`,
);
const ENUM =
  /^export type (\S+) = (?:number|bigint);\nconst \S+ = \{\n?((?: .*\n)*)\} as const;\n[^;]*c\.(u?int\d+),/gm;
const DOCUMENT = new RegExp(String.raw`^export const (\S+): .* = \S+\((${STRING}), (\S+), \{\n((?: .*\n)*)`, "gm");
const CSHARP_TYPE = new RegExp(String.raw`^    (\S+): \{\s+(?:name: ${STRING},\s+)?type: (${STRING})`, "gm");

/** Each integer's range holds those of the ones that it lists. */
const WIDER: Record<string, string> = {
  "c.int16": "c.int8 c.uint8",
  "c.uint16": "c.uint8",
  "c.int32": "c.int8 c.uint8 c.int16 c.uint16",
  "c.uint32": "c.uint8 c.uint16",
  "c.int64": "c.int8 c.uint8 c.int16 c.uint16 c.int32 c.uint32",
  "c.uint64": "c.uint8 c.uint16 c.uint32",
  "c.float64": "c.float32",
};

function outlinesOf(text: string): Map<string, Outline> {
  const outlines = new Map<string, Outline>();
  let current: Outline | undefined;
  for (const line of text.split("\n")) {
    const [record, member, retired] = [
      RECORD.exec(line),
      MEMBER.exec(line),
      /\}, \{ retired: \[(.*)\] \}\);$/.exec(line),
    ];
    if (record) outlines.set(record[2], current = { kind: record[1], entries: [], retired: [] });
    if (member) current?.entries.push({ name: member[1], key: member[2], codec: member[3] });
    else if (retired && current) current.retired = retired[1].match(new RegExp(`\\d+|${STRING}`, "g")) ?? [];
  }
  for (const [, name, lines, codec] of text.matchAll(ENUM)) {
    const entries = [...lines.matchAll(/^ +(\S+): (-?\d+)/gm)].map(([, name, key]) => ({
      name,
      key,
      codec: `c.${codec}`,
    }));
    outlines.set(name, { kind: "enum", entries, retired: [] });
  }
  return outlines;
}

/** A codec's expression as a tree. `c.lazy` is left out, since it only depends on the order of the declarations. */
interface Expression {
  readonly name: string;
  readonly args: Expression[];
}

function parseCodec(codec: string): Expression {
  const tokens = codec.replaceAll("() => ", "").match(new RegExp(`${STRING}|[^\\s(),]+|[()]`, "g")) ?? [];
  let at = 0;
  function next(): Expression {
    const expression: Expression = { name: tokens[at++], args: [] };
    if (tokens[at] !== "(") return expression;
    for (at++; at < tokens.length && tokens[at] !== ")";) expression.args.push(next());
    at++;
    return expression.name === "c.lazy" ? expression.args[0] : expression;
  }
  return next();
}

class Comparison {
  readonly changes: Change[] = [];
  readonly #compared = new Set<string>();

  constructor(readonly before: Map<string, Outline>, readonly after: Map<string, Outline>) {}

  note(severity: Change["severity"], message: string): void {
    this.changes.push({ severity, message });
  }

  /** Compares a declaration with the one that it became, which has another name if it was renamed. */
  compare(oldName: string, name: string): void {
    if (this.#compared.size === this.#compared.add(`${oldName} ${name}`).size) return;
    const [was, is] = [this.before.get(oldName)!, this.after.get(name)!];
    const forms: Record<string, string> = {
      slots: "integer keys",
      keyed: "string keys",
      union: "arms",
      enum: "values",
    };
    if (was.kind !== is.kind) {
      return this.note("unsafe", `${name} had ${forms[was.kind]}, and now has ${forms[is.kind]}`);
    }
    const noun = { slots: "slot", keyed: "key", union: "arm", enum: "value" }[is.kind];
    const hasName = ({ entries }: Outline, wanted: string) => entries.find((entry) => entry.name === wanted);
    for (const old of was.entries) {
      const [label, place] = [`${name}.${old.name}`, `${noun} ${old.key}`];
      const namesake = hasName(is, old.name);
      const now = namesake?.key === old.key ? namesake : is.entries.find(({ key }) => key === old.key);
      if (namesake && namesake !== now) this.note("unsafe", `${label} moved from ${place} to ${namesake.key}`);
      else if (!now) this.#removed(is, label, place, old.key);
      else if (!namesake && hasName(was, now.name)) {
        this.note("unsafe", `${name} reuses ${place}, which was ${old.name}, for ${now.name}`);
      } else if (!this.#reads(parseCodec(now.codec), parseCodec(old.codec))) {
        const change = namesake
          ? `${label} changed`
          : `${name} reuses ${place}, which was ${old.name}, for ${now.name}:`;
        this.note("unsafe", `${change} from ${old.codec} to ${now.codec}`);
      } else if (!namesake) {
        this.note(
          "caution",
          `${name} has ${now.name} in ${place}, which was ${old.name}; that is safe only if it is a new name for the same thing`,
        );
      }
    }
    const last = was.entries.reduce((highest, { key }) => Math.max(highest, Number(key)), -1);
    for (const { name: member, key } of is.entries) {
      if (was.entries.some((old) => old.key === key || old.name === member)) continue;
      if (was.retired.includes(key)) this.note("unsafe", `${name}.${member} reuses ${noun} ${key}, which was retired`);
      else if (is.kind === "slots" && Number(key) < last) {
        this.note(
          "unsafe",
          `${name}.${member} takes slot ${key}, a gap, where stored records hold nil or an older member`,
        );
      }
    }
  }

  #removed({ kind, retired }: Outline, label: string, place: string, key: string): void {
    if (kind === "union") this.note("unsafe", `${label} is gone, so stored values with ${place} cannot be read`);
    else if (kind === "enum") this.note("caution", `${label} is gone, and stored records may still hold ${place}`);
    else if (!retired.includes(key)) {
      this.note(
        "caution",
        `${label} is gone, so records that hold ${place} are read-only until the config lists it under "retired"`,
      );
    }
  }

  /** Whether a codec reads all that an older one wrote. */
  #reads(now: Expression, old: Expression): boolean {
    if (now.name === "c.nullable") return this.#reads(now.args[0], old.name === "c.nullable" ? old.args[0] : old);
    if (this.before.has(old.name) && this.after.has(now.name)) {
      const isRenamed = !this.after.has(old.name) && !this.before.has(now.name);
      if (isRenamed) this.compare(old.name, now.name);
      if (isRenamed || now.name === old.name) {
        return now.args.every((arg, at) => old.args[at] && this.#reads(arg, old.args[at]));
      }
    }
    if (WIDER[now.name]?.split(" ").includes(old.name) || (now.name === "c.ref" && old.name === "c.ref")) return true;
    const isSame = now.name === old.name || (now.name === "c.list" && old.name === "c.set");
    return isSame && now.args.length === old.args.length && now.args.every((arg, at) => this.#reads(arg, old.args[at]));
  }
}

function documentsOf(text: string): Map<string, { codec: string; types: Map<string, string> }> {
  return new Map([...text.matchAll(DOCUMENT)].map(([, , schema, codec, lines]) => [
    schema,
    { codec, types: new Map([...lines.matchAll(CSHARP_TYPE)].map(([, member, type]) => [member, type])) },
  ]));
}

/** What is not plainly safe about going from one output to another. */
export function changesBetween(before: string, after: string): Change[] {
  const comparison = new Comparison(outlinesOf(before), outlinesOf(after));
  for (const name of comparison.after.keys()) if (comparison.before.has(name)) comparison.compare(name, name);
  const documents = documentsOf(after);
  for (const [schema, old] of documentsOf(before)) {
    const now = documents.get(schema);
    if (!now) comparison.note("unsafe", `The schema ${schema} is gone, so no type reads its records`);
    else comparison.compare(old.codec, now.codec);
    for (const [member, type] of now?.types ?? []) {
      if ((old.types.get(member) ?? type) === type) continue;
      comparison.note(
        "unsafe",
        `${now!.codec}.${member} changed from ${
          old.types.get(member)
        } to ${type}, so a store that lists the old type is refused`,
      );
    }
  }
  return comparison.changes;
}
