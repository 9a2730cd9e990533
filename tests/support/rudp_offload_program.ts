// Run as a process of its own, often in a network namespace that the test made. It prints what it saw as JSON.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, encodeRudpPacket, listen } from "../../transport/mod.ts";
import { packet } from "./rudp_packets.ts";
import { patternedBytes } from "./rudp_random.ts";
import { next, take } from "./rudp_sockets.ts";

/** Sends frames of many sizes both ways, and says whether each end then has offload. */
async function exchange(listenAt: string, host: string) {
  await using listener = await listen(`rudp://${listenAt}:0`);
  await using client = await connect(`rudp://${host}:${new URL(listener.url).port}`);
  const server = await next(listener);
  const payloads = [300_000, 0, 1190, 700, 700, 900, 5, 70_000].map((size) => patternedBytes(size));
  for (const [from, to] of [[client, server], [server, client]]) {
    for (const payload of payloads) void from.send("schema", payload);
    assert.deepEqual((await take(to, payloads.length)).map(({ payload }) => payload), payloads);
  }
  return [client.stats.offload, server.stats.offload];
}

/** Whether a socket that hears only `address`, as a NAT does, is answered. */
async function isAnsweredFrom(address: string, port: number, source: string) {
  const socket = createSocket(address.includes(":") ? "udp6" : "udp4"), heard: string[] = [];
  socket.on("message", (_, from) => heard.push(from.address));
  await once(socket.bind(0, source), "listening");
  for (let tries = 0; tries < 60 && !heard.includes(address); tries++, await sleep(50)) {
    socket.send(encodeRudpPacket(packet("connect", { sequence: 7 })), port, address);
  }
  socket.close();
  return heard.includes(address);
}

async function wildcard(listenAt: string) {
  const add = (address: string) => execFileSync("ip", ["address", "add", address, "dev", "lo"]);
  for (const address of ["192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2"]) add(address);
  await using listener = await listen(`rudp://${listenAt}:0`);
  const port = Number(new URL(listener.url).port), answered = [await isAnsweredFrom("192.0.2.2", port, "192.0.2.1")];
  if (listenAt === "[::]") answered.push(await isAnsweredFrom("2001:db8::2", port, "2001:db8::1"));
  add("192.0.2.3");
  answered.push(await isAnsweredFrom("192.0.2.3", port, "192.0.2.1"));
  const thief = createSocket({ type: "udp4", reuseAddr: true });
  const theft = await once(thief.bind(port, "192.0.2.2"), "listening").then(() => "bound", ({ code }) => code);
  thief.close();
  return { answered, theft, offload: await exchange(listenAt, "192.0.2.2") };
}

const [job, listenAt, host] = process.argv.slice(2);
console.log(JSON.stringify(await (job === "wildcard" ? wildcard(listenAt) : exchange(listenAt, host ?? listenAt))));
