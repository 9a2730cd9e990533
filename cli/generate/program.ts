/** All the source files, and C#'s rules for finding the type that a name means. */

import {
  type Block,
  constructorsIn,
  type File,
  membersIn,
  parseFile,
  type Part,
  qualified,
  type Using,
  withArity,
} from "./declarations.ts";
import { field, identifier, type Parse, partOf, partsOf, type Syntax } from "./grammar.ts";
import { IMPLICIT_USINGS, isKnown, KEYWORDS, PRELUDE } from "./known_types.ts";
import { NotConstant, Unresolved } from "./problems.ts";
import { NO_PROJECT, type Project, type Source } from "./sources.ts";
import { type Declaration, isValueType, kindOf, type Scope, system, type Type } from "./types.ts";

/** Where a name is looked up from. A `using` directive's own target does not see the directives beside it. */
interface From {
  readonly block: Block;
  readonly scope?: Scope;
  readonly isUsing?: boolean;
}

/** One name of a dotted name. */
interface Step {
  readonly name: string;
  readonly args: readonly Type[];
}

/** Finds every type's name, and some words of comments too. */
const DECLARED_NAME = /\b(?:class|struct|interface|enum|record)(?=(?:\s|\/\*[^*]*\*\/)+@?([\p{ID_Continue}]+))/gu;
/** A tuple's eighth item is a tuple of the rest. */
const TUPLE_ITEMS = 7;

function tupleOf(items: Type[]): Type {
  const rest = items.length > TUPLE_ITEMS ? [tupleOf(items.slice(TUPLE_ITEMS))] : [];
  return system("ValueTuple", ...items.slice(0, TUPLE_ITEMS), ...rest);
}

/** Only the files that may declare a wanted name are parsed, since most of a project has nothing to do with its data. */
export class Program {
  readonly #parse: (source: Source) => File;
  readonly #sourcesByName = new Map<string, Source[]>();
  readonly #files = new Map<Source, File>();
  readonly #declarations = new Map<string, Declaration[]>();
  readonly #globalSources = new Map<Project, Source[]>();
  readonly #globalUsings = new Map<Project, Using[]>();
  readonly #basesInProgress = new Set<Declaration>();
  readonly #prelude: Source = { path: "(built in)", text: PRELUDE, project: NO_PROJECT };
  #declarationCount = 0;

  readonly sources: readonly Source[];

  constructor(sources: Iterable<Source>, symbols: readonly string[], parse: Parse) {
    this.#parse = (source) => parseFile(source, symbols, parse);
    this.sources = [...sources];
    for (const source of [this.#prelude, ...this.sources]) {
      const names = new Set(source.text.matchAll(DECLARED_NAME).map(([, name]) => name));
      for (const name of names) this.#sourcesByName.getOrInsert(name, []).push(source);
      if (/\bglobal\s+using\b/.test(source.text)) this.#globalSources.getOrInsert(source.project, []).push(source);
    }
  }

  /** A source, parsed. */
  file(source: Source): File {
    return this.#files.getOrInsertComputed(source, this.#parse);
  }

  /** Every part that has this simple name. */
  partsNamed(name: string): Part[] {
    const parts = (this.#sourcesByName.get(name) ?? []).flatMap((source) => this.file(source).parts);
    return parts.filter((part) => part.name === name);
  }

  /** Whether a type is one that the generator itself declares. */
  isBuiltIn({ declaration }: Type): boolean {
    return declaration?.parts[0].block.file.path === this.#prelude.path;
  }

  /** The type that a part declares, with its own parameters as its arguments. */
  typeOf(part: Part): Type {
    const all = this.#declarationsOf(part.key, part.name);
    // The search for names misses one that is spelled with escapes.
    if (!all.some(({ parts }) => parts.includes(part))) all.push(this.#declare([part]));
    const declaration = all.find(({ parts }) => parts.includes(part))!;
    const args = part.typeParameters.map((name) => ({ name, args: [], isParameter: true }));
    return { name: part.fullName, args, declaration };
  }

  /** The type that a node names. One that nothing declares keeps the name that is written. */
  resolve(node: Syntax, scope: Scope): Type {
    return this.#resolve(node, { block: scope.part.block, scope });
  }

  /** The base class and the interfaces that a type lists. */
  basesOf(owner: Type): Type[] {
    const { declaration } = owner;
    // Finding a base looks among the nested types of bases, which must not ask for these again.
    if (!declaration || this.#basesInProgress.has(declaration)) return [];
    this.#basesInProgress.add(declaration);
    try {
      return declaration.parts.flatMap((part) =>
        partsOf(partOf(part.node, "base_list")).filter(({ type }) => type !== "argument_list").map((node) =>
          this.resolve(node.type === "primary_constructor_base_type" ? partsOf(node)[0] : node, { part, owner })
        )
      );
    } finally {
      this.#basesInProgress.delete(declaration);
    }
  }

  /** A type and its base classes, the most derived first. The last may be one that nothing declares. */
  lineageOf(type: Type): Type[] {
    const lineage = [type];
    for (let at: Type | undefined = type; at && kindOf(at) === "class";) {
      // Of a type that nothing declares there is only its name to go by.
      at = this.basesOf(at).find((base) =>
        base.declaration ? kindOf(base) === "class" : !/(^|\.)(I[A-Z]\w*|Object)$/.test(base.name)
      );
      if (!at || lineage.some(({ declaration }) => declaration === at!.declaration)) break;
      lineage.push(at);
    }
    return lineage;
  }

  /** A type with every class and interface above it. */
  ancestorsOf(type: Type): Type[] {
    const all = [type];
    for (const each of all) {
      const bases = this.basesOf(each);
      all.push(...bases.filter((base) => !base.declaration || !all.some((t) => t.declaration === base.declaration)));
    }
    return all;
  }

  /** A scope's type, and then each type around it. */
  enclosing({ part, owner }: Scope): Type[] {
    const types = [owner];
    for (let outer = part.outer; outer; outer = outer.outer) {
      types.push({ ...this.typeOf(outer), args: owner.args.slice(0, outer.typeParameters.length) });
    }
    return types;
  }

  /** The types whose static members a scope may name directly, through `using static`. */
  staticImports({ part }: Scope): Type[] {
    const types: Type[] = [];
    for (let block: Block | undefined = part.block; block; block = block.outer) {
      types.push(...this.#usingsOf(block).filter(({ isStatic }) => isStatic).map((using) => this.#target(using)));
    }
    return types;
  }

  /** What an attribute is called, without `Attribute`, and through an alias if it has one. */
  attributeName(attribute: Syntax, { block }: Part): string {
    let node = field(attribute, "name");
    for (let at: Block | undefined = block; at && node.type === "identifier"; at = at.outer) {
      const { text } = node;
      node = this.#usingsOf(at).find(({ alias }) => alias === text || alias === `${text}Attribute`)?.target ?? node;
    }
    return node.text.replace(/<[^]*/, "").split(/[.:]/).at(-1)!.trim().replace(/Attribute$/, "");
  }

  #declarationsOf(key: string, name: string): Declaration[] {
    return this.#declarations.getOrInsertComputed(key, () => {
      const isPartial = (part: Part): boolean => part.node.children.some(({ text }) => text === "partial");
      const parts = this.partsNamed(name).filter((part) => part.key === key);
      const groups = Map.groupBy(parts, (part) => isPartial(part) ? part.block.file.project : part);
      return [...groups.values()].map((parts) => this.#declare(parts));
    });
  }

  #declare(parts: readonly Part[]): Declaration {
    const members = parts.flatMap(membersIn);
    // A record's parameter makes no property if the record declares one of that name.
    const written = new Set(members.filter(({ node }) => node.type !== "parameter").map(({ name }) => name));
    return {
      parts,
      members: members.filter(({ node, name }) => node.type !== "parameter" || !written.has(name)),
      constructors: parts.flatMap(constructorsIn),
      id: this.#declarationCount++,
    };
  }

  /** The type of this name directly in a namespace or a type. */
  #find(container: string, outerArgs: readonly Type[], { name, args }: Step, { block }: From): Type | undefined {
    if (isKnown(qualified(container, name), args.length)) return { name: qualified(container, name), args };
    const all = this.#declarationsOf(qualified(container, withArity(name, args.length)), name);
    // Unity's structs are written by formatters, so a copy of their source does not give their wire form.
    const declaration = [
      (file: File) => file.path === this.#prelude.path,
      (file: File) => file === block.file,
      (file: File) => file.project === block.file.project,
      () => true,
    ].values().map((prefers) => all.find(({ parts }) => prefers(parts[0].block.file))).find(Boolean);
    return declaration && { name: declaration.parts[0].fullName, args: [...outerArgs, ...args], declaration };
  }

  #nested(outer: Type, step: Step, from: From): Type | undefined {
    if (!this.#sourcesByName.has(step.name)) return undefined;
    return this.lineageOf(outer).values()
      .map(({ declaration, args }) => declaration && this.#find(declaration.parts[0].key, args, step, from))
      .find(Boolean);
  }

  /** Follows steps from a namespace or a type. */
  #follow(start: string | Type, steps: readonly Step[], from: From): Type | undefined {
    let at: string | Type | undefined = start;
    for (const step of steps) {
      if (typeof at === "string") at = this.#find(at, [], step, from) ?? qualified(at, step.name);
      else at = at && this.#nested(at, step, from);
    }
    return typeof at === "string" ? undefined : at;
  }

  #usingsOf(block: Block): Using[] {
    if (block.outer) return block.usings;
    const { project } = block.file;
    const globals = this.#globalUsings.getOrInsertComputed(
      project,
      () =>
        [{ path: "(project file)", text: project.usings, project }, ...this.#globalSources.get(project) ?? []]
          .flatMap((source) => this.file(source).globalUsings),
    );
    return [...block.usings, ...globals];
  }

  #target({ target, block }: Using): Type {
    return this.#resolve(target, { block, isUsing: true });
  }

  /** The namespaces that a directive may mean, since its name may begin in any namespace around it. */
  #namespaces({ target, block }: Using): string[] {
    const name = target.text.replace(/\s|@|^\w+::/g, "");
    const names: string[] = [];
    for (let at: Block | undefined = block; at; at = at.outer) names.push(qualified(at.namespace, name));
    return names;
  }

  #lookUp(steps: readonly Step[], from: From): Type {
    const [first, ...rest] = steps;
    const written = steps.map(({ name }) => name).join(".");
    const candidates: string[] = [];
    const within = (namespace: string, path = steps): Type | undefined => {
      candidates.push([namespace, ...path.map(({ name }) => name)].reduce(qualified));
      return this.#follow(namespace, path, from);
    };
    const { scope } = from;
    const parameter = scope?.part.typeParameters.lastIndexOf(written) ?? -1;
    if (parameter >= 0 && first.args.length === 0) return scope!.owner.args[parameter];
    let found: Type | undefined;
    for (const type of scope ? this.enclosing(scope) : []) found ??= this.#follow(type, steps, from);
    for (let block: Block | undefined = from.block; block && !found; block = block.outer) {
      found = within(block.namespace);
      const usings = from.isUsing && block === from.block ? [] : this.#usingsOf(block);
      const alias = first.args.length === 0 ? usings.find(({ alias }) => alias === first.name) : undefined;
      if (alias && !found) {
        const target = this.#target(alias);
        if (rest.length === 0) return target;
        found = this.#follow(target, rest, from);
        for (const namespace of this.#namespaces(alias)) found ??= within(namespace, rest);
        break;
      }
      for (const using of usings.filter(({ alias }) => alias === undefined)) {
        if (using.isStatic) found ??= this.#follow(this.#target(using), steps, from);
        // A directive brings in a namespace's types, and not the namespaces inside it.
        for (const namespace of using.isStatic ? [] : this.#namespaces(using)) {
          const type = found ? undefined : within(namespace, [first]);
          found ??= type && this.#follow(type, rest, from);
        }
      }
    }
    for (const namespace of rest.length === 0 ? IMPLICIT_USINGS : []) found ??= within(namespace);
    const args = steps.flatMap((step) => step.args);
    return found ?? { name: written, args, candidates: candidates.filter((name) => name.endsWith(steps.at(-1)!.name)) };
  }

  #stepsOf(node: Syntax, from: From): Step[] {
    if (node.type === "identifier") return [{ name: identifier(node), args: [] }];
    if (node.type === "generic_name") {
      const list = partOf(node, "type_argument_list")!;
      const args = partsOf(list).map((arg) => this.#resolve(arg, from));
      if (args.length === 0) throw new Unresolved(`${node.text} has no type arguments; give them, or exclude the type`);
      return [{ name: identifier(partsOf(node)[0]), args }];
    }
    if (node.type === "alias_qualified_name" && partsOf(node)[0].text === "global") {
      return [{ name: "", args: [] }, ...this.#stepsOf(field(node, "name"), from)];
    }
    if (["qualified_name", "alias_qualified_name", "member_access_expression"].includes(node.type)) {
      if (partsOf(node).length === 2) return partsOf(node).flatMap((part) => this.#stepsOf(part, from));
    }
    throw new NotConstant();
  }

  #resolve(node: Syntax, from: From): Type {
    const { file } = from.block;
    const line = node.startPosition.row + 1;
    const isAnnotated = file.nullable.findLast((change) => change.line <= line)?.isOn ?? file.project.nullable;
    const annotation = isAnnotated ? "notNull" : undefined;
    if (node.type === "nullable_type") {
      const inner = field(node, "type");
      const type = this.#resolve(inner, from);
      // On a parameter that may be a class, `?` is only an annotation, whatever the parameter turns out to be.
      const isStruct = from.scope?.part.typeParameters.includes(inner.text)
        ? isStructParameter(inner.text, this.enclosing(from.scope))
        : isValueType(type);
      return isStruct ? system("Nullable", type) : { ...type, annotation: "nullable" };
    }
    if (node.type === "array_type") {
      // In `int[][,]` the first brackets are the outer array's, and the grammar nests them the other way.
      const ranks: string[] = [];
      let item = node;
      for (; item.type === "array_type"; item = field(item, "type")) {
        ranks.push(`[${field(item, "rank").children.filter(({ type }) => type === ",").map(() => ",").join("")}]`);
      }
      return ranks.reduce((type: Type, name) => ({ name, args: [type], annotation }), this.#resolve(item, from));
    }
    if (node.type === "tuple_type") {
      return tupleOf(partsOf(node).map((item) => this.#resolve(field(item, "type"), from)));
    }
    if (node.type === "predefined_type" || node.text === "dynamic") {
      return KEYWORDS.has(node.text)
        ? { ...system(KEYWORDS.get(node.text)!), annotation }
        : { name: node.text, args: [] };
    }
    if (node.type.endsWith("_type")) return { name: node.text, args: [] };
    const steps = this.#stepsOf(node, from);
    const type = steps[0].name === ""
      ? this.#follow("", steps.slice(1), from) ??
        { name: node.text.replace(/^.*::|<[^]*/g, ""), args: steps.at(-1)!.args }
      : this.#lookUp(steps, from);
    // A type argument is shared by every use of its instance, so its annotation is not relied on.
    return from.scope?.part.typeParameters.includes(node.text)
      ? { ...type, annotation: undefined }
      : { ...type, annotation };
  }
}

function isStructParameter(name: string, types: readonly Type[]): boolean {
  return types.flatMap(({ declaration }) => declaration!.parts).flatMap(({ node }) => partsOf(node))
    .filter((clause) => clause.type === "type_parameter_constraints_clause" && partsOf(clause)[0].text === name)
    .some((clause) => partsOf(clause).some(({ text }) => text === "struct" || text === "unmanaged"));
}
