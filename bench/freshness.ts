// How old a client's view of each entity is, over quic:// and wss:// at once, on a link of 100 ms and 2% loss. It needs
// Linux's network namespaces, /dev/net/tun and Python. Run with `deno run -A bench/freshness.ts [ENTITIES]`, or with Bun.
import { spawnSync } from "node:child_process";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { projectPath, runtimeCommand } from "../tests/support/files.ts";
import { next } from "../tests/support/rudp_sockets.ts";
import { makeIdentity } from "../tests/support/transports.ts";
import { connect, listen } from "../transport/mod.ts";

const TICK_MS = 1000 / 30, WARM_UP_MS = 2000, ROUND_MS = 5000, ROUNDS = 5;
const [count = "200", isInside] = process.argv.slice(2), entities = Number(count);

/** For each round, the ages of all entities at every tick. A lost value counts, as its entity goes on ageing. */
async function sampleAges(scheme: string): Promise<number[][]> {
  const tls = makeIdentity("IP:10.7.0.2"), listener = await listen(`${scheme}://10.7.0.1:0`, { tls });
  const client = await connect(listener.url.replace("0.1", "0.2"), { trustedCerts: [tls.cert] });
  const server = await next(listener), start = performance.now(), sentAt = new Float64Array(entities).fill(start);
  server.openChannels();
  void (async () => {
    for await (const { payload } of client) {
      const [entity, time] = new Float64Array(payload.slice().buffer);
      sentAt[entity] = time;
    }
  })();
  const rounds = Array.from({ length: ROUNDS }, (): number[] => []);
  for (let now; (now = performance.now()) < start + WARM_UP_MS + ROUNDS * ROUND_MS; await sleep(TICK_MS)) {
    for (let entity = 0; entity < entities; entity++) {
      rounds[Math.floor((now - start - WARM_UP_MS) / ROUND_MS)]?.push(now - sentAt[entity]);
      void server.send("latest", new Uint8Array(Float64Array.of(entity, now).buffer), { key: `${entity}` });
    }
  }
  return rounds;
}

const at = (share: number, ages: number[]) =>
  Math.round(Float64Array.from(ages).sort()[Math.floor(share * ages.length)]);

if (isInside) {
  console.log(`${navigator.userAgent}: the age in ms of ${entities} entities at 30 Hz; the path itself takes 50`);
  const schemes = ["quic", "wss"];
  for (const [index, rounds] of (await Promise.all(schemes.map(sampleAges))).entries()) {
    const worst = rounds.map((ages) => at(0.99, ages)), all = rounds.flat();
    const spread = `${Math.min(...worst)}–${Math.max(...worst)} by round`;
    console.log(`${schemes[index].padEnd(5)} median ${at(0.5, all)}, 99th percentile ${at(0.99, all)} (${spread})`);
  }
  process.exit();
}
const inside = [projectPath("bench/lossy_mirror.py"), ...runtimeCommand(import.meta.filename!, count, "inside").flat()];
process.exit(
  spawnSync("unshare", ["--user", "--map-root-user", "--net", "python3", ...inside], { stdio: "inherit" }).status ?? 1,
);
