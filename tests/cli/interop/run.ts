/**
 * `deno task interop`: each runtime serves the C# game items to the other through a bad link, then the standard flow
 * runs between every pair over every transport. `--peer COMMAND` runs the flow against another runtime's peer instead.
 */

import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { projectPath, temporaryFolder } from "../../support/files.ts";
import { openLossyLink } from "../../support/lossy_link.ts";
import { type Outcome, report, type Table } from "./report.ts";

const { peer } = parseArgs({ options: { peer: { type: "string" } } }).values;

const RUNTIMES = {
  Deno: [process.execPath, "run", "-A"],
  // Found once, since npx is slow, and has no network inside a namespace.
  Bun: [execFileSync("npx", ["-y", "bun@1.5.0", "-p", "process.execPath"], { encoding: "utf8" }).trim()],
};
const LINK = { loss: 0.05, reorder: 0.05, seed: 2036 };
const PEER_TIMEOUT_MS = 120_000;
const ISOLATE = ["--user", "--map-root-user", "--net"];

type Runtime = keyof typeof RUNTIMES;

/** Starts one end. Its outcomes go to `outcomes`; `urls` gives the addresses that it serves on, if it prints any. */
function startEnd(runtime: Runtime, [script, mode, ...args]: string[], outcomes: Outcome[]) {
  const [command, ...flags] = RUNTIMES[runtime];
  const child = spawn(command, [...flags, projectPath(`tests/cli/interop/${script}`), mode, ...args], {
    stdio: ["pipe", "pipe", "inherit"],
    timeout: PEER_TIMEOUT_MS,
  });
  const urls = Promise.withResolvers<string[] | undefined>();
  createInterface({ input: child.stdout }).on("line", (line) => {
    const printed = JSON.parse(line);
    if (printed.urls) urls.resolve(printed.urls);
    else outcomes.push(printed);
  });
  const done = once(child, "close").then(([status, signal]) => {
    urls.resolve(undefined);
    if (status !== 0) outcomes.push({ name: `${mode} process`, ok: false, result: `ended with ${signal ?? status}` });
  });
  return { urls: urls.promise, done, stop: () => (child.stdin.end(), done) };
}

const NO_ADDRESS = { name: "serve", ok: false, result: "gave no address" };

async function exchangeItems(serving: Runtime, fetching: Runtime) {
  using folder = temporaryFolder();
  const outcomes: Outcome[] = [];
  const server = startEnd(serving, ["items_end.ts", "serve", folder.file()], outcomes);
  const urls = await server.urls;
  if (!urls) return [...outcomes, NO_ADDRESS];
  await using link = await openLossyLink(urls[0], LINK);
  await startEnd(fetching, ["items_end.ts", "fetch", link.url], outcomes).done;
  await server.stop();
  await startEnd(fetching, ["items_end.ts", "reopen", folder.file()], outcomes).done;
  const { dropped, reordered } = link;
  const result = `${dropped} lost, ${reordered} reordered`;
  return [...outcomes, { name: "datagrams on the link", ok: dropped > 0 && reordered > 0, result }];
}

/** The columns in which one runtime serves the standard flow. */
async function serveFlow(serving: Runtime) {
  using folder = temporaryFolder();
  const columns: Table["columns"] = { [`Deno to ${serving}`]: [], [`Bun to ${serving}`]: [] };
  const [first] = Object.values(columns);
  const server = startEnd(serving, ["flow_end.ts", "serve", folder.file("cert.pem")], first);
  const urls = await server.urls;
  for (const dialling of ["Deno", "Bun"] as const) {
    const outcomes = columns[`${dialling} to ${serving}`];
    if (!urls) outcomes.push(NO_ADDRESS);
    else await startEnd(dialling, ["flow_end.ts", "dial", folder.file("cert.pem"), ...urls], outcomes).done;
  }
  await server.stop();
  return columns;
}

function runAgainst(command: string) {
  if (spawnSync("unshare", [...ISOLATE, "ip", "link", "set", "lo", "up"]).status !== 0) {
    console.error("--peer needs Linux's unshare and ip, and user namespaces, to keep multicast off your network");
    return 1;
  }
  const script = [projectPath("tests/cli/interop/other_peer.ts"), command, JSON.stringify(RUNTIMES)];
  // A task starts in the project's folder, and COMMAND was typed in this one.
  const cwd = process.env.INIT_CWD;
  return spawnSync("unshare", [...ISOLATE, ...RUNTIMES.Deno, ...script], { stdio: "inherit", cwd }).status ?? 1;
}

if (peer !== undefined) process.exitCode = runAgainst(peer);
else {
  const items = {
    "Deno serves, Bun fetches": await exchangeItems("Deno", "Bun"),
    "Bun serves, Deno fetches": await exchangeItems("Bun", "Deno"),
  };
  const [toDeno, toBun] = await Promise.all([serveFlow("Deno"), serveFlow("Bun")]);
  report([{ title: "", columns: items }, { title: "the standard flow", columns: { ...toDeno, ...toBun } }]);
}
