// Run by transport_discovery_test.ts inside a network namespace that has only loopback. It prints what it saw.
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { decode, encode } from "@msgpack/msgpack";
import { answerProbes, createTransportProfile, probePeers } from "../../transport/mod.ts";
import { until } from "./rudp_sockets.ts";

const ip = (command: string) => execFileSync("ip", command.split(" "), { encoding: "utf8" });
if (ip("-4 -o address") !== "") throw new Error("This is not a new network namespace");

const where = { group: "239.77.44.11", port: 4100 };
const codeOf = (promise: Promise<unknown>) => promise.then(() => "none", (error) => error.code ?? error);
const probe = (more = {}) => probePeers("prober", { ...where, timeoutMs: 400, ...more });
const ids = async (more = {}) => (await probe(more)).map(({ runtimeId }) => runtimeId);
const announcementOf = (runtimeId: string) => ({
  runtimeId,
  runtimeKind: "test",
  displayName: "Test",
  tcpHost: "127.0.0.1",
  tcpPort: 4000,
  wireContract: "cultnet.schema.v0",
  supportedDocumentTypes: ["demo.note"],
  transportProfiles: [createTransportProfile(runtimeId, ["cultnet+tcp://127.0.0.1:4000"])],
  supportsSchemaCatalog: true,
});

/** A socket that speaks through another MessagePack library. */
async function openStranger(port: number) {
  const socket = createSocket({ type: "udp4", reuseAddr: true }), heard: Record<string, string>[] = [];
  await once(socket.on("error", () => {}).bind(port), "listening");
  const send = (bytes: Uint8Array, address: string, port: number) =>
    new Promise((resolve) => socket.send(bytes, port, address, resolve));
  return { socket, heard, send };
}

const seen: Record<string, unknown> = { announced: announcementOf("a") };
ip("link set lo up multicast on");
seen.withoutRoute = [await codeOf(probe()), await codeOf(answerProbes(announcementOf("a"), where))];
{
  const onLoopback = { ...where, interfaceAddress: "127.0.0.1" };
  await using _named = await answerProbes(announcementOf("named"), onLoopback);
  seen.onNamedInterface = await ids(onLoopback);
}
ip("route add 224.0.0.0/4 dev lo src 127.0.0.1");

const announcers = await Promise.all(["b", "a", "b"].map((id) => answerProbes(announcementOf(id), where)));
announcers.push(await answerProbes(announcementOf("elsewhere"), { ...where, group: "239.77.44.12" }));
const client = await openStranger(0);
client.socket.on("message", (datagram) => client.heard.push(decode(datagram) as never));
for (const garbage of [[0xc1], [0x80], [0xdf, 255, 255, 255, 255]]) {
  await client.send(Uint8Array.from(garbage), where.group, where.port);
}
seen.peers = await probe();
await Promise.all([announcers[0], ...announcers.slice(2)].map((announcer) => announcer.close()));

const probeOf = (messageId: string) =>
  encode({ messageId, requesterRuntimeId: "x", schemaVersion: "cultnet.discovery_probe.v0" });
await client.send(probeOf("unicast"), "127.0.0.1", where.port);
await sleep(20);
await client.send(probeOf("multicast"), where.group, where.port);
await until(() => client.heard.length > 0);
seen.strangerHeard = client.heard.splice(0);

const floodStart = performance.now();
for (let sent = 0; sent < 500; sent++) {
  await client.send(probeOf("flood"), where.group, where.port);
  if (sent % 20 === 0) await sleep(1);
}
await sleep(100);
seen.flood = { answers: client.heard.length, seconds: (performance.now() - floodStart) / 1000 };
await announcers[1].close();

const server = await openStranger(where.port);
server.socket.addMembership(where.group);
server.socket.on("message", (datagram, { address, port }) => {
  const { messageId } = seen.strangerWasAsked = decode(datagram) as Record<string, string>;
  const answer = { schemaVersion: "cultnet.discovery_announce.v0", agentId: null, novelty: 1 };
  void server.send(Uint8Array.of(0xc1), address, port);
  void server.send(encode({ ...answer, ...announcementOf("stale"), messageId: "another probe" }), address, port);
  void server.send(encode({ ...answer, ...announcementOf("stranger"), messageId }), address, port);
});
seen.afterClosing = await ids();
seen.aborted = await probe({ timeoutMs: 60_000, signal: AbortSignal.timeout(20) }).catch((error) => error.name);
for (const { socket } of [client, server]) socket.close();
console.log(JSON.stringify(seen));
