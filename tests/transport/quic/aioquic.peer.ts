// Another QUIC implementation, with a client that shares no code with ours.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import { projectPath } from "../../support/files.ts";
import { next } from "../../support/rudp_sockets.ts";
import { listenOn, TLS } from "../../support/transports.ts";

const FOLDER = projectPath("node_modules/.aioquic"), PYTHON = `${FOLDER}/bin/python`;

test("aioquic exchanges frames on every channel, pings, and closes with a reason", { timeout: 240_000 }, async () => {
  if (!existsSync(`${FOLDER}/bin/pip`)) execFileSync("python3", ["-m", "venv", FOLDER]);
  execFileSync(PYTHON, ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "aioquic==1.7.2"]);
  await using listener = await listenOn("quic");
  const echoing = next(listener).then(async (connection) => {
    for await (const { channel, payload } of connection) {
      await connection.send(channel, payload);
      await connection.flush();
    }
    return connection.peerReason;
  });
  const args = [projectPath("tests/transport/quic/aioquic_client.py"), new URL(listener.url).port, TLS.tls.cert];
  const { stdout } = await promisify(execFile)(PYTHON, args, { timeout: 60_000 });
  const echoes = ["schema", "media", "latest", "realtime"].flatMap((name) => [`${name} 5 True`, `${name} 51200 True`]);
  assert.deepEqual(JSON.parse(stdout), [...echoes, "there?", "closed 1000"]);
  assert.equal(await echoing, "done");
});
