/** Builds codecs from the C# type names in the vectors, with the JSON projection that the vectors use. */

// deno-lint-ignore-file no-explicit-any
import { c, type Codec, DateTime, DateTimeOffset } from "../../mod.ts";
import { fromHex, readVector } from "./files.ts";

interface Binding {
  codec: Codec<any>;
  /** Turns the vectors' projection into our value. */
  revive(json: any): any;
}

const same = (json: unknown) => json;
const LEAVES: Record<string, Binding> = {
  bool: { codec: c.bool, revive: same },
  sbyte: { codec: c.int8, revive: same },
  byte: { codec: c.uint8, revive: same },
  short: { codec: c.int16, revive: same },
  ushort: { codec: c.uint16, revive: same },
  int: { codec: c.int32, revive: same },
  uint: { codec: c.uint32, revive: same },
  long: { codec: c.int64, revive: BigInt },
  ulong: { codec: c.uint64, revive: BigInt },
  float: { codec: c.float32, revive: Number },
  double: { codec: c.float64, revive: Number },
  char: { codec: c.char, revive: (unit) => String.fromCharCode(unit) },
  Guid: { codec: c.guid, revive: same },
  decimal: { codec: c.decimal, revive: same },
  DateTime: { codec: c.dateTime, revive: DateTime.from },
  DateTimeOffset: { codec: c.dateTimeOffset, revive: DateTimeOffset.from },
  TimeSpan: { codec: c.timeSpan, revive: BigInt },
  string: orNull({ codec: c.string, revive: same }),
  "byte[]": orNull({ codec: c.bytes, revive: fromHex }),
};

const layouts = new Map<string, any>(readVector("csharp/types.json").map((layout: any) => [layout.name, layout]));
const bodies = new Map<string, Binding | undefined>();

function orNull({ codec, revive }: Binding): Binding {
  return { codec: c.nullable(codec), revive: (json) => json === null ? null : revive(json) };
}

function typeArguments(text: string) {
  const parts = [""];
  let nesting = 0;
  for (const letter of text) {
    nesting += letter === "<" ? 1 : letter === ">" ? -1 : 0;
    if (letter === "," && nesting === 0) parts.push("");
    else parts[parts.length - 1] += letter;
  }
  return parts.map((part) => bind(part.trim()));
}

function generic(name: string, items: Binding[]): Binding {
  const [first, second] = items;
  if (name === "List") return orNull({ codec: c.list(first.codec), revive: (json) => json.map(first.revive) });
  if (name === "HashSet") {
    return orNull({
      codec: c.set(first.codec),
      revive: (json) => new Set(json.map(first.revive)),
    });
  }
  const reviveTuple = (json: unknown[]) => json.map((item, index) => items[index].revive(item));
  if (name === "Dictionary") {
    return orNull({ codec: c.map(first.codec, second.codec), revive: (json) => new Map(json.map(reviveTuple)) });
  }
  const tuple = { codec: c.tuple(...items.map((item) => item.codec)), revive: reviveTuple };
  return name === "Tuple" ? orNull(tuple) : tuple;
}

function declare(layout: any): Binding {
  if (layout.kind === "enum") {
    const { codec, revive } = bind(layout.underlying);
    const values = Object.fromEntries(Object.entries(layout.values).map(([name, value]) => [name, revive(value)]));
    return { codec: (layout.flags ? c.flags : c.enum)(layout.name, codec, values), revive };
  }
  if (layout.kind === "union") {
    const arms = layout.arms.map(({ key, type }: any) => [type, c.arm(key, body(type).codec)]);
    return {
      codec: c.union(layout.name, Object.fromEntries(arms)),
      revive(json) {
        const kind = layout.arms.find(({ key }: any) => key === json.arm).type;
        return { kind, ...body(kind).revive(json) };
      },
    };
  }
  const members = layout.members.map((member: any) => ({ ...member, ...bind(member.type) }));
  const slots = members.map((m: any) => [m.name, c.slot(m.key, m.codec, { default: m.revive(m.default) })]);
  return {
    codec: (layout.kind === "map" ? c.keyed : c.slots as any)(layout.name, Object.fromEntries(slots)),
    revive: (json) => Object.fromEntries(members.map((m: any) => [m.name, m.revive(json[m.name])])),
  };
}

function body(name: string): Binding {
  if (!bodies.has(name)) bodies.set(name, declare(layouts.get(name)));
  return bodies.get(name)!;
}

/** The codec and projection of a C# type. */
export function bind(type: string): Binding {
  if (type in LEAVES) return LEAVES[type];
  if (type.endsWith("?")) return orNull(bind(type.slice(0, -1)));
  if (type.endsWith("[]")) return generic("List", [bind(type.slice(0, -2))]);
  const [, name, parameters] = /^(\w+)(?:<(.*)>)?$/.exec(type)!;
  if (parameters) return generic(name, typeArguments(parameters));
  const layout = layouts.get(name);
  if (layout.kind === "enum" || layout.struct) return body(name);
  return orNull({ codec: c.lazy(() => body(name).codec), revive: (json) => body(name).revive(json) });
}
