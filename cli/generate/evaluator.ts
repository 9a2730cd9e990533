/** Works out constants, initialisers and simple constructors as C# would, and gives up on anything else. */

import { type Member, modifiersOf } from "./declarations.ts";
import { field, identifier, nameOf, partOf, partsOf, type Syntax } from "./grammar.ts";
import { CONTAINERS, LEAVES } from "./known_types.ts";
import { ifKnown } from "./problems.ts";
import type { Program } from "./program.ts";
import { identityOf, isArray, isValueType, kindOf, type Scope, system, type Type, withoutNullable } from "./types.ts";
import * as values from "./values.ts";
import { castNumber, INTEGERS, isNumeric, of, unknown, type Value } from "./values.ts";

/** An object's members, or a constructor's parameters. One whose value is not known is undefined. */
export type State = Map<string, Value | undefined>;

/** What an expression can see. */
export interface Frame extends Scope {
  readonly locals?: State;
  /** The object under construction. */
  readonly self?: Value;
}

/** A longer collection is not worth writing out as a default. */
const MAX_ITEMS = 4096;
/** These bound a constant that depends on itself, and a constructor that builds a tree. */
const MAX_DEPTH = 200;
const MAX_STEPS = 100_000;

/** The order of these is not the order in which items were added. */
const REORDERING = /Sorted|Stack|Bag|Concurrent|Immutable(Hash|Dict)|Frozen/;

/** The expression in an argument. */
export function argumentValue(argument: Syntax): Syntax {
  return partsOf(argument).at(-1)!;
}

/** Evaluates expressions. Each method throws `NotConstant` for a value that it cannot know. */
export abstract class Evaluator {
  readonly #constants = new Map<Member, Value>();
  #depth = 0;
  #steps = 0;

  constructor(readonly program: Program) {}

  /** Makes an object of a type that the source declares, by the constructor that the arguments choose. */
  protected abstract construct(type: Type, args: readonly Syntax[], frame: Frame): Value;
  /** Reads an object's member. */
  abstract read(object: Value, name: string): Value;
  /** Sets an object's member. */
  protected abstract assign(object: Value, name: string, value: (type: Type) => Value): void;
  /** A struct whose every field is zero. */
  protected abstract blank(type: Type): Value;

  /** The value of an expression, converted to `target` if that is given. */
  evaluate(node: Syntax, frame: Frame, target?: Type): Value {
    const value = this.bounded(() => this.#evaluate(node, frame, target));
    return target ? this.convert(value, target) : value;
  }

  /** Runs a step that may recurse. */
  protected bounded<T>(work: () => T): T {
    if (this.#depth === 0) this.#steps = 0;
    if (this.#depth >= MAX_DEPTH || ++this.#steps > MAX_STEPS) unknown();
    this.#depth++;
    try {
      return work();
    } finally {
      this.#depth--;
    }
  }

  /** C#'s `default` of a type. */
  zero(type: Type): Value {
    const isStruct = isValueType(type) ?? (type.annotation === "nullable" && !type.isParameter ? false : unknown());
    if (!isStruct || type.name === "System.Nullable" || CONTAINERS.get(type.name) === "ref") {
      return { type, data: null };
    }
    if (type.declaration) return kindOf(type) === "enum" ? { type, data: 0n } : this.bounded(() => this.blank(type));
    if (isNumeric(type)) return castNumber(of("Int32", 0n), type);
    if (CONTAINERS.get(type.name) === "tuple") return { type, data: type.args.map((item) => this.zero(item)) };
    if (CONTAINERS.has(type.name)) return { type, data: type.name.endsWith("Memory") ? [] : null };
    const zeros: Record<string, Value["data"]> = { bool: false, guid: values.EMPTY_GUID, half: 0 };
    return { type, data: zeros[LEAVES.get(type.name)!] ?? 0n };
  }

  /** The integer type under an enum. */
  underlying(type: Type): Type {
    return this.program.basesOf(type)[0] ?? system("Int32");
  }

  /** Whether a variable of type `to` can hold a `from` as it is. */
  isAssignable(to: Type, from: Type): boolean {
    if (to.name === "System.Object" || identityOf(withoutNullable(to)) === identityOf(from)) return true;
    return this.program.ancestorsOf(from).some((each) => {
      if (identityOf(each) === identityOf(to)) return true;
      const [wanted, given] = [to, each].map(({ name }) => name === "[]" ? "list" : CONTAINERS.get(name));
      const isInterface = /\.I[A-Z]\w+$/.test(to.name) && wanted !== undefined;
      if (!isInterface || !given) return false;
      if (wanted === "objects") return true;
      const isGeneral = /\.I(Enumerable|(ReadOnly)?Collection)$/.test(to.name);
      const items = isGeneral && given === "map"
        ? [system("Collections.Generic.KeyValuePair", ...each.args)]
        : each.args;
      const isLike = wanted === given || (isGeneral && ["set", "map"].includes(given));
      return isLike && to.args.every((arg, at) => this.isAssignable(arg, items[at]));
    });
  }

  /** An implicit conversion, or with `isCast` an explicit one. Conversions that the program defines are not known. */
  convert(value: Value, given: Type, isCast = false): Value {
    const type = withoutNullable(given);
    if (value.data === null) {
      return isValueType(given) && given === type && !CONTAINERS.has(type.name) ? unknown() : value;
    }
    const from = isCast && kindOf(value.type) === "enum" ? this.underlying(value.type) : value.type;
    if (isNumeric(from) && kindOf(type) === "enum" && (isCast || value.data === 0n)) {
      return { type, data: castNumber(value, this.underlying(type)).data };
    }
    if (isNumeric(from) && isNumeric(type)) {
      const converted = castNumber(value, type);
      const isLossy = INTEGERS.has(type.name)
        ? converted.data !== value.data
        : from.name === "System.Double" && type.name !== from.name;
      return isLossy && !isCast ? unknown() : converted;
    }
    return this.isAssignable(type, value.type) ? value : unknown();
  }

  /** A constant, an enum's value or a static read-only field of a type or its bases. */
  staticMember(type: Type, name: string): Value | undefined {
    for (const owner of this.program.lineageOf(type)) {
      const members = owner.declaration?.members ?? [];
      const member = members.find((member) => member.name === name);
      if (!member) continue;
      if (owner.args.length > 0) return this.#staticValue(member, owner);
      if (kindOf(owner) === "enum" && !member.initialiser && !this.#constants.has(member)) {
        // Counting forward keeps a long enum from recursing once for each value.
        const earlier = members.slice(0, members.indexOf(member));
        const start = Math.max(earlier.findLastIndex((each) => each.initialiser || this.#constants.has(each)), 0);
        for (const each of earlier.slice(start)) {
          this.#constants.getOrInsertComputed(each, () => this.#staticValue(each, owner));
        }
      }
      return copied(this.#constants.getOrInsertComputed(member, () => this.#staticValue(member, owner)));
    }
  }

  #staticValue(member: Member, owner: Type): Value {
    const { part, modifiers, initialiser, getter, setter } = member;
    const frame = { part, owner };
    if (!member.type) {
      const { members } = owner.declaration!;
      const previous = members[members.indexOf(member) - 1];
      const value = initialiser
        ? this.convert(this.evaluate(initialiser, frame), this.underlying(owner), true).data
        : previous
        ? this.staticMember(owner, previous.name)!.data as bigint + 1n
        : 0n;
      return { type: owner, data: value };
    }
    const isFixed = modifiers.includes("const") ||
      (modifiers.includes("static") && (member.isProperty ? !setter : modifiers.includes("readonly")));
    const expression = getter?.body ? returnedBy(getter.body) : initialiser;
    return isFixed && expression
      ? this.evaluate(expression, frame, this.program.resolve(member.type, frame))
      : unknown();
  }

  #name(name: string, frame: Frame): Value | undefined {
    if (frame.locals?.has(name)) return frame.locals.get(name) ?? unknown();
    if (frame.self && (frame.self.data as State).has(name)) return this.read(frame.self, name);
    const types = [...this.program.enclosing(frame), ...this.program.staticImports(frame)];
    const value = types.values().map((type) => this.staticMember(type, name)).find(Boolean);
    // Inside an enum, its own values are plain integers.
    return value && kindOf(frame.owner) === "enum" ? this.#withoutEnum(value) : value;
  }

  #withoutEnum(value: Value): Value {
    return kindOf(value.type) === "enum" ? { ...value, type: this.underlying(value.type) } : value;
  }

  #typeNamed(node: Syntax, frame: Frame): Type | undefined {
    return ifKnown(() => this.program.resolve(node, frame));
  }

  #memberAccess(node: Syntax, frame: Frame): Value {
    const [left, name] = [node.children[0], nameOf(node)];
    if (left.type === "this") return this.read(frame.self ?? unknown(), name);
    const variable = left.type === "identifier" ? ifKnown(() => this.#name(identifier(left), frame)) : undefined;
    const type = variable?.data instanceof Map && variable.data.has(name) ? undefined : this.#typeNamed(left, frame);
    const constant = type &&
      (type.declaration ? this.staticMember(type, name) : ifKnown(() => values.libraryConstant(type, name)));
    return constant ?? this.read(this.evaluate(left, frame), name);
  }

  #invocation(node: Syntax, frame: Frame): Value {
    const [callee, args] = [field(node, "function"), partsOf(field(node, "arguments"))];
    if (callee.text === "nameof") {
      return of("String", identifier({ text: args[0].text.split(".").at(-1)!.replace(/<[^]*/, "").trim() }));
    }
    const name = callee.childForFieldName("name") ?? callee;
    // Unity.Mathematics has a function named after each of its types.
    if (/^(math\.)?(bool|u?int|float|double)[234]$/.test(callee.text)) {
      const [part] = this.program.partsNamed(name.text);
      return this.construct(this.program.typeOf(part), args, frame);
    }
    const type = (callee === name ? frame.owner : this.#typeNamed(callee.children[0], frame)) ?? unknown();
    if (type.declaration) return args.length === 0 ? this.#made(type, identifier(name)) : unknown();
    if (name.type === "generic_name" && /^(System\.(Linq\.)?)?(Array|Enumerable)$/.test(type.name)) {
      const items = partsOf(partOf(name, "type_argument_list")).map((item) => this.program.resolve(item, frame));
      if (partsOf(name)[0].text === "Empty") return { type: { name: "[]", args: items }, data: [] };
    }
    return values.libraryCall(type, name.text, args.map((arg) => this.#positional(arg, frame)));
  }

  /** What a static method gives, if it takes nothing and only returns an expression. */
  #made(owner: Type, name: string): Value {
    for (const part of owner.declaration!.parts) {
      const method = partsOf(part.node.childForFieldName("body")).find((node) =>
        node.type === "method_declaration" && nameOf(node) === name && modifiersOf(node).includes("static") &&
        partsOf(field(node, "parameters")).length === 0
      );
      const [body, frame] = [method?.childForFieldName("body"), { part, owner }];
      if (!body) continue;
      return this.evaluate(
        returnedBy(body) ?? unknown(),
        frame,
        this.program.resolve(field(method!, "returns"), frame),
      );
    }
    return unknown();
  }

  #positional(argument: Syntax, frame: Frame, target?: Type): Value {
    return partsOf(argument).length > 1 ? unknown() : this.evaluate(argumentValue(argument), frame, target);
  }

  #collection(type: Type, nodes: readonly Syntax[], frame: Frame, earlier: readonly Value[] = []): Value {
    const form = isArray(type) ? "list" : CONTAINERS.get(type.name);
    if (nodes.length === 0 && form) return { type, data: earlier };
    if (nodes.length > 1 && REORDERING.test(type.name)) unknown();
    if (form !== "list" && form !== "set" && form !== "map") return unknown();
    const items = nodes.map((node): Value => {
      if (form !== "map") return this.evaluate(node, frame, type.args[0]);
      const pair = node.type === "assignment_expression"
        ? [argumentValue(partsOf(field(node, "left"))[0] ?? unknown()), field(node, "right")]
        : node.type === "initializer_expression"
        ? partsOf(node)
        : unknown();
      return { type, data: pair.map((part, at) => this.evaluate(part, frame, type.args[at])) };
    });
    const data = [...earlier, ...items];
    const keys = data.map(({ data }) => form === "map" ? (data as Value[])[0].data : data);
    return form !== "list" && new Set(keys).size < keys.length ? unknown() : { type, data };
  }

  #array(type: Type, sizes: readonly Syntax[], initialiser: Syntax | undefined, frame: Frame): Value {
    const lengths = sizes.map((size) => Number(this.evaluate(size, frame, system("Int32")).data));
    let nodes = initialiser ? [initialiser] : [];
    for (let rank = 0; initialiser && rank < type.name.length - 1; rank++) {
      lengths[rank] = partsOf(nodes[0]).length;
      nodes = nodes.flatMap(partsOf);
    }
    const count = lengths.reduce((product, length) => product * length, 1);
    if (count > MAX_ITEMS || count < 0) unknown();
    const list = this.#collection(
      { ...type, name: "[]" },
      nodes,
      frame,
      initialiser ? [] : Array.from({ length: count }, () => this.zero(type.args[0])),
    );
    return type.name === "[]" ? list : { type, data: [...lengths.map((length) => of("Int32", BigInt(length))), list] };
  }

  /** Applies what stands in braces after `new`. */
  #initialised(value: Value, initialiser: Syntax | undefined, frame: Frame): Value {
    if (!(value.data instanceof Map)) {
      return initialiser
        ? this.#collection(value.type, partsOf(initialiser), frame, value.data as Value[] ?? unknown())
        : value;
    }
    for (const node of partsOf(initialiser)) {
      const [left, right] = node.type === "assignment_expression" ? partsOf(node) : unknown();
      if (left.type !== "identifier") unknown();
      this.assign(
        value,
        identifier(left),
        (type) =>
          right.type === "initializer_expression"
            ? this.#initialised(this.read(value, identifier(left)), right, frame)
            : this.evaluate(right, frame, type),
      );
    }
    return value;
  }

  #created(type: Type, args: readonly Syntax[], frame: Frame): Value {
    if (type.declaration && kindOf(type) !== "enum") return this.construct(type, args, frame);
    if (args.length === 0 && isValueType(type)) return this.zero(type);
    const form = CONTAINERS.get(type.name);
    if (form === "tuple") return { type, data: args.map((arg, at) => this.#positional(arg, frame, type.args[at])) };
    if (!form || form === "ref" || form === "bits") {
      return values.libraryCall(type, "new", args.map((arg) => this.#positional(arg, frame)));
    }
    const items = args.length === 1 && form === "list" && !REORDERING.test(type.name) &&
      ifKnown(() => this.#positional(args[0], frame, system("Collections.Generic.IEnumerable", ...type.args)));
    if (items && Array.isArray(items.data)) return { type, data: items.data };
    // A capacity or a comparer leaves a collection empty.
    const givesNoItems = (arg: Syntax): boolean =>
      /Comparer\b/.test(arg.text) || isNumeric(this.evaluate(argumentValue(arg), frame).type);
    return args.every(givesNoItems) ? { type, data: [] } : unknown();
  }

  #operation(node: Syntax, frame: Frame, target?: Type): Value {
    const operator = field(node, "operator").type;
    if (operator === "??") {
      const left = this.evaluate(field(node, "left"), frame);
      return left.data === null ? this.evaluate(field(node, "right"), frame, target) : left;
    }
    const operands = ["left", "right"].map((side) => this.evaluate(field(node, side), frame));
    const [left, right] = operands.map((operand) => this.#withoutEnum(operand));
    const enumType = operands.find(({ type }) => kindOf(type) === "enum")?.type;
    if (enumType && operands.some(({ data }) => typeof data !== "bigint")) unknown();
    const value = values.binary(operator, left, right);
    return enumType && /^[|&^+]$/.test(operator) ? this.convert(value, enumType, true) : value;
  }

  #evaluate(node: Syntax, frame: Frame, target?: Type): Value {
    const parts = partsOf(node);
    const wanted = (): Type => withoutNullable(target ?? unknown());
    const written = (): Type => this.program.resolve(field(node, "type"), frame);
    const initialiser = partOf(node, "initializer_expression");
    switch (node.type) {
      case "identifier":
        return this.#name(identifier(node), frame) ?? unknown();
      case "member_access_expression":
        return this.#memberAccess(node, frame);
      case "invocation_expression":
        return this.#invocation(node, frame);
      case "parenthesized_expression":
      case "checked_expression":
      case "expression_element":
      case "collection_element":
        return this.evaluate(parts[0], frame, target);
      case "postfix_unary_expression":
        return node.text.endsWith("!") ? this.evaluate(parts[0], frame, target) : unknown();
      case "prefix_unary_expression": {
        const operand = this.evaluate(parts[0], frame);
        const value = values.unary(node.children[0].type, this.#withoutEnum(operand));
        return kindOf(operand.type) === "enum" ? this.convert(value, operand.type, true) : value;
      }
      case "binary_expression":
        return this.#operation(node, frame, target);
      case "conditional_expression":
        return this.evaluate(parts[this.evaluate(parts[0], frame, system("Boolean")).data ? 1 : 2], frame, target);
      case "cast_expression": {
        const operand = field(node, "value");
        // The grammar takes `(A) - 1` for a cast whether or not A is a type.
        const isType = field(node, "type").type === "predefined_type" || !/^[-+&*]/.test(operand.text);
        return isType ? this.convert(this.evaluate(operand, frame), written(), true) : unknown();
      }
      case "default_expression":
        return this.zero(parts.length > 0 ? written() : target ?? unknown());
      case "interpolated_string_expression":
        return of("String", parts.map((part) => this.#interpolated(node, part, frame)).join(""));
      case "tuple_expression": {
        const type = wanted().name === "System.ValueTuple" && parts.length < 8 ? wanted() : unknown();
        return { type, data: parts.map((part, at) => this.evaluate(argumentValue(part), frame, type.args[at])) };
      }
      case "object_creation_expression":
      case "implicit_object_creation_expression": {
        const type = node.type.startsWith("implicit") ? wanted() : written();
        return this.#initialised(
          this.#created(type, partsOf(partOf(node, "argument_list")), frame),
          initialiser,
          frame,
        );
      }
      case "array_creation_expression": {
        let outermost = field(node, "type");
        while (field(outermost, "type").type === "array_type") outermost = field(outermost, "type");
        return this.#array(written(), partsOf(field(outermost, "rank")), initialiser, frame);
      }
      case "implicit_array_creation_expression":
        return this.#array(
          isArray(wanted()) ? wanted() : { name: "[]", args: [wanted().args[0] ?? unknown()] },
          [],
          initialiser,
          frame,
        );
      case "initializer_expression":
        return isArray(wanted()) ? this.#array(wanted(), [], node, frame) : unknown();
      case "collection_expression":
        return this.#collection(wanted(), parts, frame);
      default:
        return values.literalValue(node.type, node.text);
    }
  }

  #interpolated(string: Syntax, part: Syntax, frame: Frame): string {
    if (!/^\$"(?!"")/.test(string.text)) unknown();
    if (part.type === "interpolation_start") return "";
    if (part.type !== "interpolation") return values.unescaped(part.text).replace(/([{}])\1/g, "$1");
    return partsOf(part).length === 3 ? values.asText(this.evaluate(partsOf(part)[1], frame)) : unknown();
  }
}

/** The expression of a body that does nothing but give it. */
export function returnedBy(body: Syntax): Syntax | undefined {
  const [first] = partsOf(body);
  return body.type === "arrow_expression_clause"
    ? first
    : first?.type === "return_statement"
    ? partsOf(first)[0]
    : undefined;
}

/** A copy of an object, which can be changed without changing the constant that it came from. */
function copied({ type, data }: Value): Value {
  return {
    type,
    data: data instanceof Map ? new Map(data.entries().map(([name, held]) => [name, held && copied(held)])) : data,
  };
}
