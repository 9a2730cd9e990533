import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { projectPath } from "./files.ts";

/** The layers. Each imports only from those before it. */
export const LAYERS = ["internal", "cache", "contracts", "error", "transport", "mesh", "cli"];

/** A text file of the project, with line ends as the repository has them. */
export const readText = (path: string) => readFileSync(projectPath(path), "utf8").replaceAll("\r\n", "\n");

/** Every source file, by its path from the root. */
export const sourceFiles = LAYERS.flatMap((layer) =>
  readdirSync(projectPath(layer), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts")).map((name) => `${layer}/${name.replaceAll("\\", "/")}`)
).concat("mod.ts");

/** The package's entry points: the file for each specifier. */
export const entryPoints: Record<string, string> = Object.fromEntries(
  Object.entries<string>(JSON.parse(readText("deno.json")).exports)
    .map(([subpath, file]) => [`@cultwire/core${subpath.slice(1)}`, file.slice(2)]),
);

/** What a file imports. A `value` import is loaded with it, and a `lazy` one on first use. */
export function importsOf(file: string) {
  const code = readText(file).replace(/^\s*\/\*[^]*?\*\//gm, "");
  const target = (path: string) => path.startsWith(".") ? posix.join(posix.dirname(file), path) : path;
  return [
    ...[...code.matchAll(/^(?:import|export)( type)?\b[^;(=]* from "([^"]+)"/gm)]
      .map(([, type, path]) => ({ kind: type ? "type" : "value", path: target(path) })),
    ...[...code.matchAll(/\bimport\(\s*"([^"]+)"/g)].map(([, path]) => ({ kind: "lazy", path: target(path) })),
  ];
}

/** The files, packages and runtime modules that importing a file loads. */
export function loadedBy(file: string) {
  const loaded = new Set<string>();
  const visit = (from: string) => {
    for (const { kind, path } of importsOf(from)) {
      if (kind !== "value" || loaded.has(path)) continue;
      loaded.add(path);
      if (sourceFiles.includes(path)) visit(path);
    }
  };
  visit(file);
  return [...loaded];
}
