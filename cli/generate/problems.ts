/** What the generator has to say about a place in the C# source. */

/** A line of a source file. */
export interface Place {
  readonly path: string;
  readonly line: number;
}

/** An error stops a type from being generated. A warning does not. */
export interface Problem extends Place {
  readonly severity: "error" | "warning";
  readonly message: string;
}

/** Thrown where the source does not settle a wire form. The message ends in the remedy. */
export class Unresolved extends Error {
  readonly place: Place | undefined;

  constructor(message: string, place?: Place) {
    super(message);
    this.place = place;
  }
}

/** Thrown for a type that the config passes over. */
export class Excluded extends Unresolved {}

/** Thrown where only running the program would give a value. */
export class NotConstant extends Error {}

/** What `work` gives, or undefined if the source alone does not settle it. */
export function ifKnown<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof NotConstant || error instanceof Unresolved)) throw error;
  }
}
