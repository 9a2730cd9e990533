// Times RUDP through the public port, with both ends (and the lossy proxy, where used) in this one process.
// Run with `deno run -A bench/rudp.ts` or `bun bench/rudp.ts`.
import { connect, type Connection, listen } from "../transport/mod.ts";
import { openLossyLink } from "../tests/support/lossy_link.ts";

interface Case {
  readonly name: string;
  readonly frames: number;
  readonly bytes: number;
  /** Whether each frame is answered, and whether the next waits for that. */
  readonly replies?: "pipelined" | "awaited";
  readonly isLossy?: boolean;
}

const CASES: Case[] = [
  { name: "100,000 frames of 100 bytes", frames: 100_000, bytes: 100 },
  { name: "8 frames of 8 MiB", frames: 8, bytes: 8 * 2 ** 20 },
  { name: "5,000 requests, one at a time", frames: 5000, bytes: 100, replies: "awaited" },
  { name: "one 2 MB frame, lossy", frames: 1, bytes: 2_000_000, isLossy: true },
  { name: "2,000 requests of 900 bytes, lossy", frames: 2000, bytes: 900, replies: "pipelined", isLossy: true },
];

async function serve(connection: Connection, { replies }: Case): Promise<void> {
  for await (const { payload } of connection) if (replies) await connection.send("schema", payload.subarray(0, 16));
}

async function run(test: Case): Promise<string> {
  await using listener = await listen("rudp://127.0.0.1:0");
  await using link = test.isLossy ? await openLossyLink(listener.url, { loss: 0.05, reorder: 0.05, seed: 1 }) : null;
  await using client = await connect((link ?? listener).url);
  void listener[Symbol.asyncIterator]().next().then(({ value }) => serve(value, test));
  const answers = client[Symbol.asyncIterator]();
  const payload = new Uint8Array(test.bytes);

  const start = performance.now();
  for (let sent = 0; sent < test.frames; sent++) {
    await client.send("schema", payload);
    if (test.replies === "awaited") await answers.next();
  }
  const unread = test.replies === "pipelined" ? test.frames : 0;
  for (let read = 0; read < unread; read++) await answers.next();
  await client.flush();
  const seconds = (performance.now() - start) / 1000;

  const megabytes = test.frames * test.bytes / 1e6;
  const rates = `${Math.round(test.frames / seconds)} frames/s, ${(megabytes / seconds).toFixed(1)} MB/s`;
  return `${test.name.padEnd(36)} ${seconds.toFixed(2)} s, ${rates}, ${client.stats.packetsResent} resent`;
}

for (const test of CASES) console.log(await run(test));
