/**
 * What every error of this package extends, so that one `instanceof` tells a refusal from a bug. `instanceof` also
 * recognises an error that another copy of the package made.
 *
 * @example
 * ```ts
 * import { c, CultwireError } from "@cultwire/core";
 *
 * try {
 *   c.uint8.encode(300);
 * } catch (error) {
 *   if (error instanceof CultwireError) console.log(error.name, error.code); // CodecError out_of_range
 * }
 * ```
 */
export class CultwireError<Code extends string = string> extends Error {
  static {
    nameErrorClass(this, "CultwireError");
  }

  /** What went wrong, for a program to branch on. */
  readonly code: Code;

  /** Makes an error whose facts, but for `cause`, become its fields. */
  constructor(code: Code, message: string, { cause, ...facts }: ErrorOptions = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    Object.assign(this, facts);
  }
}

/** Gives an error class its `name`, which a minifier cannot change, and has `instanceof` go by it. */
export function nameErrorClass(type: abstract new (...args: never[]) => Error, name: string): void {
  const mark = Symbol.for(`cultwire.${name}`);
  Object.defineProperty(type.prototype, "name", { value: name, writable: true, configurable: true });
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    // A user's subclass inherits this method, and must not claim every error of its parent's class.
    value(this: unknown, value: unknown): boolean {
      return this === type ? mark in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
}
