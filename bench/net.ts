// Times RUDP between two processes, with default settings, beside ENet and the runtime's raw UDP. Each ratio is the
// median of rounds that alternate between the two, with the lowest and the highest.
// Run with `deno run -A bench/net.ts [PATTERN]` or `bun bench/net.ts [PATTERN]`; the pattern picks rows by name.
// ENet needs a C compiler and its headers (libenet-dev on Debian). The veth rows run in network namespaces that this
// program makes, and need unshare, nsenter, ip and ethtool.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { createInterface } from "node:readline";
import { projectPath, temporaryFolder } from "../tests/support/files.ts";
import type { Job } from "./net_peer.ts";
import { median } from "./timing.ts";

const SMALL = 100, BULK = 8 * 2 ** 20, ROUNDS = 7;
/** What one datagram of the default size carries on `schema`, and its header. */
const FRAGMENT = 1190, HEADER = 42;
const VETH = { server: "192.0.2.1", client: "192.0.2.2" };

const isDeno = "Deno" in globalThis;
const DENO = ["run", "--no-config", "--v8-flags=--expose-gc", "-A"];
const RUNTIMES: [name: string, flags: string[], hasTargets: boolean][] = isDeno
  ? [
    ["Deno", [...DENO, "--unstable-net"], true],
    ["Deno without --unstable-net", DENO, false],
    ["Deno without FFI", [...DENO, "--unstable-net", "--deny-ffi"], false],
    ["Deno with neither", [...DENO, "--deny-ffi"], false],
  ]
  : [["Bun", [], true]];

const [pattern = "", isolated] = process.argv.slice(2);
using folder = temporaryFolder();
const enetPath = folder.file("enet-bench");
const hasEnet = spawnSync("cc", ["-O2", projectPath("bench/enet-bench.c"), "-lenet", "-o", enetPath]).status === 0;

/** Starts a program that answers in lines of JSON, and ends when its input does. */
function start(stack: AsyncDisposableStack, [file, ...args]: string[]) {
  const child = spawn(file, args, { stdio: ["pipe", "pipe", "inherit"] }), closed = once(child, "close");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  stack.defer(async () => void await (child.stdin.end(), closed));
  const read = async () => JSON.parse((await lines.next()).value ?? `${args.join(" ")} failed`);
  return { pid: child.pid!, read, ask: (): Promise<number[]> => (child.stdin.write("\n"), read()) };
}

/** Joins this process's namespace to a new one by a veth pair with offloads off, and returns the new one's path. */
async function openVeth(stack: AsyncDisposableStack): Promise<string> {
  const holder = start(stack, ["unshare", "--net", "sh", "-c", "echo 0; exec cat"]);
  await holder.read();
  const far = `/proc/${holder.pid}/ns/net`;
  const setUp = (name: string, address: string) =>
    `ip address add ${address}/24 dev ${name} && ip link set ${name} up && ` +
    `ethtool -K ${name} tx off rx off sg off tso off gso off gro off tx-udp-segmentation off`;
  execFileSync("sh", [
    "-c",
    `ip link add near type veth peer name far netns ${holder.pid} && ${setUp("near", VETH.server)}`,
  ]);
  execFileSync("nsenter", [`--net=${far}`, "sh", "-c", setUp("far", VETH.client)]);
  return far;
}

await using network = new AsyncDisposableStack();
const farNamespace = isolated && await openVeth(network);

type Round = () => number[] | Promise<number[]>;
type Open = (job: Job) => Promise<Round>;

async function open(stack: AsyncDisposableStack, flags: string[], job: Job): Promise<Round> {
  const peer = [process.execPath, ...flags, projectPath("bench/net_peer.ts"), JSON.stringify(job)];
  const address = String(await start(stack, peer).read());
  const client = start(stack, [...farNamespace ? ["nsenter", `--net=${farNamespace}`] : [], ...peer, address]);
  await client.read();
  // An echo makes far fewer calls a second than a stream, so V8 takes about three seconds to optimise them.
  const warmUps = { idle: 0, stream: 3, rawStream: 3, echo: 10, rawEcho: 10 }[job.kind];
  for (let round = 0; round < warmUps; round++) await client.ask();
  return client.ask;
}

function enet({ bytes, loss = 0 }: Omit<Job, "kind">): Round {
  const count = bytes === BULK ? 12 : Math.round((loss ? 1e7 : 1e8) / bytes);
  const args = [bytes, count, loss * 100, ...farNamespace ? [VETH.server, farNamespace] : []].map(String);
  return () => [JSON.parse(execFileSync(enetPath, args, { encoding: "utf8" })).megabytesPerSecond * 1e6 / bytes];
}

/** The median rates of two contenders, and of the first over `scale` times the second, with that ratio's range. */
async function race(ours: Round, theirs: Round, scale = 1) {
  const own: number[] = [], other: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const turns = [async () => own.push((await ours())[0]), async () => other.push((await theirs())[0] * scale)];
    for (const turn of round % 2 ? turns.reverse() : turns) await turn();
  }
  const ratios = own.map((rate, round) => rate / other[round]), ratio = median(ratios);
  const text = `${ratio.toFixed(2)} (${Math.min(...ratios).toFixed(2)}-${Math.max(...ratios).toFixed(2)})`;
  return { own: median(own), other: median(other), ratio, text };
}

/** A row's text, its target, and whether that is met; undefined where there is no target. */
type Row = (open: Open) => Promise<[text: string, target: string, isMet?: boolean]>;

const show = (rate: number, bytes: number) =>
  bytes === BULK ? `${(rate * bytes / 1e6).toFixed(0)} MB/s` : `${Math.round(rate).toLocaleString("en")}/s`;

function stream(job: Omit<Job, "kind">, least?: number): Row {
  return async (open) => {
    const { bytes } = job, isPlain = job.fastMode === false, carried = Math.min(bytes, FRAGMENT);
    const ours = await open({ ...job, kind: "stream" });
    if (!isPlain && !hasEnet) return [show((await ours())[0], bytes), "ENet could not be built"];
    const { own, other, ratio, text } =
      await (isPlain
        ? race(ours, await open({ kind: "rawStream", bytes: carried + HEADER }), carried / bytes)
        : race(ours, enet(job)));
    const result = `${show(own, bytes).padEnd(12)} ${text} of ${isPlain ? "raw UDP" : "ENet"} (${show(other, bytes)})`;
    return least ? [result, `at least ${least}`, ratio >= least] : [result, ""];
  };
}

const VETH_ROWS: Record<string, Row> = {
  "veth, 100 bytes": stream({ bytes: SMALL, host: VETH.server }, 1),
  "veth, 8 MiB": stream({ bytes: BULK, host: VETH.server }, 1),
};

const ROWS: Record<string, Row> = {
  "fast, 100 bytes": stream({ bytes: SMALL }, 2),
  "fast, 8 MiB": stream({ bytes: BULK }, 2),
  "unawaited, 100 bytes": stream({ bytes: SMALL, isUnawaited: true }, 2),
  "mixed, 20-180 bytes": stream({ bytes: SMALL, isMixed: true }),
  "2% loss, 100 bytes": stream({ bytes: SMALL, loss: 0.02 }, 1),
  "2% loss, 8 MiB": stream({ bytes: BULK, loss: 0.02 }, 0.3),
  "plain, 100 bytes": stream({ bytes: SMALL, fastMode: false }, 0.5),
  "plain, 8 MiB": stream({ bytes: BULK, fastMode: false }, 0.5),
  async "request and reply"(open) {
    const [raw, ours] = [await open({ kind: "rawEcho", bytes: SMALL }), await open({ kind: "echo", bytes: SMALL })];
    const { own, other, ratio, text } = await race(raw, ours);
    const [rawTime, time] = [own, other].map((each) => `${(1e6 / each).toFixed(1)} µs`);
    return [`${time.padEnd(12)} ${text} times raw UDP (${rawTime})`, "at most 2", ratio <= 2];
  },
  async "1,000 idle peers"(open) {
    const [core, bytes] = await (await open({ kind: "idle", bytes: SMALL }))();
    const text = `${(core * 100).toFixed(1)}% of a core, ${(bytes / 1024).toFixed(1)} KiB each`;
    return [text, "under 3% and 32 KiB", core < 0.03 && bytes < 32 * 1024];
  },
};

const pick = (rows: Record<string, Row>) =>
  RUNTIMES.flatMap(([runtime, flags, hasTargets]) =>
    Object.entries(rows).map(([name, row]) => ({ title: `${runtime}: ${name}`, row, flags, hasTargets }))
  ).filter(({ title }) => new RegExp(pattern).test(title));

for (const { title, row, flags, hasTargets } of pick(isolated ? VETH_ROWS : ROWS)) {
  await using peers = new AsyncDisposableStack();
  const [text, target, isMet] = await row((job) => open(peers, flags, job));
  const verdict = isMet === undefined ? target : hasTargets ? `${target}: ${isMet ? "met" : "MISSED"}` : "";
  console.log(`${title.padEnd(50)} ${text.padEnd(58)} ${verdict}`.trimEnd());
}

if (!isolated && pick(VETH_ROWS).length > 0) {
  const self = [process.execPath, ...isDeno ? ["run", "-A"] : [], projectPath("bench/net.ts"), pattern, "isolated"];
  const { status } = spawnSync("unshare", ["--net", "--map-root-user", ...self], { stdio: "inherit" });
  if (status !== 0) console.log("The veth rows could not be run");
}
