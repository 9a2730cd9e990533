import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { bindBunUdp } from "../../transport/rudp/udp_bun.ts";
import type { UdpAddress, UdpSocket } from "../../transport/rudp/udp_socket.ts";
import { sendInTurn } from "../../transport/rudp/udp_turns.ts";
import { commandWithFlags, projectPath } from "../support/files.ts";
import { until } from "../support/rudp_sockets.ts";

const isDeno = "Deno" in globalThis;
const EXPECTED = { bytes: 300_000, secondBind: "bind_failed", framesAfterClose: 0, nobodyThere: "connect_timeout" };
const PEER = { address: "127.0.0.1", port: 9 };

const runProgram = (...flags: string[]) => run("rudp_program.ts", flags);

async function run(name: string, flags: string[]) {
  const command = commandWithFlags(flags, projectPath(`tests/support/${name}`));
  const { stdout, stderr } = await promisify(execFile)(...command, { timeout: 60_000 });
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

test("a process ends by itself once its connections have, with no unhandled rejection", async () => {
  const flags = ["--no-config", "--allow-net", "--unstable-net"];
  assert.deepEqual(await runProgram(...flags), { ...EXPECTED, hasListenDatagram: isDeno });
});

test("Deno works without its unstable flag", { skip: !isDeno }, async () => {
  assert.deepEqual(await runProgram("--no-config", "--allow-net"), { ...EXPECTED, hasListenDatagram: false });
});

test("Deno without net permission gives a typed error, with or without its flag", { skip: !isDeno }, async () => {
  // Deno's node:child_process grants everything to a Deno that is started with no permission flag.
  for (const flags of [["--allow-read"], ["--allow-read", "--unstable-net"]]) {
    await assert.rejects(runProgram("--no-config", "--no-prompt", ...flags), /TransportError: Cannot open a socket/);
  }
});

test("garbage, 4 GB lengths, endless fragments and a flood of Connects leave a listener serving, in bounded memory", {
  timeout: 60_000,
}, async () => {
  const grownMiB = await run("rudp_siege.ts", ["-A", "--v8-flags=--expose-gc"]);
  const limits = { garbage: 4, lengths: 4, unreliableFragments: 8, reliableFragments: 8, connects: 10 };
  for (const [name, limit] of Object.entries(limits)) {
    assert.ok(grownMiB[name] < limit, `${name}: ${grownMiB[name]} MiB`);
  }
});

/** Bun's adapter over a socket that answers each `sendMany` from `script`: a count, or the code of an error to throw. */
async function openScripted(script: (number | string)[]): Promise<[UdpSocket, number[], UdpAddress[]]> {
  const sent: number[] = [], unsendable: UdpAddress[] = [];
  function sendMany(packets: unknown[]): number {
    const datagrams = packets.filter((each) => each instanceof Uint8Array);
    const outcome = script.shift() ?? datagrams.length;
    if (typeof outcome === "string") throw Object.assign(new Error(outcome), { code: outcome });
    sent.push(...datagrams.slice(0, outcome).map(([first]) => first));
    return outcome;
  }
  const socket = await bindBunUdp(() => Promise.resolve({ address: PEER, sendMany, close() {} }), PEER, {
    onDatagram: () => assert.fail("Nothing was sent to this socket"),
    onUnsendable: (to) => unsendable.push(to),
  });
  return [socket, sent, unsendable];
}

test("on Bun, a short count, ENOBUFS and a stray ICMP error lose nothing, though drain never fires", async () => {
  const [socket, sent, unsendable] = await openScripted([1, 0, "ENOBUFS", "ECONNREFUSED", "EMSGSIZE", 1]);
  socket.send([1, 2, 3].map((value) => Uint8Array.of(value)), PEER);
  socket.send([Uint8Array.of(4)], PEER);
  await until(() => sent.length === 4);
  await socket.close();
  assert.deepEqual([sent, unsendable], [[1, 2, 3, 4], []]);
});

test("on Bun, an address that can never be sent to is reported, and the next peer is served", async () => {
  const [socket, sent, unsendable] = await openScripted(Array(3).fill("EAFNOSUPPORT"));
  const impossible = { address: "::1", port: 9 };
  socket.send([Uint8Array.of(1)], impossible);
  socket.send([Uint8Array.of(2)], PEER);
  await socket.close();
  assert.deepEqual([sent, unsendable], [[2], [impossible]]);
});

test("on Bun, a blocked socket keeps a bounded remainder", async () => {
  const [socket, sent] = await openScripted([0]);
  for (let count = 0; count < 5000; count++) socket.send([Uint8Array.of(1)], PEER);
  await socket.close();
  assert.equal(sent.length, 4096);
});

test("when many peers have much to send, they go in order, with turns for reading between them", async () => {
  const order: number[] = [];
  for (let peer = 0; peer < 6; peer++) sendInTurn(() => (order.push(peer), 40));
  await setImmediate();
  assert.deepEqual(order, [0, 1]);
  await until(() => order.length === 6);
  assert.deepEqual(order, [0, 1, 2, 3, 4, 5]);
});
