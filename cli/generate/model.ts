/** Finds the serialised types of a program, and works out a declaration for each and for all that they use. */

import { argument, type Attribute, ofType, typeArgument } from "./attributes.ts";
import { type Config, entryFor, isExcluded, namesType } from "./config.ts";
import { checkSyntax, constantIn, type Context, type Contract, contractOf, hasContract } from "./contract.ts";
import { modifiersOf, type Part, placeOf } from "./declarations.ts";
import { documentOf, schemaNameOf } from "./documents.ts";
import { type Declarer, Forms, GIVE_CODEC } from "./forms.ts";
import { Interpreter } from "./interpreter.ts";
import { LEAVES } from "./known_types.ts";
import { Excluded, ifKnown, NotConstant, type Place, type Problem, Unresolved } from "./problems.ts";
import type { Program } from "./program.ts";
import { displayName, identityOf, isValueType, kindOf, simpleName, type Type } from "./types.ts";
import { type Body, type Declared, type Document, isOpen, orNil, type Slot, type Wire } from "./wire.ts";

/** The declarations that can be written, and what there is to say about the source. */
export interface Model {
  readonly declarations: readonly Declared[];
  readonly problems: readonly Problem[];
}

/** Gives each of some items, and may show how far it has come. */
export type Track = <T>(items: readonly T[]) => Iterable<T>;

/** The attributes that make a type serialised. `[DataContract]` may be meant for another serialiser. */
const MARKERS = ["MessagePackObject", "Union", "CultDocument", "DataContract"];
const MAY_BE_MARKED = /MessagePackObject|CultDocument|DataContract|\bUnion(Attribute)?\s*[(<;]/;
/** A generic type may hold ever deeper instances of itself. */
const MAX_NESTING = 12;

function nestingOf({ args }: Type): number {
  return 1 + Math.max(0, ...args.map(nestingOf));
}

function isAbstract(type: Type): boolean {
  return kindOf(type) === "interface" ||
    type.declaration!.parts.some(({ node }) => modifiersOf(node).includes("abstract"));
}

/** Some declarations and all that they use. */
function withUses(start: Iterable<Declared>): Set<Declared> {
  const all = new Set(start);
  for (const { uses } of all) for (const used of uses) all.add(used);
  return all;
}

/** The declarations that cannot be written, and the records that hold them. A union only loses the arm. */
function leaveOut(all: readonly Declared[], isFatal: (problem: Problem) => boolean): Set<Declared> {
  const leftOut = new Set(
    all.filter(({ body, problems }) => !body || (body.kind !== "union" && problems.some(isFatal))),
  );
  for (const lost of leftOut) {
    for (const user of all.filter((each) => each.uses.has(lost) && !leftOut.has(each))) {
      const { body, type, place } = user;
      const outcome = body!.kind === "union" ? "cannot read its arm" : "is left out, like its member's type";
      user.problems.push({
        severity: "warning",
        message: `${displayName(type)} ${outcome} ${displayName(lost.type)}`,
        ...place,
      });
      if (body!.kind !== "union") leftOut.add(user);
      else {
        user.body = { kind: "union", arms: body!.arms.filter(({ target }) => target !== lost) };
        user.uses.delete(lost);
      }
    }
  }
  return leftOut;
}

class Builder implements Declarer, Context {
  readonly interpreter: Interpreter;
  readonly #forms: Forms;
  readonly #declared = new Map<string, Declared>();
  readonly #documents: Type[] = [];
  readonly #exclusions = new Set<Problem>();
  /** What is being worked out. Uses and problems are noted on it. */
  #current: Pick<Declared, "uses" | "problems"> = { uses: new Set(), problems: [] };

  constructor(readonly program: Program, readonly config: Config) {
    this.interpreter = new Interpreter(program);
    this.#forms = new Forms(program, config, this);
  }

  readonly warn = (message: string, place: Place): void => {
    this.#current.problems.push({ severity: "warning", message, ...place });
  };

  declared(type: Type): Wire {
    if (nestingOf(type) > MAX_NESTING) {
      throw new Unresolved(`${simpleName(type)} nests in itself without end; exclude it`);
    }
    const [part] = type.declaration!.parts;
    const hasArms = ofType(this.program, type, "Union").length > 0;
    if (isAbstract(type) && !hasArms) {
      throw new Unresolved(`${displayName(type)} is abstract and has no [Union]; add its arms, or ${GIVE_CODEC}`);
    }
    if (!isAbstract(type) && kindOf(type) !== "enum" && !hasContract(this, type)) {
      throw new Unresolved(
        `${displayName(type)} has no [MessagePackObject]; ${GIVE_CODEC}, or exclude it, or if the program needs no ` +
          'attributes, list "ContractlessStandardResolver" under "resolvers"',
      );
    }
    // An instance with no parameter left gets a declaration of its own, since its arguments decide its defaults.
    const own = isOpen(type) ? this.program.typeOf(part) : type;
    const target = this.#declared.getOrInsertComputed(
      identityOf(own),
      () => ({ type: own, place: placeOf(part, part.node), uses: new Set(), problems: [] }),
    );
    this.#current.uses.add(target);
    return { kind: "declared", target, parts: isOpen(type) ? type.args.map((arg) => this.#forms.of(arg)) : [] };
  }

  targetsOf(type: Type): (string | null)[] {
    const own = schemaNameOf(this, type);
    const isKind = (document: Type): boolean =>
      document.declaration !== type.declaration &&
      this.program.ancestorsOf(document).some((each) => identityOf(each) === identityOf(type));
    return [...new Set([own ?? null, ...this.#documents.filter(isKind).map((each) => schemaNameOf(this, each)!)])];
  }

  build(track: Track): Model {
    const top = this.#current;
    const [needed, welcome] = [new Set<Declared>(), new Set<Declared>()];
    for (const { type, isNeeded } of this.#roots(track)) {
      const [part] = type.declaration!.parts;
      this.#current = { uses: isNeeded ? needed : welcome, problems: isNeeded ? top.problems : [] };
      this.#attempt(placeOf(part, part.node), () => this.#forms.notNull(type));
    }
    for (const declared of this.#declared.values()) {
      this.#current = declared;
      declared.body = this.#attempt(declared.place, () => this.#body(declared.type));
      declared.document = this.#attempt(declared.place, () => this.#document(declared));
    }
    const all = [...this.#declared.values()];
    for (const declared of all) this.#checkRecursion(declared);
    // What is wrong with a type that holds an excluded one no longer matters.
    for (const { problems } of all) {
      const exclusion = problems.find((problem) => this.#exclusions.has(problem));
      if (exclusion) problems.splice(0, Infinity, exclusion);
    }
    const required = withUses(needed);
    const leftOut = leaveOut(all, (problem) => problem.severity === "error" || this.#exclusions.has(problem));
    const declarations = withUses([...needed, ...welcome].filter((root) => !leftOut.has(root)));
    const problems = all.flatMap(({ type, problems }, at): Problem[] => {
      if (required.has(all[at]) || declarations.has(all[at])) return problems;
      const error = welcome.has(all[at]) && problems.find(({ severity }) => severity === "error");
      if (!error) return welcome.has(all[at]) ? problems : [];
      return [{ ...error, severity: "warning", message: `${displayName(type)} is left out: ${error.message}` }];
    });
    return { declarations: [...declarations], problems: [...top.problems, ...problems] };
  }

  /** Does some work, and notes the error if the source does not allow it. */
  #attempt<T>(place: Place, work: () => T, subject = ""): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof Unresolved || error instanceof NotConstant)) throw error;
      const message = ((error as Unresolved).place ? "" : subject) +
        (error.message || "Cannot work out this declaration; simplify it, or exclude the type");
      const severity = error instanceof Excluded ? "warning" : "error";
      const problem = { severity, message, ...(error as Unresolved).place ?? place } as const;
      if (error instanceof Excluded) this.#exclusions.add(problem);
      this.#current.problems.push(problem);
    }
  }

  /** The types to start from. One that is not needed is left out if it cannot be resolved. */
  #roots(track: Track): { type: Type; isNeeded: boolean }[] {
    const { program, config } = this;
    const parts: Part[] = [];
    for (const source of track(program.sources.filter(({ text }) => MAY_BE_MARKED.test(text)))) {
      this.#attempt({ path: source.path, line: 1 }, () => {
        const file = program.file(source);
        parts.push(...file.parts);
        for (const { line, condition } of config.symbols ? [] : file.hidden) {
          const message =
            `#if ${condition} hides serialised declarations; list the build's "symbols" in the config, even if it has none`;
          this.warn(message, { path: file.path, line });
        }
        const lost = file.unreadable.find(({ text }) => MAY_BE_MARKED.test(text));
        const place = lost && { path: file.path, line: lost.startPosition.row + 1 };
        if (place) {
          throw new Unresolved(
            "Cannot read the C# that starts here; mend it, or leave the file out of the paths",
            place,
          );
        }
      });
    }
    const marked = parts.filter(({ fullName }) => !isExcluded(config, { name: fullName })).flatMap((part) => {
      const type = program.typeOf(part);
      const markers = MARKERS.filter((name) => ofType(program, type, name).length > 0);
      if (markers.includes("CultDocument")) this.#documents.push(type);
      const isWritten = isAbstract(type) ? markers.includes("Union") : markers.length > 0;
      return isWritten ? [{ type, isNeeded: markers[0] !== "DataContract" && !isOpen(type) }] : [];
    });
    return config.roots?.flatMap((name) => {
      const found = program.partsNamed(simpleName({ name })).filter(({ fullName }) => namesType(name, fullName));
      if (found.length > 0) return found.map((part) => ({ type: program.typeOf(part), isNeeded: true }));
      throw new Unresolved(`The config has the root ${name}, which no source declares; correct it`);
    }) ?? marked;
  }

  /** A generic function can refer to the codec that it is making, but two cannot call each other for ever. */
  #checkRecursion(declared: Declared): void {
    if (!isOpen(declared.type) || !declared.body) return;
    const isOtherUse = (wire: Wire): boolean =>
      wire.parts.some(isOtherUse) || (wire.kind === "declared" && wire.target === declared &&
        wire.parts.some((part, at) => part.kind !== "parameter" || part.name !== declared.type.args[at].name));
    const others = [...declared.uses].filter((used) => used !== declared && isOpen(used.type));
    const slots = "slots" in declared.body ? declared.body.slots : [];
    if (!withUses(others).has(declared) && !slots.some(({ wire }) => isOtherUse(wire))) return;
    const message = "it holds itself through other generic types, so only its instances have codecs";
    declared.problems.push({ severity: "error", message, ...declared.place });
  }

  #body(type: Type): Body {
    checkSyntax(type);
    if (kindOf(type) === "enum") return this.#enum(type);
    const arms = ofType(this.program, type, "Union");
    if (arms.length > 0 && !isAbstract(type)) {
      throw new Unresolved(
        `${displayName(type)} has a [Union], so C# needs it to be abstract; make it so, or exclude it`,
      );
    }
    return arms.length > 0 ? this.#union(type, arms) : this.#record(type);
  }

  #document({ type, body }: Declared): Document | undefined {
    if (!body || "labels" in body || ofType(this.program, type, "CultDocument").length === 0) return undefined;
    if (body.kind !== "union") return documentOf(this, type, body.slots);
    // Nothing constructs the abstract class itself, so its constructors need no remark.
    const { members } = contractOf({ interpreter: this.interpreter, config: this.config, warn: () => {} }, type);
    return documentOf(this, type, members.map((each) => this.#slot(type, each)));
  }

  #enum(type: Type): Body {
    const labels = new Map(type.declaration!.members.map(({ name, part, node }) => {
      const value = ifKnown(() => this.interpreter.staticMember(type, name));
      if (value) return [name, value.data as bigint];
      const message = `Cannot work out ${displayName(type)}.${name}; add the source of its constants to the paths`;
      throw new Unresolved(message, placeOf(part, node));
    }));
    const kind = ofType(this.program, type, "Flags").length > 0 ? "flags" : "enum";
    return { kind, codec: LEAVES.get(this.interpreter.underlying(type).name)!, labels };
  }

  #armType(attribute: Attribute): Type {
    const node = argument(attribute, "subType", 1)!;
    if (node?.type === "typeof_expression") return typeArgument(this.program, attribute, node);
    const name = String(constantIn(this.interpreter, attribute, node)).split(",")[0].trim();
    const part = this.program.partsNamed(simpleName({ name })).find(({ fullName }) => fullName === name);
    return part ? this.program.typeOf(part) : { name, args: [] };
  }

  #union(type: Type, attributes: readonly Attribute[]): Body {
    const arms: { key: number; target: Declared }[] = [];
    for (const attribute of attributes) {
      this.#attempt(placeOf(attribute.scope.part, attribute.node), () => {
        const key = constantIn(this.interpreter, attribute, argument(attribute, "key", 0)) as number;
        const arm = this.#armType(attribute);
        // C# picks the arm by a value's own class, so it never writes an abstract one.
        if (isExcluded(this.config, arm) || (arm.declaration && isAbstract(arm))) return;
        const wire = this.#forms.notNull(arm);
        if (wire.kind !== "declared" || wire.parts.length > 0) {
          throw new Unresolved(
            `The arm ${
              displayName(arm)
            } has no members of its own to put beside its kind; exclude it, or give the union's codec under "types" in the config`,
          );
        }
        if (arms.some((other) => other.key === key || other.target === wire.target)) {
          throw new Unresolved(`${displayName(type)} has key ${key} or its class twice, so C# refuses it; remove one`);
        }
        arms.push({ key, target: wire.target });
      });
    }
    return { kind: "union", arms };
  }

  #slot(type: Type, each: Contract["members"][number]): Slot {
    const { member, key, place, missing, isArgument } = each;
    let wire = this.#forms.of(each.type, each.attribute("MessagePackFormatter"));
    const isRequired = isArgument || member.modifiers.includes("required");
    // Whatever the annotation says, C# writes the null of a member that nothing sets, and of a struct's default.
    const isLeftNull = kindOf(type) === "struct" || (missing?.data === null && !isRequired);
    if (isLeftNull && isValueType(each.type) === false) wire = orNil(wire);
    const hasOwnValue = member.initialiser !== undefined && !isArgument;
    const isOpaque = isValueType(each.type) === undefined && !hasOwnValue;
    return {
      name: member.name,
      owner: simpleName(each.owner),
      key,
      wire,
      place,
      missing,
      isRequired: isOpaque || (isRequired && !hasOwnValue),
    };
  }

  #record(type: Type): Body {
    const { hasStringKeys, members } = contractOf(this, type);
    const retired = entryFor(this.config.retired, type.name) ?? [];
    const slots = members.flatMap((each) =>
      this.#attempt(each.place, () => {
        if (!retired.includes(each.key)) return this.#slot(type, each);
        throw new Unresolved(
          `Key ${JSON.stringify(each.key)} is retired, and old records may still hold it; use a new one`,
        );
      }, `${displayName(each.owner)}.${each.member.name}: `) ?? []
    );
    if (retired.some((key) => (typeof key === "string") !== hasStringKeys)) {
      throw new Unresolved(`The config retires keys of another kind than ${displayName(type)} has; correct them`);
    }
    return { kind: hasStringKeys ? "keyed" : "slots", slots, retired };
  }
}

/** Works out every serialised type of a program. */
export function buildModel(program: Program, config: Config, track: Track): Model {
  return new Builder(program, config).build(track);
}
