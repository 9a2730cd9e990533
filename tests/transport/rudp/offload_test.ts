import assert from "node:assert/strict";
import { execFile, spawnSync } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { test } from "node:test";
import { promisify } from "node:util";
import * as fc from "fast-check";
import { encodeRudpPacket } from "../../../transport/mod.ts";
import { SYSTEM_HOST } from "../../../transport/rudp/host.ts";
import { decodeSockaddr, encodeSockaddr, expectSocket, getOption, loadLibc } from "../../../transport/libc.ts";
import { bindOffloaded } from "../../../transport/rudp/udp_offload.ts";
import { bindNodeUdp } from "../../../transport/rudp/udp_node.ts";
import { commandWithFlags, projectPath } from "../../support/files.ts";
import { data } from "../../support/rudp_packets.ts";
import { until } from "../../support/rudp_sockets.ts";

const libc = loadLibc()!, isDeno = "Deno" in globalThis;
const LINUX = { skip: !libc, timeout: 60_000 }, DENO = { ...LINUX, skip: !libc || !isDeno };
const UNSHARE = ["--net", "--map-root-user"];
const ISOLATED = { ...LINUX, skip: !libc || spawnSync("unshare", [...UNSHARE, "ip", "link"]).status !== 0 };
const LOOPBACK = { address: "127.0.0.1", port: 0 };
const IGNORE = { onDatagram() {}, onUnsendable() {} };

/** Runs the program; with `setUp`, in a network namespace of its own. */
async function run(args: string[], flags = ["-A"], setUp?: string) {
  const command = commandWithFlags(flags, projectPath("tests/support/rudp_offload_program.ts"), ...args).flat();
  const [file, ...rest] = setUp
    ? ["unshare", ...UNSHARE, "sh", "-c", `${setUp} && exec "$@"`, "sh", ...command]
    : command;
  const { stdout, stderr } = await promisify(execFile)(file, rest, { timeout: 50_000 });
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

async function openOrdinary() {
  const socket = createSocket("udp4"), received: string[] = [];
  socket.on("message", (bytes) => received.push(bytes.toString("hex")));
  await once(socket.bind(0, "127.0.0.1"), "listening");
  return { received, local: socket.address(), [Symbol.dispose]: () => void socket.close() };
}

test("any batch arrives as the same datagrams in the same order, with or without offload there", LINUX, async () => {
  const received: string[] = [];
  using ordinary = await openOrdinary();
  const sender = await SYSTEM_HOST.bind(LOOPBACK, "", IGNORE);
  const joining = await SYSTEM_HOST.bind(LOOPBACK, "", {
    ...IGNORE,
    onDatagram: (bytes) => received.push(bytes.toHex()),
  });
  const runs = fc.array(fc.tuple(fc.constantFrom(0, 1, 500, 1189, 1190), fc.integer({ min: 1, max: 9 })), {
    maxLength: 8,
  });
  const batches = (await fc.sample(runs, { seed: 3, numRuns: 25 })).map((list) =>
    list.flatMap(([size, count]) => Array(count).fill(size))
  );
  try {
    for (const sizes of [...batches, Array(70).fill(1190), Array(150).fill(1), [60_000, 60_000, 9]]) {
      const datagrams = sizes.map((size, index) =>
        encodeRudpPacket(data(index, { payload: new Uint8Array(size).fill(index) }))
      );
      for (const [to, arrived] of [[ordinary.local, ordinary.received], [joining.local, received]] as const) {
        sender.send(datagrams, to);
        await until(() => arrived.length >= sizes.length);
        assert.deepEqual(arrived.splice(0), datagrams.map((bytes) => bytes.toHex()));
        assert.equal(sender.offloads?.(to), true);
      }
    }
  } finally {
    await Promise.all([sender.close(), joining.close()]);
  }
});

for (
  const [name, errno, keepsOffload] of [["a device that refuses (EIO)", 5, false], ["a full buffer", 11, true]] as const
) {
  test(`${name} loses no datagram, and changes nothing for other peers`, LINUX, async () => {
    using peer = await openOrdinary();
    let failures = 1;
    const sendmmsg: typeof libc.sendmmsg = (...args) => failures-- > 0 ? -1 : libc.sendmmsg(...args);
    const failing = { ...libc, sendmmsg, errno: Int32Array.of(errno) };
    const socket = await bindOffloaded(failing, IGNORE, (handlers) => bindNodeUdp(LOOPBACK, handlers));
    socket.send([1, 2, 3].map((value) => Uint8Array.of(value)), peer.local);
    await until(() => peer.received.length === 3);
    await socket.close();
    assert.deepEqual(peer.received.sort(), ["01", "02", "03"]);
    assert.deepEqual([socket.offloads?.(peer.local), socket.offloads?.({ ...LOOPBACK, port: 9 })], [
      keepsOffload,
      true,
    ]);
  });
}

test("only our own descriptor is changed or sent on, and not after it is closed", LINUX, async () => {
  const used = new Set<unknown>(), strangers = new DisposableStack();
  const spy = (call: typeof libc.close): typeof libc.close => (...args) => (used.add(args[0]), call(...args));
  const watched = { ...libc, setsockopt: spy(libc.setsockopt), sendmmsg: spy(libc.sendmmsg) };
  using _ = strangers;
  let stranger = LOOPBACK;
  const find = expectSocket(libc);
  const socket = await bindOffloaded(watched, IGNORE, async (handlers) => {
    // It takes the descriptor that ours was expected at, and ours takes its port on another address.
    stranger = strangers.use(await openOrdinary()).local;
    return await bindNodeUdp({ address: "127.0.0.2", port: stranger.port }, handlers);
  });
  socket.send([Uint8Array.of(1)], stranger);
  assert.deepEqual([...used], [find("127.0.0.2", stranger.port)]);
  const udpGro = (address: string) => getOption(libc, find(address, stranger.port)!, 17, 104);
  assert.deepEqual([udpGro("127.0.0.1"), udpGro("127.0.0.2")], [0, 1]);
  await socket.close();
  used.clear();
  socket.send([Uint8Array.of(1)], stranger);
  assert.equal(used.size, 0);
});

test("an address read from the kernel is written as the runtimes write it", LINUX, () => {
  for (const address of ["192.0.2.7", "::1", "2001:db8::1:0:0:1", "2001:db8:0:1:1:1:1:1", "::ffff:192.0.2.7"]) {
    assert.deepEqual(decodeSockaddr(encodeSockaddr(libc, address, 65_001)!), { address, port: 65_001 });
  }
});

test("Deno has offload only with FFI and the whole network allowed, and runs silently without", DENO, async () => {
  const cases = [
    [true, "127.0.0.1", "--allow-net", "--allow-ffi"],
    [false, "127.0.0.1", "--allow-net"],
    [false, "127.0.0.1", "--allow-net", "--allow-ffi", "--deny-net=192.0.2.1"],
    [false, "localhost", "--allow-net=localhost", "--allow-ffi"],
    [false, "localhost", "--allow-net=localhost", "--unstable-net"],
  ] as const;
  await Promise.all(cases.map(async ([offload, host, ...flags]) => {
    assert.deepEqual(await run(["exchange", host], ["--no-config", ...flags]), [offload, offload], flags.join(" "));
  }));
});

test("a link too small for a whole datagram turns offload off and loses no frame", ISOLATED, async () => {
  assert.deepEqual(await run(["exchange", "127.0.0.1"], undefined, "ip link set lo up mtu 1000"), [false, false]);
});

test(
  "a wildcard listener answers from the address dialled, even a new one, and shares its port with nobody",
  ISOLATED,
  async () => {
    const [v4, both] = await Promise.all(
      ["0.0.0.0", "[::]"].map((at) => run(["wildcard", at], undefined, "ip link set lo up")),
    );
    assert.deepEqual(v4, { answered: [true, true], theft: "EADDRINUSE", offload: [true, true] });
    assert.deepEqual(both, { answered: [true, true, true], theft: "EADDRINUSE", offload: [true, true] });
  },
);
