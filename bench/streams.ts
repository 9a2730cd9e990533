// Times TCP, WebSocket and QUIC through the public port, with default settings, beside the runtime's own sockets. Sender and
// receiver are two processes. Run with `deno run -A bench/streams.ts [FILTER]` or `bun bench/streams.ts [FILTER]`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { runtimeCommand } from "../tests/support/files.ts";
import { CONTENDERS, type Round } from "./streams_contenders.ts";
import { median, ratioText } from "./timing.ts";

type Name = keyof typeof CONTENDERS;

const TARGET = 0.8;
const TURNS = 9;
const TURN_MS = 150;
const CASES: (Round & { name: string; unit: "messages/s" | "MB/s" })[] = [
  { name: "100-byte messages", count: 10_000, bytes: 100, unit: "messages/s" },
  { name: "4 KiB messages", count: 2000, bytes: 4096, unit: "MB/s" },
  { name: "64 KiB messages", count: 256, bytes: 2 ** 16, unit: "MB/s" },
  { name: "8 MiB messages", count: 6, bytes: 2 ** 23, unit: "MB/s" },
  { name: "one request at a time", count: 1, bytes: 100, unit: "messages/s" },
];

/** Starts a receiver in a process of its own, and connects to it. */
async function open(name: Name, round: Round) {
  const [runtime, args] = runtimeCommand(import.meta.filename!, "--receive", name, JSON.stringify(round));
  const receiver = spawn(runtime, args, {
    stdio: ["pipe", "pipe", "inherit"],
    env: { ...process.env, NODE_NO_WARNINGS: "1" },
  });
  const [port] = await once(receiver.stdout, "data");
  return { receiver, play: await CONTENDERS[name].send(Number(String(port)), round), rates: [] as number[] };
}

/** The rounds per second of each, in each turn. They take turns, so that a busy moment falls on all alike. */
async function race(names: Name[], round: Round): Promise<number[][]> {
  const links = await Promise.all(names.map((name) => open(name, round)));
  for (let turn = 0; turn <= TURNS; turn++) {
    for (const { play, rates } of links) {
      const start = performance.now();
      let rounds = 0;
      for (; performance.now() - start < TURN_MS; rounds++) await play();
      if (turn > 0) rates.push(rounds * 1000 / (performance.now() - start));
    }
  }
  for (const { receiver } of links) receiver.kill();
  return links.map(({ rates }) => rates);
}

const [filter = "", receiving, round] = process.argv.slice(2);
if (filter === "--receive") {
  console.log(String(await CONTENDERS[receiving as Name].receive(JSON.parse(round))));
  process.stdin.on("end", () => process.exit()).resume();
} else {
  console.log(`${navigator.userAgent}: the target is ${TARGET} of the bare socket`);
  for (const transport of ["tcp", "ws", "quic"] as const) {
    for (const test of CASES) {
      const title = `${transport}, ${test.name}`;
      if (!new RegExp(filter).test(title)) continue;
      const names: Name[] = [transport, `bare ${transport}`];
      if (transport === "tcp" && test.bytes >= 2 ** 16) names.push("bare tcp, keeping each message");
      if (transport === "ws") names.push("ws, with channels");
      if (transport === "quic") names.push("bare quic, with BBR as ours");
      const perRound = test.count * (test.unit === "MB/s" ? test.bytes / 1e6 : 1);
      const [ours, ...others] = await race(names, test);
      const show = (rates: number[]) => Math.round(median(rates) * perRound).toLocaleString("en-US");
      const ratios = others.map((rate, index) => `${ratioText(ours, rate)} of ${names[index + 1]} (${show(rate)})`);
      const verdict = median(ours) >= TARGET * median(others[0]) ? "met   " : "missed";
      console.log(
        `${title.padEnd(27)} ${show(ours).padStart(10)} ${test.unit.padEnd(10)} ${verdict} ${ratios.join("; ")}`,
      );
    }
  }
  process.exit();
}
