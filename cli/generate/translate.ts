/** From C# text to TypeScript text. */

import { Failure } from "../failure.ts";
import type { Config } from "./config.ts";
import { emit } from "./emit.ts";
import type { Parse } from "./grammar.ts";
import { buildModel, type Track } from "./model.ts";
import { type Problem, Unresolved } from "./problems.ts";
import { Program } from "./program.ts";
import type { Source } from "./sources.ts";

/** A module of every type that could be resolved, and what there is to say about the source. */
export interface Translation {
  readonly text: string;
  readonly types: number;
  readonly documents: number;
  /** Each once, in the order of the source, with the errors last. */
  readonly problems: readonly Problem[];
}

/** Generates a module that is to be saved at `out`. `track` shows the progress through a list of files. */
export function translate(
  sources: readonly Source[],
  { config, parse, out, track }: { config: Config; parse: Parse; out: string; track: Track },
): Translation {
  const program = new Program(sources, config.symbols ?? [], parse);
  try {
    const { declarations, problems } = buildModel(program, config, track);
    const output = emit(declarations, (type) => program.isBuiltIn(type), out);
    const distinct = new Map([...problems, ...output.problems].map((problem) => [JSON.stringify(problem), problem]));
    return {
      text: output.text,
      types: declarations.length,
      documents: declarations.filter(({ document }) => document).length,
      problems: [...distinct.values()].sort((a, b) =>
        b.severity.localeCompare(a.severity) || a.path.localeCompare(b.path) || a.line - b.line
      ),
    };
  } catch (error) {
    if (!(error instanceof Unresolved)) throw error;
    throw new Failure("usage", `${error.place ? `${error.place.path}:${error.place.line}: ` : ""}${error.message}`);
  }
}
