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
  | "too_large"
  | "read_only"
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
  /** The innermost union arm that holds the refused value. */
  readonly inArm?: { readonly union: string; readonly kind: string } | undefined;
  /** What a transform or a custom codec threw. */
  readonly cause?: unknown;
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
  readonly inArm: CodecFacts["inArm"];
  /** Property names and positions from the root to the refused value. Map entries count by position. */
  readonly path: readonly (string | number)[];

  /** Describes a refusal to `action` the type called `root`. */
  constructor(
    action: "decode" | "encode" | "declare",
    root: string,
    facts: CodecFacts,
    path: readonly (string | number)[] = [],
  ) {
    const arm = facts.inArm ? ` (in arm ${facts.inArm.kind} of ${facts.inArm.union})` : "";
    const place = root + formatPath(path) + arm + (facts.offset === undefined ? "" : ` at byte ${facts.offset}`);
    const message = `Cannot ${action} ${place}: expected ${facts.expected}, found ${facts.found}`;
    super(facts.code, message, { cause: facts.cause });
    this.expected = facts.expected;
    this.found = facts.found;
    this.offset = facts.offset;
    this.arm = facts.arm;
    this.inArm = facts.inArm;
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
  static {
    // A shape may come from another copy of the package, as when the command line loads a project's codecs.
    nameErrorClass(this as never, "Fault");
  }

  readonly path: (string | number)[] = [];
  constructor(public facts: CodecFacts) {}
}

/** Puts a step in front of a passing fault's path. Anything else that was thrown passes untouched. */
export function prependPath(thrown: unknown, ...steps: (string | number | undefined)[]): unknown {
  if (thrown instanceof Fault) thrown.path.unshift(...steps.filter((step) => step !== undefined));
  return thrown;
}

/** Names the arm that a passing fault is in, unless an inner one has been named. */
export function nameArm(thrown: unknown, union: string, kind: string): unknown {
  if (thrown instanceof Fault && !thrown.facts.inArm) thrown.facts = { ...thrown.facts, inArm: { union, kind } };
  return thrown;
}

/** The fault for whatever a user's code threw about a value of type `name`, which starts at `offset` if it was read. */
export function faultOf(thrown: unknown, name: string, offset?: number): Fault {
  if (thrown instanceof Fault) return thrown;
  if (!(thrown instanceof CodecError)) {
    const found = "a value that its own code refused (see the cause)";
    return new Fault({ code: "invalid_value", expected: name, found, offset, cause: thrown });
  }
  const { code, expected, found, arm, inArm, cause } = thrown;
  const at = offset === undefined ? undefined : offset + (thrown.offset ?? 0);
  return prependPath(new Fault({ code, expected, found, arm, inArm, cause, offset: at }), ...thrown.path) as Fault;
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

/** The deepest nesting of arrays and maps that is read or written. The outermost counts as 1. */
export const MAX_DEPTH = 256;

/** Refuses a container that would sit at `depth`, if that is past the limit. */
export function checkDepth(depth: number, offset?: number): void {
  if (depth <= MAX_DEPTH) return;
  const expected = `at most ${MAX_DEPTH} nested arrays and maps`;
  throw new Fault({ code: "too_deep", expected, found: "deeper nesting", offset });
}

/** The fault for a number that its type cannot hold. */
export function outOfRange(expected: string, found = "a number outside its range"): Fault {
  return new Fault({ code: "out_of_range", expected, found });
}

/** The fault for text that is not in its type's format. */
export function otherText(expected: string, offset?: number): Fault {
  return new Fault({ code: "invalid_value", expected, found: "other text", offset });
}
