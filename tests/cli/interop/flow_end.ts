/** One end of the standard flow on every transport: `serve CERT` or `dial CERT URL...`. Each line that it prints is JSON. */

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { text } from "node:stream/consumers";
import { dialInterop } from "../../../cli/interop/dial.ts";
import { identityOf } from "../../../cli/interop/flags.ts";
import { serveInterop } from "../../../cli/interop/serve.ts";
import { connect, type ConnectOptions } from "../../../transport/mod.ts";
import { dial } from "../../../mesh/mod.ts";
import { openUdpRelay } from "../../support/udp_relay.ts";
import { assertFlow } from "./flow.ts";
import { outcomeOf } from "./report.ts";

const TRANSPORTS: [name: string, scheme: string, options?: ConnectOptions][] = [
  ["RUDP, fast mode", "rudp", { fastMode: true }],
  ["RUDP, plain", "rudp", { fastMode: false }],
  ["TCP", "cultnet+tcp"],
  ["ws", "ws"],
  ["wss", "wss"],
  ["QUIC", "quic"],
];

const [mode, certPath, ...urls] = process.argv.slice(2);

async function serveFlow() {
  // The run needs only Node, and a certificate needs openssl.
  const tls = spawnSync("openssl", ["version"]).error
    ? undefined
    : (await import("../../support/transports.ts")).TLS.tls;
  if (tls) writeFileSync(certPath, tls.cert);
  const listen = ["rudp", "cultnet+tcp", "ws", ...tls ? ["wss", "quic"] : []].map((scheme) =>
    `${scheme}://127.0.0.1:0`
  );
  await using server = await serveInterop(identityOf({ "runtime-id": "server" }), { listen, tls });
  console.log(JSON.stringify({ urls: server.urls }));
  await text(process.stdin);
}

async function runFlow(url: string, options: ConnectOptions = {}) {
  const trustedCerts = /^(wss|quic):/.test(url) ? [readFileSync(certPath, "utf8")] : undefined;
  const settings = { ...options, trustedCerts };
  await using connection = await connect(url, settings);
  assert.equal(connection.stats.fastMode, options.fastMode);
  assertFlow(
    await dialInterop(identityOf({ "runtime-id": "dialer" }), url, { ...settings, timeoutMs: 20_000 }),
    "server",
    "dialer",
  );
}

/** The flow through 5% loss, and then one session through that loss and new ports, which also lose their first packets. */
async function runRoamingFlow(url: string) {
  const trustedCerts = [readFileSync(certPath, "utf8")], seen: Uint8Array[] = [];
  using relay = await openUdpRelay(url, { loss: 0.05, onDatagram: (bytes) => void seen.push(bytes) });
  const line = await dialInterop(identityOf({ "runtime-id": "dialer" }), relay.url, {
    trustedCerts,
    timeoutMs: 20_000,
  });
  assertFlow(line, "server", "dialer");
  await using client = await dial(relay.url, { trustedCerts, reconnect: false });
  const before = await client.schemas();
  for (const losses of [{}, { toClient: 1 }, { afterAnswer: 3 }]) {
    relay.rebind(losses);
    assert.deepEqual(await client.schemas(), before);
  }
  assert.ok(!Buffer.concat(seen).includes("cultnet."), "the relay saw plaintext");
}

async function dialFlows() {
  for (const [name, scheme, options] of TRANSPORTS) {
    const url = urls.find((served) => served.startsWith(`${scheme}:`));
    const outcome = url ? await outcomeOf(name, () => runFlow(url, options)) : { name, result: "needs openssl" };
    console.log(JSON.stringify(outcome));
  }
  const quic = urls.find((served) => served.startsWith("quic:"));
  if (quic) console.log(JSON.stringify(await outcomeOf("QUIC, loss, new port", () => runRoamingFlow(quic))));
}

await (mode === "serve" ? serveFlow() : dialFlows());
