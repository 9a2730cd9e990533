import { nameArm, prependPath } from "./error.ts";
import { type Shape, wireOf } from "./shape.ts";

/** Puts a name or key into generated source as data. Nothing else that a user wrote goes in. */
export function quote(text: string): string {
  return JSON.stringify(text);
}

/**
 * An expression that tells apart values of the variable `key`, if that is a record of integers, such as a tile's place.
 * It costs far less than comparing their bytes.
 */
export function cellIdentity(shape: Shape): string | undefined {
  if (shape.kind !== "slots" || wireOf(shape)) return undefined;
  if (shape.members.some(({ shape }) => shape.kind !== "integer" || wireOf(shape)?.isCustom)) return undefined;
  return ['""', ...shape.members.map(({ name }) => `key[${quote(name)}]`)].join('+","+');
}

// Engines share one compiled body between functions whose source is equal, and then specialise neither.
let serial = 0;

/** The source of one generated function, with the outside values that it refers to. */
export class FunctionSource {
  readonly #constants = new Map<unknown, string>();
  readonly #links = new Map<unknown, string>();

  /** Returns an identifier that holds `value`. */
  constant(value: unknown): string {
    if (!this.#constants.has(value)) this.#constants.set(value, `k${this.#constants.size}`);
    return this.#constants.get(value)!;
  }

  /**
   * Returns an expression for the function that `make` gives. It is made at the first call, which ties recursive
   * types and leaves unused arms uncompiled.
   */
  link(target: object, make: () => unknown): string {
    if (!this.#links.has(target)) this.#links.set(target, `f${this.#links.size}`);
    return `(${this.#links.get(target)}??=${this.constant(make)}())`;
  }

  /** Wraps statements so that a fault inside gains these path steps, given as expressions. */
  withPath(statements: string, ...steps: string[]): string {
    return `try{${statements}}catch(thrown){throw ${this.constant(prependPath)}(thrown,${steps.join()})}`;
  }

  /** Wraps statements so that a fault inside names this arm. */
  inArm(statements: string, union: string, kind: string): string {
    return `try{${statements}}catch(thrown){throw ${this.constant(nameArm)}(thrown,${quote(union)},${quote(kind)})}`;
  }

  /** Turns the source into a function, which profiles and stack traces call `label`. */
  build<Compiled>(label: string, parameters: string, body: string): Compiled {
    const constants = [...this.#constants.values()].map((name, index) => `const ${name}=k[${index}];`);
    const links = [...this.#links.values()].map((name) => `var ${name};`);
    const source = `"use strict";/*${serial++}*/${constants.join("")}${links.join("")}
      return {${quote(label)}:(function(${parameters}){${body}})}[${quote(label)}]`;
    return new Function("k", source)([...this.#constants.keys()]);
  }
}
