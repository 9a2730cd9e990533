/** The server CPU that 200 players cost, each sending its position and hearing all 200 at 30 Hz, beside Colyseus. */

import { execFileSync, spawn } from "node:child_process";
import { cpSync, writeFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { projectPath, runtimeCommand, temporaryFolder } from "../tests/support/files.ts";
import { median, ratioText } from "./timing.ts";

const PEERS = ["@colyseus/core@0.18.17", "@colyseus/ws-transport@0.18.4", "@colyseus/sdk@0.18.4", "node@26"];
const [ROUNDS, WARM_UP_MS, MEASURED_MS] = [Number(process.argv[2] ?? 5), 5000, 3000];

type Command = (...args: string[]) => [string, string[]];

async function start(command: [string, string[]]) {
  const child = spawn(...command, { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  async function next() {
    for (let line; !(line = await lines.next()).done;) {
      if (line.value.startsWith("= ")) return JSON.parse(line.value.slice(2));
    }
    throw new Error(`${command.flat().join(" ")} ended early`);
  }
  return {
    first: await next(),
    sample: () => (child.stdin.write("\n"), next()),
    [Symbol.dispose]: () => child.kill("SIGKILL"),
  };
}

async function measure(server: [string, string[]], crowd: Command) {
  using host = await start(server);
  using players = await start(crowd("players", host.first));
  const sample = (ms: number) => sleep(ms).then(() => Promise.all([host.sample(), players.sample()]));
  const [before, after] = [await sample(WARM_UP_MS), await sample(MEASURED_MS)];
  const rate = (end: number, field: string): number =>
    1000 * (after[end][field] - before[end][field]) / (after[end].atMs - before[end].atMs);
  return { cpuMs: rate(0, "cpuMs"), moves: rate(0, "count"), heard: rate(1, "count") };
}

using folder = temporaryFolder();
writeFileSync(folder.file("package.json"), '{ "type": "module" }');
execFileSync("npm", ["install", "--silent", ...PEERS], { cwd: folder.path, stdio: "inherit" });
for (const name of ["realtime_job.ts", "realtime_colyseus.ts"]) cpSync(projectPath(`bench/${name}`), folder.file(name));

const colyseus: Command = (
  ...args
) => [folder.file("node_modules/.bin/node"), [folder.file("realtime_colyseus.ts"), ...args]];
const cultwire: Command = (...args) => runtimeCommand(projectPath("bench/realtime_cultwire.ts"), ...args);
const bare: Command = (...args) => runtimeCommand(projectPath("bench/realtime_bare.ts"), ...args);
const contenders: [string, [string, string[]], Command][] = [
  ["Colyseus on Node 26", colyseus("server"), colyseus],
  ["Cultwire, ws://", cultwire("server", "ws://127.0.0.1:0"), cultwire],
  ["Cultwire, rudp://", cultwire("server", "rudp://127.0.0.1:0"), cultwire],
  ["Bare TCP", bare("server", "tcp"), bare],
  ["Bare UDP", bare("server", "udp"), bare],
];
const samples = contenders.map((): Awaited<ReturnType<typeof measure>>[] => []);
for (let round = 0; round < ROUNDS; round++) {
  for (const [index, [, server, crowd]] of contenders.entries()) samples[index].push(await measure(server, crowd));
}
console.table(Object.fromEntries(contenders.map(([name], index) => {
  const all = (field: "cpuMs" | "moves" | "heard", of = index): number[] => samples[of].map((sample) => sample[field]);
  return [name, {
    "CPU ms/s": Math.round(median(all("cpuMs"))),
    "of Colyseus (target 0.5)": ratioText(all("cpuMs"), all("cpuMs", 0)),
    "moves taken/s": Math.round(median(all("moves"))),
    "positions heard/s": Math.round(median(all("heard"))),
  }];
})));
