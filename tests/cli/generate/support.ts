/** Runs the generator in this process, and loads what it writes. */

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import type { Config } from "../../../cli/generate/config.ts";
import { loadParser } from "../../../cli/generate/grammar.ts";
import { findSources, NO_PROJECT, readSources, type Source } from "../../../cli/generate/sources.ts";
import { translate } from "../../../cli/generate/translate.ts";
import { projectPath, temporaryFolder } from "../../support/files.ts";

const parse = await loadParser();
const { exports } = JSON.parse(readFileSync(projectPath("deno.json"), "utf8"));

function run(sources: Source[], config: Config) {
  return translate(sources, { config, parse, out: "/model.ts", track: (items) => items });
}

/** The translation of the files under a folder. */
export function fromFolder(path: string, config: Config = {}) {
  return run([...readSources(findSources([path]))], config);
}

/** The translation of one file, `a.cs`, which has the usual directives on its first line. */
export function fromText(text: string, config: Config = {}) {
  const usings = "using System; using System.Collections.Generic; using MessagePack;";
  return run([{ path: "a.cs", text: `${usings}\n${text}`, project: NO_PROJECT }], config);
}

/** A module's text with the package's name replaced, so that it runs in a folder where that is not installed. */
export function linked(text: string) {
  return text.replace(/"@cultwire\/core([^"]*)"/g, (_, path) => `"${pathToFileURL(projectPath(exports[`.${path}`]))}"`);
}

/** The exports of a translation that had no error. */
export async function load({ text, problems }: ReturnType<typeof run>) {
  assert.deepEqual(problems.filter(({ severity }) => severity === "error"), []);
  using folder = temporaryFolder();
  writeFileSync(folder.file("model.ts"), linked(text));
  return await import(pathToFileURL(folder.file("model.ts")).href);
}

/** Writes files under a folder. */
export function writeFiles(folder: { file(name: string): string }, files: Record<string, string | Uint8Array>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(folder.file(name)), { recursive: true });
    writeFileSync(folder.file(name), content);
  }
}
