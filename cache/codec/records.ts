/** Declarations of records and unions. */

import { checkOptions, is, type Rule } from "../../internal/options.ts";
import { A_CODEC, type Codec, createCodec, encodeDeclared, shapeOf } from "./create.ts";
import { badDeclaration, type CodecError } from "./error.ts";
import { type Member, type RecordShape, wireOf } from "./shape.ts";

/** A member before it has a name. `MayOmit` says whether values may leave it out. */
export interface Slot<T = unknown, Key extends number | string = number | string, MayOmit = boolean>
  extends Omit<Member<Key>, "name"> {
  /** Carries the types; never set. */
  readonly types?: { readonly value: T; readonly mayOmit: MayOmit };
}

/** Options of a slot. */
export interface SlotOptions<T> {
  /**
   * What is read when the bytes lack this member. Each value gets a copy of its own.
   *
   * @default null if the codec allows it; otherwise such bytes are refused
   */
  readonly default?: T;
  /**
   * For a string key: leave it out when it is undefined, and read nil as if it were left out.
   *
   * @default {false}
   */
  readonly optional?: boolean;
}

/** Options of a record. */
export interface RecordOptions<Key extends number | string> {
  /**
   * The slots or keys of members that were removed for good. Their content is skipped and not written again. Content
   * in any other undeclared place may be a newer build's, so it makes the record read-only.
   *
   * @default {[]}
   */
  readonly retired?: readonly Key[];
}

/** The type of a slot's values. */
export type SlotValue<S> = S extends Slot<infer T> ? T : never;

/** A slot that values may leave out. */
export type OmissibleSlot = Slot<unknown, string, true>;

/** Shows an intersection as one object type. */
export type Flatten<T> = { [Name in keyof T]: T[Name] } & unknown;

/** The type of a record with these slots. */
export type RecordOf<Slots> = Flatten<
  & { -readonly [Name in keyof Slots as Slots[Name] extends OmissibleSlot ? never : Name]: SlotValue<Slots[Name]> }
  & { -readonly [Name in keyof Slots as Slots[Name] extends OmissibleSlot ? Name : never]?: SlotValue<Slots[Name]> }
>;

/** The codec of a record. */
export interface RecordCodec<Slots> extends Codec<RecordOf<Slots>> {
  /** The slots as declared. Spread them into another record to inherit them. */
  readonly members: Slots;
}

/** One arm of a union, before it has a kind. */
export interface Arm<T = unknown> {
  /** Its number on the wire. */
  readonly key: number;
  /** Its members, if it has any. */
  readonly body: RecordShape | undefined;
  /** Carries the type; never set. */
  readonly types?: { readonly value: T };
}

/** The type of a union with these arms. */
export type UnionOf<Arms> = {
  [Kind in keyof Arms & string]: Arms[Kind] extends Arm<infer T> ? Flatten<{ kind: Kind } & T> : never;
}[keyof Arms & string];

/** Keeps a record's header within three bytes. */
const MAX_SLOT = 0xfffe;

/** A string-keyed member that values may leave out. */
export function slot<T>(
  key: string,
  codec: Codec<T>,
  options: { readonly optional: true; readonly default?: undefined },
): Slot<T, string, true>;
/** A member of a record: C#'s `[Key(n)]` or `[Key("name")]`. */
export function slot<T>(key: string, codec: Codec<T>, options?: SlotOptions<NoInfer<T>>): Slot<T, string, false>;
/** A member of a record: C#'s `[Key(n)]` or `[Key("name")]`. */
export function slot<T>(
  key: number,
  codec: Codec<T>,
  options?: Pick<SlotOptions<NoInfer<T>>, "default">,
): Slot<T, number, false>;
export function slot<T>(key: number | string, codec: Codec<T>, options: SlotOptions<T> = {}): Slot<T> {
  const name = `slot ${JSON.stringify(key)}`;
  const shape = shapeOf(codec, name);
  checkOptions(options, `declare ${name}`, { default: is.anything, optional: is.boolean });
  const { default: given, optional = false } = options;
  if (given === undefined) return { key, shape, optional, encodedDefault: undefined };
  let encoded: Uint8Array | undefined;
  const encodedDefault = (): Uint8Array => encoded ??= encodeDeclared(codec, given, `the default of ${name}`).slice();
  try {
    encodedDefault();
  } catch (error) {
    // A default may need a codec behind `c.lazy` that is not declared yet. It is then encoded on first use.
    if (!(error instanceof ReferenceError) && (error as CodecError).expected !== A_CODEC) throw error;
  }
  return { key, shape, optional, encodedDefault };
}

function refuseRepeatedKeys(name: string, entries: [string, { key: unknown }][]): void {
  const owners = new Map<unknown, string>();
  for (const [owner, { key }] of entries) {
    if (owners.has(key)) {
      throw badDeclaration(name, "distinct keys", `${JSON.stringify(key)} on both ${owners.get(key)} and ${owner}`);
    }
    owners.set(key, owner);
  }
}

function retiredOf<Key extends number | string>(
  name: string,
  members: Member<Key>[],
  options: RecordOptions<Key> | undefined,
  key: Rule,
): Key[] {
  checkOptions(options, `declare ${name}`, { retired: is.list(key) });
  const retired = [...new Set(options?.retired)];
  const used = members.find(({ key }) => retired.includes(key));
  if (used) throw badDeclaration(`${name}.${used.name}`, "a key that is not retired", JSON.stringify(used.key));
  return retired;
}

function membersOf<Key extends number | string>(
  name: string,
  slots: Record<string, Slot<unknown, Key>>,
  expected: string,
  fits: (slot: Slot) => boolean,
): Member<Key>[] {
  const members = Object.entries(slots).map(([member, slot]) => {
    if (!slot?.shape || !fits(slot)) throw badDeclaration(`${name}.${member}`, expected, "something else");
    // A value that left this property out would still inherit one.
    if (slot.optional && member in Object.prototype) {
      throw badDeclaration(`${name}.${member}`, "another name for an optional member", "one that every object has");
    }
    return { ...slot, name: member };
  });
  refuseRepeatedKeys(name, Object.entries(slots));
  return members;
}

/**
 * A C# class or struct with integer keys, written as an array. Unused numbers are gaps.
 *
 * @example
 * ```ts
 * import { c } from "@cultwire/core/codec";
 *
 * const Stat = c.slots("Stat", { level: c.slot(0, c.int32), max: c.slot(2, c.int32, { default: 9 }) });
 * console.log(Stat.encode({ level: 1, max: 2 }).toHex()); // 9301c002
 * console.log(Stat.decode(Uint8Array.of(0x91, 1)).value.max); // 9
 * ```
 */
export function slots<Slots extends Record<string, Slot<unknown, number>>>(
  name: string,
  declared: Slots,
  options?: RecordOptions<number>,
): RecordCodec<Slots> {
  const members = membersOf(
    name,
    declared,
    `c.slot() with a whole key from 0 to ${MAX_SLOT}, not optional`,
    ({ key, optional }) => Number.isInteger(key) && Number(key) >= 0 && Number(key) <= MAX_SLOT && !optional,
  ).sort((a, b) => a.key - b.key);
  const length = (members.at(-1)?.key ?? -1) + 1;
  const retired = retiredOf(name, members, options, is.whole(0, MAX_SLOT)).sort((a, b) => a - b);
  return { ...createCodec({ kind: "slots", name, members, length, retired }), members: declared };
}

/** A C# class with string keys, written as a map in declaration order. */
export function keyed<Slots extends Record<string, Slot<unknown, string>>>(
  name: string,
  declared: Slots,
  options?: RecordOptions<string>,
): RecordCodec<Slots> {
  const fits = ({ key }: Slot): boolean => typeof key === "string" && key.isWellFormed();
  const members = membersOf(name, declared, "c.slot() with a string key", fits);
  const retired = retiredOf(name, members, options, is.string);
  return { ...createCodec({ kind: "keyed", name, members, retired }), members: declared };
}

/** An arm of a union: C#'s `[Union(key, typeof(Body))]`. Without a body it has no members. */
export function arm<T = unknown>(key: number, body?: Codec<T>): Arm<T> {
  if ((key | 0) !== key) throw badDeclaration("an arm", "an int32 key", String(key));
  // An argument that is there but undefined is a codec used before its declaration.
  const shape = arguments.length > 1 ? shapeOf(body!, `arm ${key}`) : undefined;
  if (shape === undefined || (shape.kind === "slots" || shape.kind === "keyed") && !wireOf(shape)) {
    return { key, body: shape };
  }
  throw badDeclaration(
    `arm ${key}`,
    "a body made by c.slots() or c.keyed()",
    wireOf(shape) ? "a custom codec" : shape.kind,
  );
}

/**
 * A C# `[Union]`. A value is its arm's members beside `kind`, the name that the arm has here.
 *
 * @example
 * ```ts
 * import { c } from "@cultwire/core/codec";
 *
 * const Heal = c.slots("Heal", { amount: c.slot(0, c.int32) });
 * const Effect = c.union("Effect", { none: c.arm(0), heal: c.arm(4, Heal) });
 * console.log(Effect.encode({ kind: "heal", amount: 5 }).toHex()); // 92049105
 * ```
 */
export function union<Arms extends Record<string, Arm>>(name: string, declared: Arms): Codec<UnionOf<Arms>> {
  const arms = Object.entries(declared).map(([armKind, given]) => {
    if (!Number.isInteger(given?.key) || !("body" in given)) {
      throw badDeclaration(`${name}.${armKind}`, "c.arm()", "something else");
    }
    const body: RecordShape = given.body ??
      { kind: "slots", name: `${name}.${armKind}`, members: [], length: 0, retired: [] };
    if (body.members.some((member) => member.name === "kind")) {
      throw badDeclaration(`${name}.${armKind}`, "no member named kind, which holds the arm", `one in ${body.name}`);
    }
    return { key: given.key, body: { ...body, armKind } };
  });
  refuseRepeatedKeys(name, Object.entries(declared));
  return createCodec({ kind: "union", name, arms });
}
