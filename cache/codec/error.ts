import { CultwireError, nameErrorClass } from "../../internal/errors.ts";
import type { UnionShape } from "./shape.ts";

/** Why a codec refused. */
export type CodecErrorCode =
  | "type_mismatch"
  | "out_of_range"
  | "invalid_value"
  | "missing_member"
  | "unknown_arm"
  | "repeated_key"
  | "too_deep"
  | "truncated"
  | "trailing_bytes"
  | "compressed"
  | "bad_declaration";

/** What a {@linkcode CodecError} says, before its place is known. */
export interface CodecFacts {
  /** Why the codec refused. */
  readonly code: CodecErrorCode;
  /** What the declaration asks for. */
  readonly expected: string;
  /** The kind of thing that was there, never its content. */
  readonly found: string;
  /** Where the refused value starts in the input. Set only when decoding. */
  readonly offset?: number | undefined;
  /** For `unknown_arm` when decoding: the union and the key that it lacks. */
  readonly arm?: { readonly union: string; readonly key: number } | undefined;
}

/**
 * A value, some bytes or a declaration that a codec refused.
 *
 * @example
 * ```ts
 * import { c, CodecError } from "@cultwire/core/codec";
 *
 * try {
 *   c.list(c.uint8).encode([1, 300]);
 * } catch (error) {
 *   if (error instanceof CodecError) console.log(error.code, error.path[0]); // out_of_range 1
 * }
 * ```
 */
export class CodecError extends CultwireError<CodecErrorCode> implements CodecFacts {
  static {
    nameErrorClass(this, "CodecError");
  }

  /** Always `"CodecError"`. */
  declare readonly name: "CodecError";
  readonly expected: string;
  readonly found: string;
  readonly offset: number | undefined;
  readonly arm: CodecFacts["arm"];
  /** Property names and positions from the root to the refused value. Map entries count by position. */
  readonly path: readonly (string | number)[];

  /** Describes a refusal to `action` the type called `root`. */
  constructor(
    action: "decode" | "encode" | "declare",
    root: string,
    facts: CodecFacts,
    path: readonly (string | number)[] = [],
  ) {
    const at = facts.offset === undefined ? "" : ` at byte ${facts.offset}`;
    super(
      facts.code,
      `Cannot ${action} ${root}${formatPath(path)}${at}: expected ${facts.expected}, found ${facts.found}`,
    );
    this.expected = facts.expected;
    this.found = facts.found;
    this.offset = facts.offset;
    this.arm = facts.arm;
    this.path = path;
  }
}

/** A path as it follows a name, such as `.items[2]`. A long one loses its middle. */
export function formatPath(path: readonly (string | number)[]): string {
  const steps = path.map((step) => typeof step === "number" ? `[${step}]` : `.${step}`);
  return steps.length > 16 ? `${steps.slice(0, 8).join("")}…${steps.slice(-8).join("")}` : steps.join("");
}

/** A refusal on its way out of nested readers or writers, collecting its path as it goes. */
export class Fault {
  readonly path: (string | number)[] = [];
  constructor(readonly facts: CodecFacts) {}
}

/** Puts a step in front of a passing fault's path. Anything else that was thrown passes untouched. */
export function prependPath(thrown: unknown, ...steps: (string | number | undefined)[]): unknown {
  if (thrown instanceof Fault) thrown.path.unshift(...steps.filter((step) => step !== undefined));
  return thrown;
}

/** The fault for a JavaScript value of the wrong type. */
export function misfit(expected: string, value: unknown): Fault {
  const found = value === null
    ? "null"
    : Array.isArray(value)
    ? `an array of ${value.length}`
    : typeof value === "object"
    ? Object.prototype.toString.call(value).slice(8, -1)
    : typeof value;
  return new Fault({ code: "type_mismatch", expected, found });
}

/** The fault for a value whose `kind` is no arm of its union. */
export function unknownKind({ name, arms }: UnionShape): Fault {
  const expected = `a kind of union ${name} (${arms.map(({ body }) => body.armKind).join(", ")})`;
  return new Fault({ code: "unknown_arm", expected, found: "another kind" });
}

/** The error for a declaration that can never work. */
export function badDeclaration(name: string, expected: string, found: string): CodecError {
  return new CodecError("declare", name, { code: "bad_declaration", expected, found });
}
