/** Which members MessagePack-CSharp's dynamic resolvers write, under which keys, and what a missing one becomes. */

import { argument, type Attribute, named, ofMember, ofType } from "./attributes.ts";
import { type Config, isExcluded } from "./config.ts";
import { attributesOf, type Constructor, type Member, placeOf, syntaxErrorIn } from "./declarations.ts";
import type { Syntax } from "./grammar.ts";
import { type Interpreter, isInstance } from "./interpreter.ts";
import { ifKnown, type Place, Unresolved } from "./problems.ts";
import { displayName, kindOf, type Type } from "./types.ts";
import { unknown, type Value } from "./values.ts";

/** An instance member of a type or of one of its bases. */
export interface Field {
  readonly member: Member;
  /** The type that declares it. */
  readonly owner: Type;
  readonly place: Place;
  /** Finds an attribute on it, or on a property that it overrides. */
  readonly attribute: (name: string) => Attribute | undefined;
}

/** A member that is written. */
export interface Serialised extends Field {
  readonly key: number | string;
  readonly type: Type;
}

/** How a class or a struct is written. */
export interface Contract {
  readonly hasStringKeys: boolean;
  /** In the order in which they are written. */
  readonly members: readonly (Serialised & {
    /** What C# reads if the bytes lack it, where that is known. */
    readonly missing: Value | undefined;
    /** Whether the constructor takes it. */
    readonly isArgument: boolean;
  })[];
}

/** What reading a contract needs. */
export interface Context {
  readonly interpreter: Interpreter;
  readonly config: Config;
  readonly warn: (message: string, place: Place) => void;
}

const IGNORING = ["IgnoreMember", "IgnoreDataMember", "NonSerialized"];
/** Library classes that a serialised type may extend, and which add no member to it. */
const EMPTY_BASES = /(^|\.)(EventArgs|Attribute|MarshalByRefObject)$/;

/** The constant that an attribute's argument is, with a whole number as a `number`. */
export function constantIn(interpreter: Interpreter, attribute: Attribute, node: Syntax | undefined): unknown {
  if (!node) return undefined;
  const value = ifKnown(() => interpreter.evaluate(node, attribute.scope));
  if (value) return typeof value.data === "bigint" ? Number(value.data) : value.data;
  const remedy = node.text.includes("\ufffd")
    ? "save the file as UTF-8"
    : "add the source that declares it to the paths";
  throw new Unresolved(`Cannot work out the constant ${node.text}; ${remedy}`, placeOf(attribute.scope.part, node));
}

/** Refuses a type whose declaration the grammar could not read, since a member may have been lost. */
export function checkSyntax(type: Type): void {
  for (const part of type.declaration!.parts) {
    const error = syntaxErrorIn(part.node);
    if (!error) continue;
    const message = `Cannot read the C# here, in ${displayName(type)}; mend or simplify it, or exclude the type`;
    throw new Unresolved(message, placeOf(part, error));
  }
}

/** The members of a type, those of its furthest base first. */
export function fieldsOf({ interpreter: { program }, config }: Context, type: Type): Field[] {
  const fields: Field[] = [];
  for (const owner of program.lineageOf(type).reverse()) {
    if (!owner.declaration) {
      if (EMPTY_BASES.test(owner.name) || isExcluded(config, owner)) {
        continue;
      }
      throw new Unresolved(
        `${displayName(type)} extends ${
          displayName(owner)
        }, whose source was not given; add it to the paths, or if it has ` +
          'no serialised member, list it under "exclude" in the config',
      );
    }
    checkSyntax(owner);
    for (const member of owner.declaration.members.filter(isInstance)) {
      const overridden = member.modifiers.includes("override")
        ? fields.findLast((field) => field.member.name === member.name)
        : undefined;
      const attribute = (name: string) => ofMember(program, member, owner, name) ?? overridden?.attribute(name);
      fields.push({ member, owner, place: placeOf(member.part, member.node), attribute });
    }
  }
  return fields;
}

/** Reads one type's contract. */
class ContractReader {
  readonly #context: Context;
  readonly #type: Type;
  readonly #marker: Attribute | undefined;
  readonly #allowsPrivate: boolean;

  constructor(context: Context, type: Type) {
    const { interpreter: { program }, config } = context;
    [this.#context, this.#type] = [context, type];
    this.#marker = program.lineageOf(type).flatMap((each) => ofType(program, each, "MessagePackObject"))[0];
    this.#allowsPrivate = this.#argument(this.#marker, "AllowPrivate") === true ||
      (config.resolvers?.includes("StandardResolverAllowPrivate") ?? false);
  }

  read(): Contract {
    const { program } = this.#context.interpreter;
    const has = (name: string): boolean => ofType(program, this.#type, name).length > 0;
    const hasKeys = this.#marker !== undefined || has("CultDocument");
    const isMarked = hasKeys || has("DataContract");
    const byName = !isMarked || this.#argument(this.#marker, "keyAsPropertyName", 0) === true;
    const fields = fieldsOf(this.#context, this.#type);
    let members = byName ? this.#byName(fields) : this.#byKey(fields, hasKeys);
    const hasStringKeys = byName || members.some(({ key }) => typeof key === "string");
    const order = ({ key, attribute }: Serialised): number => {
      const dataMember = attribute("DataMember");
      if (!hasStringKeys) return key as number;
      return dataMember ? this.#argument(dataMember, "Order") as number | undefined ?? -1 : 2 ** 31;
    };
    members.sort((a, b) => order(a) - order(b));
    const chosen = this.#chooseConstructor(members, hasStringKeys);
    const taken = chosen?.taken ?? [];
    if (byName) members = members.filter((each) => taken.includes(each) || this.#can(each.member.setter));
    const missing = (each: Serialised) => chosen && ifKnown(() => this.#missing(each, members, chosen));
    return {
      hasStringKeys,
      members: members.map((each) => ({ ...each, isArgument: taken.includes(each), missing: missing(each) })),
    };
  }

  #argument(attribute: Attribute | undefined, name: string, position?: number): unknown {
    return attribute && constantIn(this.#context.interpreter, attribute, argument(attribute, name, position));
  }

  #can(accessor: Member["getter"]): boolean {
    return accessor !== undefined && (accessor.isPublic || this.#allowsPrivate);
  }

  #isIgnored({ member, owner }: Field): boolean {
    return IGNORING.some((name) => ofMember(this.#context.interpreter.program, member, owner, name));
  }

  #serialised(field: Field, key: number | string): Serialised {
    const { member, owner } = field;
    return {
      ...field,
      key,
      type: this.#context.interpreter.program.resolve(member.type!, { part: member.part, owner }),
    };
  }

  /** Each class's properties come before its fields. An override stands where it is declared. */
  #byName(fields: readonly Field[]): Serialised[] {
    const visible = fields.filter(({ member, owner }, at) =>
      (owner === this.#type || member.modifiers.some((word) => ["public", "protected", "internal"].includes(word))) &&
      !(member.isProperty && fields.slice(at + 1).some((later) => later.member.name === member.name))
    );
    const written = [...Map.groupBy(visible, ({ owner }) => owner).values()].flatMap(propertiesFirst)
      .filter((field) => this.#can(field.member.getter) && !this.#isIgnored(field));
    return [...Map.groupBy(written, ({ member }) => member.name)].flatMap(([name, namesakes]) =>
      namesakes.map((field, at) => this.#serialised(field, at === 0 ? name : `${field.owner.name}.${name}`))
    );
  }

  /** Every property comes before every field. An override stands where the property was first declared. */
  #byKey(fields: readonly Field[], hasKeys: boolean): Serialised[] {
    const members = new Map<number | string, Serialised>();
    for (const field of propertiesFirst(fields)) {
      const { member, place, attribute } = field;
      const label = `${displayName(this.#type)}.${member.name}`;
      const key = this.#isIgnored(field) ? undefined : this.#keyOf(field, hasKeys);
      if (key === undefined) {
        const isDecidedElsewhere = fields.some((other) =>
          other.member.name === member.name && (this.#isIgnored(other) || other.attribute("Key"))
        );
        if (!hasKeys || !member.getter?.isPublic || isDecidedElsewhere) continue;
        throw new Unresolved(
          `${label} is public and has no key, so C# refuses the type; add [Key] or [IgnoreMember]`,
          place,
        );
      }
      const other = members.get(key);
      if (!this.#can(member.getter)) {
        const remedy = 'if the program writes it, list "StandardResolverAllowPrivate" under "resolvers" in the config';
        if (!other) {
          this.#context.warn(`${label} is not public, so the standard resolver leaves it out; ${remedy}`, place);
        }
      } else if (other && !(other.member.name === member.name && member.isProperty)) {
        throw new Unresolved(
          `${label} has the same key as ${other.member.name}, so C# refuses the type; renumber one`,
          place,
        );
      } else if (members.keys().some((known) => typeof known !== typeof key)) {
        throw new Unresolved(`${label} mixes integer and string keys, so C# refuses the type; use one kind`, place);
      } else members.set(key, other ? { ...other, attribute } : this.#serialised(field, key));
    }
    return [...members.values()];
  }

  #keyOf({ member, attribute, place }: Field, hasKeys: boolean): number | string | undefined {
    const marker = attribute(hasKeys ? "Key" : "DataMember");
    if (!marker) return undefined;
    const key = hasKeys
      ? this.#argument(marker, "x", 0)
      : this.#argument(marker, "Order") ?? this.#argument(marker, "Name") ?? member.name;
    if (typeof key === "string" ? key.isWellFormed() : typeof key === "number" && key >= 0 && key < 0xffff) {
      return key as string;
    }
    throw new Unresolved(`The key of ${member.name} must be text or a number from 0 to 65534; change it`, place);
  }

  /** The members that a constructor takes, in its order, if each of its parameters has one. */
  #taken(
    { parameters, part }: Constructor,
    members: readonly Serialised[],
    hasStringKeys: boolean,
  ): Serialised[] | undefined {
    const { interpreter } = this.#context;
    const taken = parameters.map(({ name, type }, at) => {
      const isNamed = (other: unknown): boolean => String(other).toLowerCase() === name.toLowerCase();
      const found = hasStringKeys
        ? members.find(({ key }) => isNamed(key)) ?? members.find(({ member }) => isNamed(member.name))
        : members[at];
      return found &&
          interpreter.isAssignable(interpreter.program.resolve(type, { part, owner: this.#type }), found.type)
        ? found
        : undefined;
    });
    return taken.every((member) => member !== undefined) ? taken : undefined;
  }

  /** The marked constructor, or else the one with the most parameters that all match. */
  #chooseConstructor(members: readonly Serialised[], hasStringKeys: boolean): Chosen | undefined {
    const { interpreter: { program }, warn } = this.#context;
    const { constructors, parts } = this.#type.declaration!;
    const marked = constructors.filter(({ node, part }) =>
      named(program, attributesOf(node), { part, owner: this.#type }, "SerializationConstructor").length > 0
    );
    const isStruct = kindOf(this.#type) === "struct";
    const usable = marked.length > 0 ? marked : constructors.filter(({ isPublic }) => isPublic || this.#allowsPrivate);
    for (const constructor of usable.toSorted((a, b) => b.parameters.length - a.parameters.length)) {
      const taken = this.#taken(constructor, members, hasStringKeys);
      // A struct that takes no arguments starts as zeros, even if it has a constructor.
      if (taken) return { constructor: isStruct && taken.length === 0 ? undefined : constructor, taken };
    }
    if ((isStruct ? usable : constructors).length === 0) {
      return { constructor: undefined, taken: [] };
    }
    warn(
      `No constructor of ${displayName(this.#type)} matches its members, so C# cannot read it and it has no defaults`,
      placeOf(parts[0], parts[0].node),
    );
  }

  /** Constructs the object with a zero for this member, while the others may be anything. */
  #missing(wanted: Serialised, members: readonly Serialised[], { constructor, taken }: Chosen): Value {
    const { interpreter } = this.#context;
    // An object's state is kept by name, so it cannot tell a hidden member from the one that hides it.
    if (members.some((other) => other !== wanted && other.member.name === wanted.member.name)) unknown();
    const locals = new Map(
      constructor?.parameters.map(({ name }, at) => [
        name,
        taken[at] === wanted ? interpreter.zero(wanted.type) : undefined,
      ]),
    );
    const object = interpreter.run(this.#type, { constructor, locals });
    const state = object.data as Map<string, Value | undefined>;
    for (const { member } of members) if (member.name !== wanted.member.name) state.set(member.name, undefined);
    return interpreter.read(object, wanted.member.name);
  }
}

interface Chosen {
  readonly constructor: Constructor | undefined;
  readonly taken: readonly Serialised[];
}

function propertiesFirst(fields: readonly Field[]): Field[] {
  return fields.toSorted((a, b) => Number(b.member.isProperty) - Number(a.member.isProperty));
}

/** Whether the program's resolvers write a class or a struct member by member. */
export function hasContract({ interpreter: { program }, config }: Context, type: Type): boolean {
  return config.resolvers?.includes("ContractlessStandardResolver") ||
    ["CultDocument", "DataContract"].some((name) => ofType(program, type, name).length > 0) ||
    program.lineageOf(type).some((each) => ofType(program, each, "MessagePackObject").length > 0);
}

/** How a class or a struct is written. */
export function contractOf(context: Context, type: Type): Contract {
  return new ContractReader(context, type).read();
}
