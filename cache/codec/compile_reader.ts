/**
 * Generates a reader for each shape. In the generated source `r` is the Reader, `b`, `v`, `p` and `e` are its bytes,
 * view, position and end, and `d` is the depth.
 */

import { readAny } from "./any.ts";
import { viewOf } from "./buffers.ts";
import { Fault, MAX_DEPTH } from "./error.ts";
import { writerFor } from "./compile_writer.ts";
import { readDecimal } from "./decimal.ts";
import { cellIdentity, FunctionSource, quote } from "./function_source.ts";
import { readGuid } from "./guid.ts";
import { rememberReadOnly } from "./read_only.ts";
import { type Read, type Reader, readWhole } from "./reader.ts";
import {
  floatBits,
  type IntegerShape,
  isPlainKey,
  isVector,
  type KeyedShape,
  keyShape,
  type Member,
  type RecordShape,
  resolveShape,
  resolveWire,
  type Shape,
  type SlotsShape,
  type UnionShape,
  wireOf,
} from "./shape.ts";
import { readBytes, readChar, readLiteral, readRef } from "./small_leaves.ts";
import { readDateTime, readDateTimeOffset } from "./date_time.ts";
import { encodeString, writeWhole } from "./writer.ts";

/** Variations on the generated readers. */
export interface ReaderOptions {
  /** Tells the reader's `onMember` of each member of each record that is read. */
  readonly observed?: boolean;
  /** Leaves out all handling of undeclared slots, so that a benchmark can tell what it costs. */
  readonly unguarded?: boolean;
}

/** Makes a function that gives each shape's reader, compiling it once. */
export function createReaderCompiler(options: ReaderOptions = {}): (shape: Shape) => Read {
  const compiled = new WeakMap<Shape, Read>();
  return function compile(given: Shape): Read {
    const shape = resolveWire(given);
    if (!compiled.has(shape)) {
      compiled.set(shape, wireOf(shape)?.read ?? new ReaderSource(compile, options).reader(shape));
    }
    return compiled.get(shape)!;
  };
}

/** Gives a shape's reader. */
export const readerFor: (shape: Shape) => Read = createReaderCompiler();

const observingReaderFor = createReaderCompiler({ observed: true });

/** Reads the next value, and tells the reader's `onMember` of its members if it has one. */
export function readNested(reader: Reader, shape: Shape, depth: number): unknown {
  return (reader.onMember ? observingReaderFor : readerFor)(shape)(reader, depth);
}

/** Makes the value of a member that its record lacks: its default, or else what nil stands for, if anything. */
export function absentValue({ shape, encodedDefault }: Member): (() => unknown) | undefined {
  if (!encodedDefault) return nilValue(shape);
  let value: unknown;
  // Only an object needs a copy for each record.
  return () => {
    if (value !== undefined) return value;
    const fresh = readWhole(shape.name, readerFor(shape), encodedDefault()).value;
    return typeof fresh === "object" && fresh !== null ? fresh : value = fresh;
  };
}

function nilValue(given: Shape): (() => unknown) | undefined {
  const shape = resolveShape(given);
  if (shape.kind !== "transform") return ["nullable", "any", "ref"].includes(shape.kind) ? () => null : undefined;
  const inner = nilValue(shape.inner);
  return inner && (() => shape.decode(inner()));
}

/** Runs a transform on what was read from `start`, where the reader's `marks` was `marks`. */
function transformed(
  decode: (stored: unknown) => unknown,
  stored: unknown,
  reader: Reader,
  start: number,
  marks: number,
): unknown {
  try {
    const value = decode(stored);
    if (reader.marks !== marks) rememberReadOnly(value, reader.readOnly!);
    return value;
  } catch (thrown) {
    if (thrown instanceof Fault) thrown.facts = { ...thrown.facts, offset: start - reader.origin };
    throw thrown;
  }
}

// What is undeclared is handled out of line, so that a record's reader stays small enough to be inlined.

function hasExtraSlots({ length, retired }: SlotsShape, count: number): boolean {
  return count > length && count > (retired.at(-1) ?? -1) + 1;
}

/** Reads a record's header in any form. An extra slot marks it at once, before anything inside it can. */
function slotsHeader(reader: Reader, depth: number, shape: SlotsShape): number {
  const count = reader.arrayHeader(depth, `${shape.name} (an array)`);
  if (hasExtraSlots(shape, count)) reader.markReadOnly(shape.name, count, shape.length);
  return count;
}

/** Passes a slot that has no member, and returns whether the record is marked by now. */
function passSlot(
  reader: Reader,
  depth: number,
  shape: SlotsShape,
  count: number,
  slot: number,
  marked: boolean,
): boolean {
  marked ||= hasExtraSlots(shape, count);
  if (!marked && reader.family() !== "nil" && !shape.retired.includes(slot)) {
    reader.markReadOnly(shape.name, count, shape.length, slot);
    marked = true;
  }
  reader.skip(depth + 1);
  return marked;
}

/** Passes the slots after a record's last member. */
function endSlots(
  reader: Reader,
  depth: number,
  shape: SlotsShape,
  count: number,
  marked: boolean,
  record: object,
): void {
  for (let slot = shape.length; slot < count; slot++) marked = passSlot(reader, depth, shape, count, slot, marked);
  if (marked) rememberReadOnly(record, reader.readOnly!);
}

const LEAVES: Partial<Record<Shape["kind"], Read>> = {
  any: readAny,
  bytes: readBytes,
  char: readChar,
  dateTime: readDateTime,
  dateTimeOffset: readDateTimeOffset,
  decimal: readDecimal,
  guid: readGuid,
  ref: readRef,
};

const ARM_KEY: IntegerShape = { kind: "integer", name: "an arm key (int32)", min: -(2 ** 31), max: 2 ** 31 - 1 };

/** Longer lists grow as they fill, so that nested false counts cannot multiply into a large allocation. */
const PREALLOCATED_ITEMS = 1024;

function call(statement: string): string {
  return `{r.pos=p;${statement};p=r.pos}`;
}

class ReaderSource extends FunctionSource {
  constructor(readonly compile: (shape: Shape) => Read, readonly options: ReaderOptions) {
    super();
  }

  reader(shape: Shape): Read {
    return this.build(
      `read ${shape.name}`,
      "r,d",
      `const b=r.bytes,v=r.view,e=r.end;let p=r.pos,t,x;${this.#body(shape)}r.pos=p;return x`,
    );
  }

  #body(shape: Shape): string {
    switch (shape.kind) {
      case "slots":
        return this.#slots(shape);
      case "keyed":
        return this.#keyed(shape);
      case "union":
        return this.#union(shape);
      case "list":
      case "set":
        return this.#sequence(shape.kind, shape.item);
      case "map":
        return this.#map(keyShape(shape.key), shape.value);
      case "tuple":
        return this.#tuple(shape.items);
      case "transform":
        return `const start=p,marks=r.marks;${this.#value(shape.inner, "x", "d")}
          x=${this.constant(transformed)}(${this.constant(shape.decode)},x,r,start,marks);`;
      default:
        return this.#value(shape, "x", "d");
    }
  }

  /** One statement that reads a value into `to`. */
  #value(shape: Shape, to: string, depth = "d+1"): string {
    const wire = wireOf(shape);
    if (wire) return call(`${to}=${this.constant(wire.read)}(r,${depth})`);
    switch (shape.kind) {
      case "nullable":
        return `if(b[p]===0xc0){p++;${to}=null}else ${this.#value(shape.item, to, depth)}`;
      case "bool":
        return `if(((t=b[p])|1)===0xc3){p++;${to}=t===0xc3}else ${call(`${to}=r.bool()`)}`;
      case "integer":
        return `if((t=b[p])<0x80){p++;${to}=t}else ${call(`${to}=r.integer(${this.constant(shape)})`)}`;
      case "float32":
        return `if(b[p]===0xca&&p+5<=e){${to}=v.getFloat32(p+1);p+=5}else ${call(`${to}=r.float32()`)}`;
      case "float64":
        return `if(b[p]===0xcb&&p+9<=e){${to}=v.getFloat64(p+1);p+=9}else ${call(`${to}=r.float64()`)}`;
      case "long":
        return `if(b[p]===0xcf&&b[p+1]<${shape.signed ? 0x80 : 0x100}&&p+9<=e){${to}=v.getBigUint64(p+1);p+=9}
          else ${call(`${to}=r.long(${this.constant(shape)})`)}`;
      case "string":
        return call(`${to}=r.string()`);
      case "literal":
        return shape.values.map((value) => ifString(value, `${to}=${quote(value)}`) + "else ").join("") +
          call(`${to}=${this.constant(readLiteral)}(r,${this.constant(shape.values)})`);
    }
    const leaf = LEAVES[shape.kind];
    const general = call(
      `${to}=${leaf ? this.constant(leaf) : this.link(shape, () => this.compile(shape))}(r,${depth})`,
    );
    return (isVector(shape) && !this.options.observed ? this.#vector(shape, to, depth) : "") + general;
  }

  /** Reads a vector that has its usual layout. */
  #vector(shape: SlotsShape & RecordShape, to: string, depth: string): string {
    const { members, length } = shape;
    let tests = `${depth}<=${MAX_DEPTH}&&b[p]===${0x90 + length}`;
    let size = 1;
    const reads = members.map(({ shape }, index) => {
      const at = size, bits = floatBits(shape)!;
      size += 1 + bits / 8;
      tests += `&&b[p+${at}]===${bits === 32 ? 0xca : 0xcb}`;
      return `const x${index}=v.getFloat${bits}(p+${at + 1});`;
    });
    return `if(p+${size}<=e&&${tests}){{${reads.join("")}${this.#object(shape, "t")}}${to}=t;p+=${size}}else `;
  }

  /** Reads the header of a small array or map into `n`, or runs `otherwise`. */
  #header(fixTag: number, otherwise: string): string {
    return `let n;if(((t=b[p])&0xf0)===${fixTag}&&d<=${MAX_DEPTH}){p++;n=t&15}else ${call(otherwise)}`;
  }

  #exactHeader(count: number, name: string): string {
    const general = call(`r.exactArrayHeader(${count},d,${quote(name)})`);
    return count < 16 ? `if(b[p]===${0x90 + count}&&d<=${MAX_DEPTH})p++;else ${general}` : general;
  }

  #sequence(kind: "list" | "set", item: Shape): string {
    // C# also reads a List<byte> from a byte string.
    const fromBinary = kind === "list" && item.name === "uint8" && item.kind === "integer" && !wireOf(item)
      ? `if(r.family()==="binary")return Array.from(r.copy(r.binaryHeader()));`
      : "";
    const create = kind === "set" ? "new Set()" : `n===0||n>${PREALLOCATED_ITEMS}?[]:new Array(n)`;
    const loop = `for(;i<n;i++){let y;${this.#value(item, "y")}${kind === "set" ? "x.add(y)" : "x[i]=y"}}`;
    return `${this.#header(0x90, `${fromBinary}n=r.arrayHeader(d)`)}x=${create};let i=0;${this.withPath(loop, "i")}`;
  }

  #map(key: Shape, value: Shape): string {
    const plain = isPlainKey(key) || key.kind === "guid" || key.kind === "ref";
    const identify = (read: unknown): string => writeWhole(key.name, writerFor(key), read).toBase64();
    const loop = `for(;i<n;i++){let key,y;const start=p;
      if(b[p]===0xc0)key=null;else ${this.#value(key, "key")}
      if(key===null)throw r.fault("type_mismatch","a map key","nil",start);
      ${this.#value(value, "y")}
      x.set(key,y);
      if(${plain ? "x" : `seen.add(${cellIdentity(key) ?? `${this.constant(identify)}(key)`})`}.size===i)
        throw r.fault("repeated_key","distinct keys","a repeat",start)}`;
    return `${this.#header(0x80, "n=r.mapHeader(d)")}x=new Map();let i=0;
      ${plain ? "" : "const seen=new Set();"}${this.withPath(loop, "i")}`;
  }

  #tuple(items: readonly Shape[]): string {
    const reads = items.map((item, index) => `at=${index};let x${index};${this.#value(item, `x${index}`)}`);
    const build = `x=[${items.map((_, index) => `x${index}`)}]`;
    return `${this.#exactHeader(items.length, "a tuple")}let at;${this.withPath(reads.join("") + build, "at")}`;
  }

  #union(shape: UnionShape): string {
    const unknownArm = (reader: Reader, key: number, start: number): Fault => {
      const { facts } = reader.fault("unknown_arm", `an arm of union ${shape.name}`, `key ${key}`, start);
      return new Fault({ ...facts, arm: { union: shape.name, key } });
    };
    const cases = shape.arms.map(({ key, body }) =>
      `case ${key}:${this.inArm(this.#value(body, "x"), shape.name, body.armKind!)}break;`
    );
    return `const start=p;${this.#exactHeader(2, `union ${shape.name}`)}let key;${this.#value(ARM_KEY, "key")}
      switch(key){${cases.join("")}default:throw ${this.constant(unknownArm)}(r,key,start)}`;
  }

  #slots(shape: SlotsShape & RecordShape): string {
    const { length, members } = shape;
    const { unguarded } = this.options;
    const self = this.constant(shape);
    const usual = length < 16 ? [0x90 + length] : [0xdc, length >> 8, length & 0xff];
    const header = `let n=${length},marked=false;if(${usual.map((byte, index) => `b[p+${index}]===${byte}`).join("&&")}
      &&d<=${MAX_DEPTH})p+=${usual.length};else ${call(`n=${this.constant(slotsHeader)}(r,d,${self})`)}`;
    const pass = unguarded ? "r.skip(d+1)" : `marked=${this.constant(passSlot)}(r,d,${self},n,i,marked)`;
    const reads = members.map((member, index) => {
      const gapStart = index === 0 ? 0 : members[index - 1].key + 1;
      const gap = gapStart === member.key ? "" : `at=undefined;
        for(let i=${gapStart};i<${member.key}&&i<n;i++)if(b[p]===0xc0)p++;else ${call(pass)}`;
      return `${gap}at=${quote(member.name)};let x${index};${this.#observe(member, `n>${member.key}`)}
        if(n>${member.key}){${this.#value(member.shape, `x${index}`)}}else x${index}=${this.#absent(member)};`;
    });
    const hasGaps = members.length < length;
    const extras = `if(n>${length}${hasGaps ? "||marked" : ""})${
      call(`${this.constant(endSlots)}(r,d,${self},n,marked,x)`)
    }`;
    return `${header}let at;${this.withPath(reads.join("") + this.#object(shape), "at")}${unguarded ? "" : extras}`;
  }

  #keyed(shape: KeyedShape & RecordShape): string {
    const { name, members, retired } = shape;
    const reads = members.map((member, index) => {
      const nilIsAbsent = member.optional ? `if(b[p]===0xc0){p++;x${index}=undefined}else ` : "";
      return `at=${quote(member.name)};${nilIsAbsent}${this.#value(member.shape, `x${index}`)}`;
    });
    // Keys mostly come in their declared order, and then the loop has nothing left to do.
    const inOrder = members.map(({ key }, index) => `if(i<n)${ifString(key, `i++;${reads[index]}`)}`);
    const matches = members.map(({ key }, index) => `if(${keyMatch(key)}){${reads[index]}continue}`);
    const loop = `let i=0;${inOrder.join("")}for(;i<n;i++){at=undefined;let size;
      if(((t=b[p])&0xe0)===0xa0&&p+(t&31)<e){p++;size=t&31}else ${call(`size=r.stringHeader("a string key")`)}
      const q=p;p+=size;
      ${matches.join("")}
      if(!(${retired.map(keyMatch).join("||") || false})){
        if(!marked)r.markReadOnly(${quote(name)},n,${members.length});marked=true}
      ${call("r.skip(d+1)")}}`;
    const fills = members.map((member, index) =>
      this.#observe(member, `x${index}!==undefined`) +
      (mayBeLeftOut(member)
        ? ""
        : `if(x${index}===undefined){at=${quote(member.name)};x${index}=${this.#absent(member)}}`)
    );
    return `${this.#header(0x80, `n=r.mapHeader(d,${quote(`${name} (a map)`)})`)}
      let at,marked=false${members.map((_, index) => `,x${index}`).join("")};
      ${this.withPath(loop + fills.join("") + this.#object(shape), "at")}
      if(marked)${this.constant(rememberReadOnly)}(x,r.readOnly);`;
  }

  #observe(member: Member, carried: string): string {
    return this.options.observed ? `r.onMember(${this.constant(member)},${carried});` : "";
  }

  /** An expression for a member that the bytes lack. */
  #absent(member: Member): string {
    const { key } = member;
    const supply = absentValue(member);
    if (supply) return `${this.constant(supply)}()`;
    const refuse = (reader: Reader, pos: number): never => {
      const expected = typeof key === "number" ? `slot ${key}` : `key ${quote(key)}`;
      throw reader.fault("missing_member", `${expected}, which has no default`, "the end of the record", pos);
    };
    return `${this.constant(refuse)}(r,p)`;
  }

  /** Builds the record from `x0`, `x1` and so on. */
  #object({ members, armKind }: RecordShape, to = "x"): string {
    const properties = armKind === undefined ? [] : [`kind:${quote(armKind)}`];
    let additions = "";
    members.forEach((member, index) => {
      if (mayBeLeftOut(member)) additions += `if(x${index}!==undefined)${to}[${quote(member.name)}]=x${index};`;
      // Only a computed "__proto__" makes an ordinary property.
      else properties.push(`${member.name === "__proto__" ? '["__proto__"]' : quote(member.name)}:x${index}`);
    });
    return `${to}={${properties}};${additions}`;
  }
}

function mayBeLeftOut(member: Member): boolean {
  return member.optional && !member.encodedDefault;
}

/** A test of whether the `size` bytes at `q` are this key, which makes no string. */
function keyMatch(key: string): string {
  const bytes = new TextEncoder().encode(key);
  return [`size===${bytes.length}`, ...bytesMatch(bytes, "q")].join("&&");
}

/** Passes this string and runs `then`, if it is next in its shortest form. */
function ifString(text: string, then: string): string {
  const bytes = encodeString(text);
  return `if(p+${bytes.length}<=e&&${bytesMatch(bytes, "p").join("&&")}){p+=${bytes.length};${then}}`;
}

function bytesMatch(bytes: Uint8Array, start: string): string[] {
  if (bytes.length < 4) return Array.from(bytes, (byte, at) => `b[${start}+${at}]===${byte}`);
  // The last word overlaps the one before it.
  return Array.from({ length: bytes.length + 3 >> 2 }, (_, word) => Math.min(word * 4, bytes.length - 4))
    .map((at) => `v.getInt32(${start}+${at},true)===${viewOf(bytes).getInt32(at, true)}`);
}
