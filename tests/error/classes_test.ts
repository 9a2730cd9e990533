import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as ours from "../../error/mod.ts";
import { projectPath, temporaryFolder } from "../support/files.ts";
import { readText, sourceFiles } from "../support/source.ts";

const oneOfEach = (from: typeof ours) => [
  new from.CacheError("closed", ""),
  new from.CodecError("decode", "Ship", { code: "truncated", expected: "more", found: "less" }),
  new from.CredentialError("token_expired", ""),
  new from.CultNetMessageError("", from.refusals.messageInvalid({ field: "a" })),
  new from.CultNetPeerError(from.createCultNetError("No")),
  new from.DirectoryError("full", ""),
  new from.OperationError("internal", ""),
  new from.OptionError("unknown_option", "a", ""),
  new from.Refused("No"),
  new from.RequestTimeoutError(1),
  new from.TransportError("closed", ""),
  new from.UnconfirmedWriteError("k", undefined),
];

test("every error class of the library is exported from ./error, and has a code", () => {
  const declared = sourceFiles.filter((file) => !file.startsWith("cli/")).flatMap((file) =>
    [...readText(file).matchAll(/^export class (\w+)[^{]*? extends (?:Cultwire|Type|Range)?Error\b/gm)].map(([, n]) =>
      n
    )
  );
  assert.deepEqual(declared.sort(), ["CultwireError", ...oneOfEach(ours).map(({ name }) => name)].sort());
  for (const error of oneOfEach(ours)) assert.match(error.code, /^[a-z_]+$/);
});

test("an error of another copy of the package is recognised, as its own class alone", async () => {
  using folder = temporaryFolder();
  for (const layer of ["internal", "cache", "contracts", "error"]) {
    cpSync(projectPath(layer), folder.file(layer), { recursive: true });
  }
  const theirs = await import(pathToFileURL(folder.file("error/mod.ts")).href);
  assert.notEqual(theirs.CacheError, ours.CacheError);
  for (const error of oneOfEach(theirs)) {
    const classes = Object.entries(ours as object).filter(([name, type]) =>
      /^[A-Z]/.test(name) && error instanceof type
    );
    assert.deepEqual(classes.map(([name]) => name).sort(), ["CultwireError", error.name].sort());
  }
});

test("a user's subclass claims only its own errors", () => {
  class Busy extends ours.Refused {}
  assert.deepEqual([new Busy("") instanceof Busy, new Busy("") instanceof ours.Refused], [true, true]);
  for (const other of [new ours.Refused(""), null, "text"]) assert.equal(other instanceof Busy, false);
  assert.equal(new Error("") instanceof ours.CultwireError, false);
});
