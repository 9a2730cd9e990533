/** C#'s preprocessor. It runs before the parser, since an `#if` may cut through any declaration. */

import { Unresolved } from "./problems.ts";

/** A file as the compiler sees it. */
export interface Preprocessed {
  /** The text without its directives and inactive sections. Every line keeps its number. */
  readonly text: string;
  /** From which lines on annotations are on or off. Undefined restores the project's setting. */
  readonly nullable: readonly { readonly line: number; readonly isOn: boolean | undefined }[];
  /** The conditions that left out a serialised declaration. */
  readonly hidden: readonly { readonly line: number; readonly condition: string }[];
}

/** A directive, or a comment or literal in which a `#` starts none. */
const TOKEN =
  /^[^\S\n]*#.*|\/\/.*|\/\*[^]*?\*\/|("{3,})[^]*?\1|@\$?"[^"]*(?:""[^"]*)*"|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'(?:\\.[^'\n]*|[^'\\\n])'/gm;
/** An inactive section is not lexed. */
const DIRECTIVE = /^[^\S\n]*#.*/gm;
const SERIALISED = /[[,]\s*(?:MessagePack\.)?(?:Key|Union|MessagePackObject)\s*[(\],]/;

/** The binary operators of a condition, loosest first. */
const LEVELS = [["||"], ["&&"], ["==", "!="]];

function holds(condition: string, symbols: ReadonlySet<string>): boolean | undefined {
  const tokens: string[] = condition.match(/\|\||&&|[=!]=|[\p{ID_Continue}]+|\S/gu) ?? [];
  let isValid = tokens.length < 1000;
  function operand(): boolean {
    const token = isValid ? tokens.shift() ?? "" : "";
    if (token === "!") return !operand();
    const value = token === "(" ? level(0) : token === "true" || symbols.has(token);
    isValid &&= token === "(" ? tokens.shift() === ")" : /^\p{ID_Continue}/u.test(token);
    return value;
  }
  function level(depth: number): boolean {
    if (depth === LEVELS.length) return operand();
    let value = level(depth + 1);
    while (LEVELS[depth].includes(tokens[0])) {
      const [operator, other] = [tokens.shift(), level(depth + 1)];
      if (depth < 2) value = operator === "||" ? value || other : value && other;
      else value = (value === other) === (operator === "==");
    }
    return value;
  }
  const value = level(0);
  return isValid && tokens.length === 0 ? value : undefined;
}

/** Applies a file's directives. Its lines must end in a bare line feed. */
export function preprocess(source: string, path: string, defined: Iterable<string>): Preprocessed {
  const symbols = new Set(defined);
  const nullable: Preprocessed["nullable"][number][] = [];
  const hidden: Preprocessed["hidden"][number][] = [];
  const sections: { line: number; condition: string; isActive: boolean; isSettled: boolean }[] = [];
  let [text, copied, line] = ["", 0, 1];
  for (let at = 0;;) {
    const section = sections.at(-1);
    const isActive = section?.isActive ?? true;
    const pattern = isActive ? TOKEN : DIRECTIVE;
    pattern.lastIndex = at;
    const match = pattern.exec(source);
    if (!match && section) throw new Unresolved("This #if has no #endif; add one", { path, line: section.line });
    if (!match) return { text: text + source.slice(copied), nullable, hidden };
    at = pattern.lastIndex;
    const [, name, rest] = /^\s*#\s*(\w*)(.*)/.exec(match[0]) ?? [];
    if (name === undefined) continue;

    const before = source.slice(copied, match.index);
    const lineFeeds = before.replace(/[^\n]+/g, "");
    if (!isActive && section!.condition !== "false" && SERIALISED.test(before)) {
      hidden.push({ line: section!.line, condition: section!.condition });
    }
    text += isActive ? before : lineFeeds;
    line += lineFeeds.length;
    copied = at;

    const argument = rest.split("//")[0].trim();
    if (name === "if") sections.push({ line, condition: argument, isActive: false, isSettled: !isActive });
    if (["if", "elif", "else", "endif"].includes(name)) {
      const open = sections.at(-1);
      const isTrue = name.startsWith("e") && name !== "elif" || holds(argument, symbols);
      if (!open || isTrue === undefined) throw new Unresolved(`Cannot read this #${name}; mend it`, { path, line });
      open.isActive = isTrue && !open.isSettled;
      open.isSettled ||= isTrue;
      if (name === "endif") sections.pop();
    } else if (isActive && name === "define") symbols.add(argument);
    else if (isActive && name === "undef") symbols.delete(argument);
    else if (isActive && name === "nullable" && !argument.endsWith("warnings")) {
      nullable.push({ line, isOn: argument.startsWith("restore") ? undefined : argument.startsWith("enable") });
    }
  }
}
