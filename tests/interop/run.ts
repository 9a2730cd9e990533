/** `deno task interop`: each runtime serves the C# game items to the other through a bad link. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { createInterface } from "node:readline";
import { projectPath, temporaryFolder } from "../support/files.ts";
import { openLossyLink } from "../support/lossy_link.ts";

const RUNTIMES = { Deno: [process.execPath, "run", "-A"], Bun: ["npx", "-y", "bun@1.5.0"] };
const LINK = { loss: 0.05, reorder: 0.05, seed: 2036 };
const PEER_TIMEOUT_MS = 120_000;

type Runtime = keyof typeof RUNTIMES;
type Outcome = { name: string; ok: boolean; result: string };

/** Starts a peer. Its outcomes go to `outcomes`; `url` gives the address that it serves on, if it prints one. */
function startPeer(runtime: Runtime, mode: string, argument: string, outcomes: Outcome[]) {
  const [command, ...flags] = RUNTIMES[runtime];
  const child = spawn(command, [...flags, projectPath("tests/interop/peer.ts"), mode, argument], {
    stdio: ["pipe", "pipe", "inherit"],
    timeout: PEER_TIMEOUT_MS,
  });
  const url = Promise.withResolvers<string | undefined>();
  createInterface({ input: child.stdout }).on("line", (line) => {
    const printed = JSON.parse(line);
    if (printed.url) url.resolve(printed.url);
    else outcomes.push(printed);
  });
  const done = once(child, "close").then(([status, signal]) => {
    url.resolve(undefined);
    if (status !== 0) outcomes.push({ name: `${mode} process`, ok: false, result: `ended with ${signal ?? status}` });
  });
  return { url: url.promise, done, stop: () => (child.stdin.end(), done) };
}

async function runOneWay(serving: Runtime, fetching: Runtime) {
  using folder = temporaryFolder();
  const outcomes: Outcome[] = [];
  const server = startPeer(serving, "serve", folder.file(), outcomes);
  const url = await server.url;
  if (url === undefined) return [...outcomes, { name: "serve", ok: false, result: "gave no address" }];
  await using link = await openLossyLink(url, LINK);
  await startPeer(fetching, "fetch", link.url, outcomes).done;
  await server.stop();
  await startPeer(fetching, "reopen", folder.file(), outcomes).done;
  const { dropped, reordered } = link;
  const result = `${dropped} lost, ${reordered} reordered`;
  return [...outcomes, { name: "datagrams on the link", ok: dropped > 0 && reordered > 0, result }];
}

const start = performance.now();
const columns = [await runOneWay("Deno", "Bun"), await runOneWay("Bun", "Deno")];
const failures = columns.flat().filter(({ ok }) => !ok);
const rows = [
  ["", "Deno serves, Bun fetches", "Bun serves, Deno fetches"],
  ...[...new Set(columns.flat().map(({ name }) => name))].map((name) => [
    name,
    ...columns.map((outcomes) => {
      const outcome = outcomes.find((candidate) => candidate.name === name);
      return !outcome ? "-" : outcome.ok ? `ok  ${outcome.result}` : "FAILED";
    }),
  ]),
];
const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
for (const row of rows) console.log(row.map((cell, column) => cell.padEnd(widths[column])).join("   ").trimEnd());
for (const { name, result } of failures) console.error(`\n${name}: ${result}`);
const seconds = ((performance.now() - start) / 1000).toFixed(1);
console.log(`\n${columns.flat().length - failures.length} checks passed, ${failures.length} failed, in ${seconds} s`);
process.exitCode = failures.length > 0 ? 1 : 0;
