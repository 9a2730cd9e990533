/** Generates a writer for each shape. In the generated source `w` is the Writer, `x` the value and `d` the depth. */

import { writeAny } from "./any.ts";
import { viewOf } from "./buffers.ts";
import { MAX_DEPTH, misfit, unknownKind } from "./error.ts";
import { writeDecimal } from "./decimal.ts";
import { cellIdentity, FunctionSource, quote } from "./function_source.ts";
import { writeGuid } from "./guid.ts";
import {
  floatBits,
  isPlainKey,
  isVector,
  type KeyedShape,
  keyShape,
  type Member,
  resolveWire,
  type Shape,
  type SlotsShape,
  type UnionShape,
  wireOf,
} from "./shape.ts";
import { writeChar, writeLiteral, writeRef } from "./small_leaves.ts";
import { writeDateTime, writeDateTimeOffset } from "./date_time.ts";
import { encodeString, HEADROOM, repeatedKey, type Write, writeWhole } from "./writer.ts";

const compiled = new WeakMap<Shape, Write>();

/** Gives a shape's writer, compiling it once. */
export function writerFor(given: Shape): Write {
  const shape = resolveWire(given);
  if (!compiled.has(shape)) compiled.set(shape, wireOf(shape)?.write ?? new WriterSource().writer(shape));
  return compiled.get(shape)!;
}

const LEAVES: Partial<Record<Shape["kind"], Write>> = {
  any: writeAny,
  char: writeChar,
  dateTime: writeDateTime,
  dateTimeOffset: writeDateTimeOffset,
  decimal: writeDecimal,
  guid: writeGuid,
  ref: writeRef,
};

/** Writes a byte inline when `condition` holds and there is room, and runs `otherwise` if not. */
function inlineByte(condition: string, byte: string, otherwise: string): string {
  return `if(${condition}&&(p=w.pos)<w.limit){w.bytes[p]=${byte};w.pos=p+1}else{${otherwise}}`;
}

/** The start of an `if` that writes a header byte, if there is one, and these floats, when all are ordinary numbers. */
function inlineFloats(floats: readonly (readonly [from: string, bits: 32 | 64])[], headerByte?: number): string {
  let size = headerByte ? 1 : 0, tests = "", stores = headerByte ? `v.setUint8(p,${headerByte});` : "";
  for (const [from, bits] of floats) {
    tests += `typeof ${from}==="number"&&${bits === 32 ? `Math.abs(${from})<3.4e38` : `${from}===${from}`}&&`;
    stores += `v.setUint8(p+${size},${bits === 32 ? 0xca : 0xcb});v.setFloat${bits}(p+${size + 1},${from});`;
    size += 1 + bits / 8;
  }
  return `if(${tests}(p=w.pos)+${size}<w.limit){v=w.view;${stores}w.pos=p+${size}}else `;
}

function header(family: "array" | "map", count: string | number): string {
  const byte = `${family === "array" ? 0x90 : 0x80}|${count}`;
  return inlineByte(`${count}<16&&d<=${MAX_DEPTH}`, byte, `w.${family}Header(${count},d)`);
}

/** Writes bytes that are known when compiling, four at a time. The last word may spill into the headroom. */
function fixedBytes(bytes: Uint8Array): string {
  const padded = new Uint8Array(bytes.length + 3);
  padded.set(bytes);
  let stores = "";
  for (let at = 0; at < bytes.length; at += 4) {
    stores += `v.setInt32(p+${at},${viewOf(padded).getInt32(at, true)},true);`;
  }
  const beyond = Math.max(padded.length - HEADROOM, 0);
  return `if((p=w.pos)+${beyond}>=w.limit)w.reserve(${beyond});v=w.view;${stores}w.pos=p+${bytes.length};`;
}

/** Loads every member into `x0`, `x1` and so on before any is written, so that their cache misses overlap. */
function loadMembers(members: readonly Member[]): string {
  return members.map(({ name }, index) => `const x${index}=x[${quote(name)}];`).join("");
}

/** Lone surrogates are all written as U+FFFD, and guids in lower case, which can make two keys one. */
function checkMendedKeys(map: Map<unknown, unknown>, guids: boolean): Set<unknown> {
  const mend = (key: string): string => guids ? key.toLowerCase() : key.toWellFormed();
  const mended = new Set(map.keys().map((key) => typeof key === "string" ? mend(key) : key));
  if (mended.size < map.size) throw repeatedKey();
  return mended;
}

/** Whether the string `key`, written from `start`, took more than a byte for each character and one for its header. */
const NOT_ASCII = "w.pos-start>key.length+1";

class WriterSource extends FunctionSource {
  writer(shape: Shape): Write {
    return this.build(`write ${shape.name}`, "w,x,d", `let p,v;${this.#body(shape)}`);
  }

  #body(shape: Shape): string {
    switch (shape.kind) {
      case "slots":
        return this.#requireObject(shape) + this.#slots(shape);
      case "keyed":
        return this.#requireObject(shape) + this.#keyed(shape);
      case "union":
        return this.#requireObject(shape) + this.#union(shape);
      case "list":
        return `${this.#require("Array.isArray(x)", "an array")}const n=x.length;${header("array", "n")}let i=0;
          ${this.withPath(`for(;i<n;i++){const y=x[i];${this.#value(shape.item, "y")}}`, "i")}`;
      case "set":
        return `${this.#require("x instanceof Set", "a Set")}const n=x.size;${header("array", "n")}let i=0;
          ${this.withPath(`for(const y of x){${this.#value(shape.item, "y")}i++}`, "i")}`;
      case "map":
        return this.#map(keyShape(shape.key), shape.value);
      case "tuple":
        return this.#tuple(shape.items);
      case "transform":
        return `const y=${this.constant(shape.encode)}(x);${this.#value(shape.inner, "y", "d")}`;
      default:
        return this.#value(shape, "x", "d");
    }
  }

  /** One statement that writes the variable `from`. */
  #value(shape: Shape, from: string, depth = "d+1"): string {
    const wire = wireOf(shape);
    if (wire) return `{${this.constant(wire.write)}(w,${from},${depth})}`;
    switch (shape.kind) {
      case "nullable":
        return `if(${from}===null){${inlineByte("true", "0xc0", "w.byte(0xc0)")}}
          else ${this.#value(shape.item, from, depth)}`;
      case "bool":
        return inlineByte(`typeof ${from}==="boolean"`, `${from}?0xc3:0xc2`, `w.bool(${from})`);
      case "integer":
        return inlineByte(
          `typeof ${from}==="number"&&(${from}&0x7f)===${from}`,
          from,
          `w.integer(${from},${this.constant(shape)})`,
        );
      case "float32":
      case "float64":
        return `${inlineFloats([[from, floatBits(shape)!]])}{w.${shape.kind}(${from})}`;
      case "long":
        return `{w.long(${from},${this.constant(shape)})}`;
      case "string":
        return `{w.string(${from})}`;
      case "bytes":
        return `{w.binary(${from})}`;
      case "literal":
        return shape.values.map((value) => `if(${from}===${quote(value)}){${fixedBytes(encodeString(value))}}else`)
          .join(" ") +
          `{${this.constant(writeLiteral)}(w,${from},${this.constant(shape.values)})}`;
    }
    const leaf = LEAVES[shape.kind];
    const general = `{${leaf ? this.constant(leaf) : this.link(shape, () => writerFor(shape))}(w,${from},${depth})}`;
    if (!isVector(shape)) return general;
    const loads = shape.members.map(({ name }, index) => `const z${index}=${from}[${quote(name)}];`);
    const floats = shape.members.map((member, index) => [`z${index}`, floatBits(member.shape)!] as const);
    return `if(typeof ${from}==="object"&&${from}!==null&&${depth}<=${MAX_DEPTH}){
      ${loads.join("")}${inlineFloats(floats, 0x90 + shape.length)}${general}}else${general}`;
  }

  #require(condition: string, expected: string): string {
    return `if(!(${condition}))throw ${this.constant(misfit)}(${quote(expected)},x);`;
  }

  #requireObject({ name }: Shape): string {
    return this.#require(`typeof x==="object"&&x!==null`, `${name} (an object)`);
  }

  #map(key: Shape, value: Shape): string {
    const mended = (test: string): string =>
      `if(${test})seen??=${this.constant(checkMendedKeys)}(x,${key.kind === "guid"});`;
    let check = isPlainKey(key) ? "" : "w.checkKey(start,seen??=new Set());";
    const cell = cellIdentity(key);
    if (cell) check = `if((seen??=new Set()).add(${cell}).size===i)throw ${this.constant(repeatedKey)}();`;
    else if (key.kind === "guid") check = mended("key!==key.toLowerCase()");
    else if (!wireOf(key) && (key.kind === "string" || key.kind === "ref")) {
      check = mended(NOT_ASCII + "&&!key.isWellFormed()");
    }
    const loop = `for(const entry of x){const key=entry[0],y=entry[1],start=w.pos;
      if(key===null${key.kind === "ref" ? '||key===""' : ""})throw ${this.constant(misfit)}("a map key",null);
      ${this.#value(key, "key")}${check}${this.#value(value, "y")}i++}`;
    return `${this.#require("x instanceof Map", "a Map")}const n=x.size;${header("map", "n")}let i=0,seen;
      ${this.withPath(loop, "i")}`;
  }

  #tuple(items: readonly Shape[]): string {
    const count = items.length;
    const writes = items.map((item, index) => `at=${index};{const y=x[${index}];${this.#value(item, "y")}}`);
    return `${this.#require(`Array.isArray(x)&&x.length===${count}`, `an array of ${count}`)}
      ${header("array", count)}let at;${this.withPath(writes.join(""), "at")}`;
  }

  #union(shape: UnionShape): string {
    const { name, arms } = shape;
    const cases = arms.map(({ key, body }) => {
      const encodedKey = writeWhole(name, (writer) => writer.safeInteger(key), undefined);
      return `case ${quote(body.armKind!)}:${fixedBytes(encodedKey)}${
        this.inArm(this.#value(body, "x"), name, body.armKind!)
      }break;`;
    });
    return `${header("array", 2)}switch(x.kind){${cases.join("")}
      default:throw ${this.constant(unknownKind)}(${this.constant(shape)})}`;
  }

  #slots({ members, length }: SlotsShape): string {
    let writes = "";
    for (let index = 0; index < members.length;) {
      const first = index, { key } = members[first];
      const gap = key - (first === 0 ? 0 : members[first - 1].key + 1);
      if (gap > 0) writes += fixedBytes(new Uint8Array(gap).fill(0xc0));
      // Floats in a row share one check.
      const floats: [string, 32 | 64][] = [];
      for (; members[index]?.key === key + floats.length && floatBits(members[index].shape); index++) {
        floats.push([`x${index}`, floatBits(members[index].shape)!]);
      }
      const each = members.slice(first, index = Math.max(index, first + 1))
        .map(({ name, shape }, offset) => `at=${quote(name)};${this.#value(shape, `x${first + offset}`)}`);
      writes += `${floats.length > 1 ? inlineFloats(floats) : ""}{${each.join("")}}`;
    }
    return `${loadMembers(members)}${header("array", length)}let at;${this.withPath(writes, "at")}`;
  }

  #keyed({ members }: KeyedShape): string {
    const counts = members.map(({ optional }, index) => optional ? `+(x${index}===undefined?0:1)` : "+1");
    const writes = members.map(({ name, key, shape, optional }, index) => {
      return `${optional ? `if(x${index}!==undefined)` : ""}{
        at=${quote(name)};${fixedBytes(encodeString(key))}${this.#value(shape, `x${index}`)}}`;
    });
    return `${loadMembers(members)}const n=0${counts.join("")};${header("map", "n")}
      let at;${this.withPath(writes.join(""), "at")}`;
  }
}
