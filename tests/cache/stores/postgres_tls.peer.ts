import assert from "node:assert/strict";
import { chmodSync, chownSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { openCache } from "../../../cache/mod.ts";
import { postgresStore } from "../../../cache/stores/postgres.ts";
import { AUTHORITY, issue, LOCALHOST } from "../../support/certificates.ts";
import { temporaryFolder } from "../../support/files.ts";
import { startPostgres } from "../../support/postgres_server.ts";

test("a server gets no password until its certificate has passed the URL's checks", { timeout: 120_000 }, async () => {
  using folder = temporaryFolder();
  await using database = await startPostgres("listen_addresses=127.0.0.1,127.0.0.2");
  const [authority, namesake] = [issue("authority", AUTHORITY), issue("authority", AUTHORITY)];
  writeFileSync(folder.file("ca.pem"), authority.cert);
  await database.sql`alter system set ssl = on`;

  async function present({ cert, key }: { cert: string; key: string }) {
    const { uid, gid } = statSync(database.dataFolder);
    for (const [name, text] of [["server.crt", cert], ["server.key", key]]) {
      writeFileSync(join(database.dataFolder, name), text);
      chownSync(join(database.dataFolder, name), uid, gid);
      chmodSync(join(database.dataFolder, name), 0o600);
    }
    await database.crash();
    await database.start();
  }

  /** A wrong password shows how far the client got. */
  async function outcomeOf(query: string, host = "127.0.0.1") {
    const url = `postgres://cultwire:wrong@${host}:${database.port}/postgres?${query}`;
    const { message } = await openCache(postgresStore(url), { documents: [] }).catch((error) => error);
    return /password authentication failed/.test(message)
      ? "trusted"
      : /cert|sign/i.test(message)
      ? "refused"
      : message;
  }

  const outcomes = async () => {
    const rooted = ["verify-full", "verify-ca", "require"].map((mode) =>
      `sslmode=${mode}&sslrootcert=${folder.file("ca.pem")}`
    );
    return (await Promise.all([...rooted, "sslmode=verify-full", "sslmode=require"].map((query) => outcomeOf(query))))
      .join(" ");
  };

  for (const extensions of ["", LOCALHOST]) {
    await present(issue("localhost", extensions, namesake));
    assert.equal(await outcomes(), "refused refused refused refused trusted");
    assert.equal(await outcomeOf(`sslmode=verify-full&sslrootcert=${folder.file("ca.pem")}`, "localhost"), "refused");
  }
  await present(issue("elsewhere", "subjectAltName=DNS:elsewhere.example", authority));
  assert.equal(await outcomes(), "refused trusted trusted refused trusted");
  await present(issue("localhost", LOCALHOST, authority));
  assert.equal(await outcomes(), "trusted trusted trusted refused trusted");

  // With no mode, the link to any address but this machine's usual ones is encrypted where the server can.
  for (const [query, ssl] of [["", true], ["&sslmode=disable", false]]) {
    const url = `${database.url.replace("127.0.0.1", "127.0.0.2")}?application_name=${ssl}${query}`;
    await using _cache = await openCache(postgresStore(url), { documents: [] });
    const links = await database.sql`
      select ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = ${`${ssl}`}`;
    assert.deepEqual([...links], [{ ssl }]);
  }
});
