import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { dialVerse } from "../../mod.ts";
import { fails, jsonOf, SLOW } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { startMesh } from "../support/mesh.ts";

test("keygen and certify make what a server and its clients need, and never print a private key", SLOW, async () => {
  using folder = temporaryFolder();
  const [rootFile, keyFile, publicFile, cutFile] = ["root.key", "host.key", "host.json", "cut.key"].map(folder.file);
  const [root, host] = await Promise.all([jsonOf(["keygen", rootFile]), jsonOf(["keygen", keyFile, "harbour key"])]);
  assert.deepEqual([Object.keys(root), root.keyId, host.keyId], [["keyId", "x", "y"], "root", "harbour key"]);
  assert.equal(statSync(rootFile).mode & 0o777, 0o600);
  const text = readFileSync(keyFile, "utf8"), key = JSON.parse(text);
  writeFileSync(publicFile, `\ufeff${JSON.stringify(host)}\r\n`);
  writeFileSync(cutFile, text.replace('"d": "', '"d": '));

  const routes: never[] = [];
  await using mesh = await startMesh({ runtimeId: "h1", verse: { verseId: "harbour", key, routes: () => routes } });
  const terms = ["harbour", "h1", mesh.url];
  const [route, unparsed] = await Promise.all([
    jsonOf(["certify", rootFile, publicFile, ...terms, "--days", "2"]),
    fails(["certify", cutFile, publicFile, ...terms], 2, /cut.key: it must hold the JSON of a private key/),
    fails(["certify", rootFile, keyFile, "harbour", "h1", "ws://harbour.example"], 2, /wss:/),
    fails(["keygen", keyFile], 2, /exists already/),
  ]);
  assert.ok(!unparsed.includes(key.d.slice(0, 6)) && readFileSync(keyFile, "utf8") === text);
  assert.equal(Math.round((route.certificate.expiresAtUnixMilliseconds - Date.now()) / 86_400_000), 2);
  routes.push(route as never);
  await using client = await dialVerse(mesh.url, { verseId: "harbour", roots: [root], localDevelopment: true });
  assert.equal((await client.hello()).runtimeId, "h1");
});
