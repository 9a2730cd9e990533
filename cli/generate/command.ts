import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { EXIT, Failure } from "../failure.ts";
import { readText } from "../input.ts";
import type { Run } from "../run.ts";
import { counted } from "../text.ts";
import { changesBetween } from "./changes.ts";
import { readConfig } from "./config.ts";
import { HEADER } from "./emit.ts";
import { loadParser } from "./grammar.ts";
import { findSources, readSources } from "./sources.ts";
import { translate } from "./translate.ts";

/** Replaces a file whole, so that a program which watches it never sees a part. */
function save(path: string, text: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.tmp`, text);
    renameSync(`${path}.tmp`, path);
  } catch (error) {
    throw new Failure("store", `Cannot write ${path}: ${(error as Error).message}`);
  }
}

/** `cultwire generate` */
export const run: Run = async (paths, { out, config: configPath, check, partial, json }, terminal) => {
  if (!out) throw new Failure("usage", "Cannot generate without --out FILE");
  const config = configPath === undefined ? {} : await readConfig(configPath);
  // A checkout may have given the file other line ends.
  const old = existsSync(out) ? (await readText(out)).replaceAll("\r\n", "\n") : undefined;
  if (old?.trim() && !old.startsWith(HEADER)) {
    throw new Failure("usage", `Cannot use ${out}: the generator did not write it; remove it, or name another file`);
  }
  const files = findSources(paths);
  const parse = await loadParser();
  const sources = [...readSources(terminal.track("Reading", files, "files"))];
  const track = <T>(items: readonly T[]) => terminal.track("Parsing", items, "files");
  const { text, types, documents, problems } = translate(sources, { config, parse, out, track });
  const errors = problems.filter(({ severity }) => severity === "error").length;
  if (types === 0 && errors === 0) {
    throw new Failure(
      "usage",
      `Found no [MessagePackObject], [Union] or [CultDocument] in ${counted(files.length, "C# file")}`,
    );
  }
  const isUsable = types > 0 && (errors === 0 || partial === true);
  const isStale = text !== old;
  const changes = isUsable && old !== undefined ? changesBetween(old, text) : [];
  const written = isUsable && isStale && !check;
  if (written) save(out, text);

  if (json) {
    await terminal.printJson({ files: files.length, types, documents, written, stale: isStale, problems, changes });
  } else {
    for (const { path, line, severity, message } of problems) {
      if (isUsable || severity === "error") terminal.warn(`${path}:${line}: ${severity}: ${message}`);
    }
    const contents = `${counted(types, "type")} and ${counted(documents, "document")}`;
    const failure = `cultwire: ${counted(errors, "error")}, so nothing was written; --partial writes the other types`;
    if (!isUsable) terminal.warn(check ? `cultwire: ${counted(errors, "error")}` : failure);
    else {
      const outcome = written
        ? `Wrote ${contents} to ${out}`
        : `${out} is ${isStale ? old === undefined ? "missing" : "stale" : "up to date"}`;
      await terminal.print([outcome, ...changes.map(({ severity, message }) => `${severity}: ${message}`)]);
    }
  }
  if (!isUsable) return EXIT.usage;
  if (check && isStale) return EXIT.no;
};
