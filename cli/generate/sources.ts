/** The C# files under some paths, and the project that each belongs to. */

import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Failure } from "../failure.ts";
import { decodeText } from "../input.ts";

/** What a `.csproj` and the `Directory.Build.props` above it say. */
export interface Project {
  /** Whether nullable annotations are on where no directive says. */
  readonly nullable: boolean;
  /** Its `<Using>` items, as C# directives. */
  readonly usings: string;
}

/** One C# file, whose lines end in a bare line feed. */
export interface Source {
  readonly path: string;
  readonly text: string;
  readonly project: Project;
}

/** The project of a file that has none, as in Unity. */
export const NO_PROJECT: Project = { nullable: false, usings: "" };

/** Build output and caches hold copies of sources. Their names are common, so the neighbours must agree. */
function isBuildFolder(name: string, neighbours: readonly string[]): boolean {
  if (name === "bin" || name === "obj") return neighbours.some((other) => other.endsWith(".csproj"));
  if (name === "Library" || name === "Temp") return neighbours.includes("Assets");
  return name.startsWith(".") || name.endsWith("~") || name === "node_modules";
}

/** Every `.cs` file that the paths name or hold, once, in the order in which MSBuild lists a folder's. */
export function findSources(paths: readonly string[]): string[] {
  const seen = new Set<string>();
  function* visit(path: string, isOperand: boolean): Generator<string> {
    const status = statSync(path, { throwIfNoEntry: false });
    if (!status && isOperand) throw new Failure("usage", `Cannot read ${path}: there is no such file or folder`);
    if (!status || !(status.isDirectory() || /\.cs$/i.test(path))) {
      if (isOperand) throw new Failure("usage", `Cannot read ${path}: give .cs files, or folders that hold them`);
      return;
    }
    if (seen.size === seen.add(realpathSync(path)).size) return;
    if (!status.isDirectory()) return yield path;
    const names = readdirSync(path).sort((a, b) => a.toUpperCase() < b.toUpperCase() ? -1 : 1);
    for (const name of names) if (!isBuildFolder(name, names)) yield* visit(join(path, name), false);
  }
  return paths.flatMap((path) => [...visit(path, true)]);
}

/** Old editors saved comments in the system's code page, so bytes that are not UTF-8 matter only where they are used. */
function readSource(path: string): string {
  return decodeText(readFileSync(path), { fatal: false }).replace(/\r\n?/g, "\n");
}

function readProject(file: string): Project {
  let folder = dirname(file);
  while (!existsSync(join(folder, "Directory.Build.props")) && folder !== dirname(folder)) folder = dirname(folder);
  const xml = [join(folder, "Directory.Build.props"), file].filter(existsSync).map(readSource).join("\n")
    .replace(/<!--[^]*?-->/g, "");
  const setting = [...xml.matchAll(/<Nullable>\s*(\w*)/g)].at(-1)?.[1] ?? "";
  const usings = [...xml.matchAll(/<Using\s[^>]*>/g)].flatMap(([item]) => {
    const [name, alias, isStatic] = ["Include", "Alias", "Static"]
      .map((key) => new RegExp(`\\b${key}="([\\w.]+)"`).exec(item)?.[1]);
    return name
      ? [`global using ${alias ? `${alias} = ` : /true/i.test(isStatic ?? "") ? "static " : ""}${name};`]
      : [];
  });
  return { nullable: /^(enable|annotations)$/i.test(setting), usings: usings.join("\n") };
}

/** Reads each file as it is asked for. */
export function readSources(paths: Iterable<string>): IteratorObject<Source> {
  const projects = new Map<string, Project>();
  function projectOf(folder: string): Project {
    return projects.getOrInsertComputed(folder, () => {
      const names = readdirSync(folder).sort();
      // Unity writes a project for each assembly beside Assets, and none of them describes the whole.
      if (names.includes("Assets") && names.includes("ProjectSettings")) return NO_PROJECT;
      const file = names.find((name) => name.endsWith(".csproj"));
      if (file) return readProject(join(folder, file));
      return folder === dirname(folder) || names.includes(".git") ? NO_PROJECT : projectOf(dirname(folder));
    });
  }
  return Iterator.from(paths).map((path) => ({
    path,
    text: readSource(path),
    project: projectOf(dirname(resolve(path))),
  }));
}
