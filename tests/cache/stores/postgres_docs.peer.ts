import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { test } from "node:test";
import { projectPath, temporaryFolder } from "../../support/files.ts";
import { startPostgres } from "../../support/postgres_server.ts";

const PERMISSIONS = ["--allow-read", "--allow-write", "--allow-net", "--allow-env=PG*,DATABASE_URL", "--deny-sys"];

test("the samples that need a database print what their comments say", { timeout: 60_000 }, async () => {
  await using database = await startPostgres();
  using folder = temporaryFolder();
  const samples = [
    ...readFileSync(projectPath("docs/postgres.md"), "utf8").matchAll(/^```ts postgres\n([^]*?)^```$/gm),
  ];
  assert.ok(samples.length > 0);
  const flags = "Deno" in globalThis ? ["--config", projectPath("deno.json"), ...PERMISSIONS] : [];
  for (const [, sample] of samples) {
    const located = sample.replace("@cultwire/core/postgres", projectPath("cache/stores/postgres.ts"))
      .replace('"@cultwire/core"', JSON.stringify(projectPath("mod.ts")));
    writeFileSync(folder.file("sample.ts"), located);
    const env = { ...process.env, DATABASE_URL: database.url };
    const printed = execFileSync(process.execPath, ["run", ...flags, "sample.ts"], { cwd: folder.path, env });
    const promised = sample.matchAll(/(?<=console\.log\(.*\); \/\/ ).*\n/g);
    assert.equal(String(printed), [...promised].join(""));
  }
});
