/** tree-sitter's C# parser. It is large and only this command needs it, so it is no dependency of the package. */

import { readFileSync } from "node:fs";
import { Failure } from "../failure.ts";

/** The part of tree-sitter's node that is used here. */
export interface Syntax {
  readonly id: number;
  readonly type: string;
  readonly text: string;
  readonly isMissing: boolean;
  readonly hasError: boolean;
  readonly startPosition: { readonly row: number };
  readonly parent: Syntax | null;
  readonly children: Syntax[];
  readonly namedChildren: Syntax[];
  childForFieldName(name: string): Syntax | null;
  descendantsOfType(types: string | string[]): Syntax[];
}

/** Parses one file. Its tree lives as long as the process. */
export type Parse = (text: string) => Syntax;

/** The packages, at the versions whose trees this code reads. */
export const PARSER_PACKAGES = { "web-tree-sitter": "0.27.2", "tree-sitter-c-sharp": "0.24.0" } as const;

type Specifier = (name: keyof typeof PARSER_PACKAGES, file?: string) => string;

// These are computed, so that nothing which follows the package's imports fetches them.
const installed: Specifier = (name, file = "") => name + file;
const fetchedByDeno: Specifier = (name, file = "") => `npm:${name}@${PARSER_PACKAGES[name]}${file}`;

async function parserFrom(specifier: Specifier): Promise<Parse> {
  const { Parser, Language } = await import(specifier("web-tree-sitter"));
  // The grammar's own entry point is a native addon. Importing its manifest has the runtime find the package.
  await import(specifier("tree-sitter-c-sharp", "/package.json"), { with: { type: "json" } });
  const grammar = new URL(import.meta.resolve(specifier("tree-sitter-c-sharp", "/tree-sitter-c_sharp.wasm")));
  await Parser.init();
  const parser = new Parser().setLanguage(await Language.load(readFileSync(grammar)));
  return (text) => parser.parse(text).rootNode;
}

/** Loads the parser from the project's packages. Deno fetches it if the project lacks them. */
export async function loadParser(): Promise<Parse> {
  const isDeno = "Deno" in globalThis;
  try {
    return await parserFrom(installed).catch((error) => isDeno ? parserFrom(fetchedByDeno) : Promise.reject(error));
  } catch (error) {
    const packages = Object.entries(PARSER_PACKAGES).map((entry) => entry.join("@")).join(" ");
    const remedy = `${isDeno ? "npm install -D" : "bun add -d"} ${packages}`;
    const [reason] = (error as Error).message.split("\n");
    throw new Failure("usage", `Cannot load the C# grammar (${reason}); install it with: ${remedy}`);
  }
}

/** A node's named children, without comments. */
export function partsOf(node: Syntax | null | undefined): Syntax[] {
  return node?.namedChildren.filter(({ type }) => type !== "comment") ?? [];
}

/** The first child of one of these types. */
export function partOf(node: Syntax | null | undefined, ...types: string[]): Syntax | undefined {
  return node?.namedChildren.find(({ type }) => types.includes(type));
}

/** A child that the grammar always gives. */
export function field(node: Syntax, name: string): Syntax {
  return node.childForFieldName(name)!;
}

/** A declaration's name. Damaged source may lack it. */
export function nameOf(node: Syntax): string {
  return identifier(node.childForFieldName("name") ?? { text: "" });
}

/** What follows a node's `=`, if it has one. */
export function valueAfterEquals(node: Syntax): Syntax | undefined {
  const at = node.children.findIndex(({ type }) => type === "=");
  return at < 0 ? undefined : node.children.slice(at + 1).find(({ type }) => type !== "comment");
}

/** An identifier as the compiler compares it: without its `@`, its escapes and its invisible characters. */
export function identifier({ text }: { text: string }): string {
  return text.replace(/^@/, "")
    .replace(/\\u([\da-f]{4})|\\U([\da-f]{8})/gi, (_, short, long) => String.fromCodePoint(parseInt(short ?? long, 16)))
    .replace(/\p{Cf}/gu, "");
}
