/** The types that one C# file declares, as they are written. No name is resolved here. */

import { field, identifier, nameOf, type Parse, partOf, partsOf, type Syntax, valueAfterEquals } from "./grammar.ts";
import { preprocess, type Preprocessed } from "./preprocess.ts";
import type { Place } from "./problems.ts";
import type { Source } from "./sources.ts";

/** A `using` directive. */
export interface Using {
  readonly alias: string | undefined;
  readonly isStatic: boolean;
  readonly target: Syntax;
  /** The block that holds it. */
  readonly block: Block;
}

/** A file's top level, or one level of a namespace in it. */
export interface Block {
  readonly file: File;
  readonly namespace: string;
  readonly usings: Using[];
  readonly outer: Block | undefined;
}

/** A parsed file. */
export interface File extends Source, Omit<Preprocessed, "text"> {
  readonly parts: Part[];
  readonly globalUsings: Using[];
  /** Text outside any type that the grammar could not read. */
  readonly unreadable: Syntax[];
}

/** One declaration of a type. A partial type has several. */
export interface Part {
  readonly node: Syntax;
  readonly kind: "class" | "struct" | "interface" | "enum";
  readonly name: string;
  /** The CLR's name, with `+` before a nested type's. */
  readonly fullName: string;
  /** The name that lookups use, in which a generic type has its arity, as in ``Game.Box`1.Lid``. */
  readonly key: string;
  /** Those of the types around it, and then its own. */
  readonly typeParameters: readonly string[];
  readonly block: Block;
  readonly outer: Part | undefined;
}

/** A field, a property or an enum's value. */
export interface Member {
  readonly name: string;
  readonly part: Part;
  /** Where it is declared. */
  readonly node: Syntax;
  /** An enum's value has none. */
  readonly type: Syntax | undefined;
  readonly attributes: readonly Syntax[];
  readonly modifiers: readonly string[];
  readonly isProperty: boolean;
  readonly initialiser: Syntax | undefined;
  readonly getter: Accessor | undefined;
  readonly setter: Accessor | undefined;
}

/** A way to read or write a member. One that only touches the member's own storage has no body. */
export interface Accessor {
  readonly isPublic: boolean;
  readonly body: Syntax | undefined;
}

/** An instance constructor. A primary one is its type's node. */
export interface Constructor {
  readonly node: Syntax;
  readonly part: Part;
  readonly isPublic: boolean;
  readonly parameters: readonly { name: string; type: Syntax; fallback: Syntax | undefined }[];
}

const KINDS = new Map<string, Part["kind"]>([
  ["class_declaration", "class"],
  ["record_declaration", "class"],
  ["struct_declaration", "struct"],
  ["interface_declaration", "interface"],
  ["enum_declaration", "enum"],
]);

/** A name inside a namespace or a type. */
export function qualified(container: string, name: string): string {
  return container ? `${container}.${name}` : name;
}

/** A name as lookups spell it. */
export function withArity(name: string, arity: number): string {
  return arity > 0 ? `${name}\`${arity}` : name;
}

/** Where a node of a part is. */
export function placeOf({ block }: Pick<Part, "block">, node: Syntax): Place {
  return { path: block.file.path, line: (node.childForFieldName("name") ?? node).startPosition.row + 1 };
}

/** A declaration's modifiers. */
export function modifiersOf(node: Syntax): string[] {
  return node.namedChildren.filter(({ type }) => type === "modifier").map(({ text }) => text);
}

/** A declaration's attributes, of those lists whose target is one of `targets`. A list without one has "". */
export function attributesOf(node: Syntax, targets: readonly string[] = ["", "type", "method"]): Syntax[] {
  return node.namedChildren.filter(({ type }) => type === "attribute_list")
    .filter((list) => targets.includes(partOf(list, "attribute_target_specifier")?.children[0].text ?? ""))
    .flatMap((list) => list.namedChildren.filter(({ type }) => type === "attribute"));
}

function addType(node: Syntax, block: Block, outer?: Part): void {
  const kind = KINDS.get(node.type);
  if (!kind) return;
  const name = nameOf(node);
  const own = partsOf(partOf(node, "type_parameter_list")).map((parameter) => nameOf(parameter));
  const part: Part = {
    node,
    kind: node.children.some(({ type }) => type === "struct") ? "struct" : kind,
    name,
    fullName: outer ? `${outer.fullName}+${name}` : qualified(block.namespace, name),
    key: qualified(outer?.key ?? block.namespace, withArity(name, own.length)),
    typeParameters: [...outer?.typeParameters ?? [], ...own],
    block,
    outer,
  };
  block.file.parts.push(part);
  for (const child of partsOf(node.childForFieldName("body"))) addType(child, block, part);
}

function addBlock(nodes: readonly Syntax[], block: Block): void {
  const { file } = block;
  for (const node of nodes) {
    if (node.type.endsWith("namespace_declaration")) {
      let inner = block;
      for (const step of field(node, "name").descendantsOfType("identifier")) {
        inner = { file, namespace: qualified(inner.namespace, identifier(step)), usings: [], outer: inner };
      }
      if (node.type.startsWith("file_scoped")) block = inner;
      else addBlock(partsOf(node.childForFieldName("body")), inner);
    } else if (node.type === "using_directive") {
      const has = (token: string): boolean => node.children.some(({ type }) => type === token);
      const alias = has("=") ? nameOf(node) : undefined;
      const using = { alias, isStatic: has("static"), target: partsOf(node).at(-1)!, block };
      (has("global") ? file.globalUsings : block.usings).push(using);
    } else if (KINDS.has(node.type)) addType(node, block);
    else if (node.hasError) file.unreadable.push(node);
  }
}

/** Parses a file, and lists its types. */
export function parseFile(source: Source, symbols: readonly string[], parse: Parse): File {
  const { text, ...directives } = preprocess(source.text, source.path, symbols);
  const file: File = { ...source, ...directives, parts: [], globalUsings: [], unreadable: [] };
  const root = parse(`${text}\n`);
  if (root.type === "ERROR") file.unreadable.push(root);
  else addBlock(partsOf(root), { file, namespace: "", usings: [], outer: undefined });
  return file;
}

/** The first place in a type that the grammar could not read. Code and nested types do not count. */
export function syntaxErrorIn(node: Syntax): Syntax | undefined {
  for (const child of node.hasError ? node.children : []) {
    if (child.type === "ERROR" || child.isMissing) return child;
    const isOwn = !KINDS.has(child.type) && child.type !== "block" && child.type !== "arrow_expression_clause";
    const error = isOwn ? syntaxErrorIn(child) : undefined;
    if (error) return error;
  }
}

function propertyOf(node: Syntax, part: Part): Member {
  const modifiers = modifiersOf(node);
  const isPublic = modifiers.includes("public");
  const accessor = (...names: string[]): Accessor | undefined => {
    const found = partsOf(node.childForFieldName("accessors"))
      .find(({ children }) => children.some(({ type }) => names.includes(type)));
    const body = found?.childForFieldName("body") ?? undefined;
    return found && { isPublic: isPublic && modifiersOf(found).every((word) => word === "readonly"), body };
  };
  const arrow = partOf(node, "arrow_expression_clause");
  const explicit = partOf(node, "explicit_interface_specifier")?.text ?? "";
  return {
    name: explicit + nameOf(node),
    part,
    node,
    type: field(node, "type"),
    attributes: attributesOf(node, ["", "property"]),
    modifiers,
    isProperty: true,
    initialiser: valueAfterEquals(node),
    getter: arrow ? { isPublic, body: arrow } : accessor("get"),
    setter: accessor("set", "init"),
  };
}

/** A member that is plain storage. */
function stored(node: Syntax, part: Part, modifiers: string[], rest: Partial<Member>): Member {
  const access = { isPublic: modifiers.includes("public"), body: undefined };
  const setter = modifiers.includes("readonly") ? { ...access, isPublic: false } : access;
  const name = nameOf(node);
  const plain = { type: undefined, attributes: [], isProperty: false, initialiser: valueAfterEquals(node) };
  return { name, part, node, modifiers, getter: access, setter, ...plain, ...rest };
}

/** A part's fields and properties as they are declared, beginning with those that a record's parameters make. */
export function membersIn(part: Part): Member[] {
  const { node } = part;
  const positional = node.type === "record_declaration" ? partsOf(partOf(node, "parameter_list")) : [];
  return [
    ...positional.filter(({ type }) => type === "parameter").map((parameter) =>
      stored(parameter, part, ["public"], {
        type: field(parameter, "type"),
        attributes: attributesOf(parameter, ["property"]),
        isProperty: true,
        initialiser: field(parameter, "name"),
      })
    ),
    ...partsOf(node.childForFieldName("body")).flatMap((child): Member[] => {
      if (child.type === "property_declaration") return [propertyOf(child, part)];
      if (child.type === "enum_member_declaration") return [stored(child, part, ["public", "const"], {})];
      if (child.type !== "field_declaration") return [];
      const variables = partOf(child, "variable_declaration")!;
      const shared = { type: field(variables, "type"), attributes: attributesOf(child, ["", "field"]) };
      return partsOf(variables).filter(({ type }) => type === "variable_declarator")
        .map((variable) => stored(variable, part, modifiersOf(child), shared));
    }),
  ];
}

function parametersOf(list: Syntax): Constructor["parameters"] {
  // The grammar puts a `params` parameter's type and name directly in the list.
  const nodes = [...partsOf(list).filter(({ type }) => type === "parameter"), list];
  return nodes.filter((node) => node.childForFieldName("type")).map((node) => ({
    name: nameOf(node),
    type: field(node, "type"),
    fallback: valueAfterEquals(node),
  }));
}

/** The instance constructors that a part declares. */
export function constructorsIn(part: Part): Constructor[] {
  const written = partsOf(part.node.childForFieldName("body"))
    .filter((node) => node.type === "constructor_declaration" && !modifiersOf(node).includes("static"));
  return [part.node, ...written].flatMap((node) => {
    const list = partOf(node, "parameter_list");
    const isPublic = node === part.node || modifiersOf(node).includes("public");
    return list ? [{ node, part, isPublic, parameters: parametersOf(list) }] : [];
  });
}
