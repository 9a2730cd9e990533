// Times RUDP between two processes on loopback, with default settings, beside ENet and the runtime's raw UDP.
// Run with `deno run -A bench/net.ts [PATTERN]` or `bun bench/net.ts [PATTERN]`; the pattern picks rows by name.
// ENet needs a C compiler and its headers (libenet-dev on Debian); without them its figures are left out.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { createInterface } from "node:readline";
import { projectPath, temporaryFolder } from "../tests/support/files.ts";
import type { Job } from "./net_peer.ts";
import { median } from "./timing.ts";

const SMALL = 100, BULK = 8 * 2 ** 20;
/** What one datagram of the default size carries on `schema`, and its header. */
const FRAGMENT = 1190, HEADER = 42;

const DENO = ["run", "-A", "--no-config", "--v8-flags=--expose-gc"];
const RUNTIMES = "Deno" in globalThis
  ? [["Deno", [...DENO, "--unstable-net"], true], ["Deno without the flag", DENO, false]] as const
  : [["Bun", [], true]] as const;

using folder = temporaryFolder();
const enetPath = folder.file("enet-bench");
const hasEnet = spawnSync("cc", ["-O2", projectPath("bench/enet-bench.c"), "-lenet", "-o", enetPath]).status === 0;
const enetRates = new Map<string, number>();

/** ENet's median frames per second, or NaN without it. */
function enet({ bytes, loss = 0 }: Job): number {
  const args = [bytes, bytes === BULK ? 16 : loss ? 200_000 : 1_000_000, loss * 100].map(String);
  const run = () => JSON.parse(spawnSync(enetPath, args, { encoding: "utf8" }).stdout).megabytesPerSecond * 1e6 / bytes;
  return enetRates.getOrInsertComputed(args.join(), () => hasEnet ? median([run(), run(), run()]) : NaN);
}

async function measure(flags: readonly string[], job: Job): Promise<number[]> {
  await using peers = new AsyncDisposableStack();
  async function start(...address: string[]) {
    const args = [...flags, projectPath("bench/net_peer.ts"), JSON.stringify(job), ...address];
    const peer = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "inherit"] }), closed = once(peer, "close");
    peers.defer(async () => void await (peer.stdin.end(), closed));
    for await (const line of createInterface({ input: peer.stdout })) return JSON.parse(line);
    throw new Error(`A peer of ${JSON.stringify(job)} failed`);
  }
  return await start(String(await start()));
}

/** A row's text, its target, and whether that is met; undefined where there is nothing to compare with. */
type Row = (run: (job: Job) => Promise<number[]>) => Promise<[text: string, target: string, isMet?: boolean]>;

const show = (rate: number, bytes: number) =>
  bytes === BULK ? `${(rate * bytes / 1e6).toFixed(0)} MB/s` : `${Math.round(rate).toLocaleString("en")}/s`;

function stream(job: Omit<Job, "kind">, least: number): Row {
  return async (run) => {
    const { bytes } = job, isPlain = job.fastMode === false, carried = Math.min(bytes, FRAGMENT);
    const [rate] = await run({ ...job, kind: "stream" });
    const other = isPlain
      ? (await run({ kind: "rawStream", bytes: carried + HEADER }))[0] * carried / bytes
      : enet({ ...job, kind: "stream" });
    if (Number.isNaN(other)) return [show(rate, bytes), "ENet could not be built"];
    const beside = `${(rate / other).toFixed(2)} of ${isPlain ? "raw UDP" : "ENet"} (${show(other, bytes)})`;
    return [`${show(rate, bytes).padEnd(12)} ${beside}`, `at least ${least}`, rate / other >= least];
  };
}

const ROWS: Record<string, Row> = {
  "fast, 100 bytes": stream({ bytes: SMALL }, 0.5),
  "fast, 100 bytes, unawaited": stream({ bytes: SMALL, isUnawaited: true }, 0.5),
  "fast, 8 MiB": stream({ bytes: BULK }, 0.5),
  "2% loss, 100 bytes": stream({ bytes: SMALL, loss: 0.02 }, 1),
  "2% loss, 8 MiB": stream({ bytes: BULK, loss: 0.02 }, 0.3),
  "plain, 100 bytes": stream({ bytes: SMALL, fastMode: false }, 0.5),
  "plain, 8 MiB": stream({ bytes: BULK, fastMode: false }, 0.5),
  async "request and reply"(run) {
    const [[rate], [raw]] = [await run({ kind: "echo", bytes: SMALL }), await run({ kind: "rawEcho", bytes: SMALL })];
    const [ours, theirs] = [rate, raw].map((each) => `${(1e6 / each).toFixed(1)} µs`);
    return [`${ours.padEnd(12)} ${(raw / rate).toFixed(2)} times raw UDP (${theirs})`, "at most 2", raw / rate <= 2];
  },
  async "1,000 idle peers"(run) {
    const [core, bytes] = await run({ kind: "idle", bytes: SMALL });
    const text = `${(core * 100).toFixed(1)}% of a core, ${(bytes / 1024).toFixed(1)} KiB each`;
    return [text, "under 3% and 32 KiB", core < 0.03 && bytes < 32 * 1024];
  },
};

const pattern = new RegExp(process.argv[2] ?? "");
for (const [runtime, flags, hasTargets] of RUNTIMES) {
  for (const [name, row] of Object.entries(ROWS)) {
    if (!pattern.test(`${runtime}: ${name}`)) continue;
    const [text, target, isMet] = await row((job) => measure(flags, job));
    const verdict = isMet === undefined ? target : hasTargets ? `${target}: ${isMet ? "met" : "MISSED"}` : "";
    console.log(`${`${runtime}: ${name}`.padEnd(50)} ${text.padEnd(46)} ${verdict}`.trimEnd());
  }
}
