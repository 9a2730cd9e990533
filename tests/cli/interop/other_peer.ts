/**
 * `other_peer.ts COMMAND RUNTIMES`: the standard flow and discovery, both ways, between our peer and COMMAND's. run.ts
 * starts it in a network namespace, since upstream's peers always join a multicast group.
 */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";
import { projectPath, temporaryFolder } from "../../support/files.ts";
import { assertFlow, type Line } from "./flow.ts";
import { runMode, startMode } from "./peer_process.ts";
import { type Outcome, outcomeOf, report } from "./report.ts";

const HOST = "127.0.0.1";
const DISCOVERY = { "discovery-group": "239.77.44.11", "discovery-port": 4075 };

const ip = (command: string) => execFileSync("ip", command.split(" "), { encoding: "utf8" });
if (ip("-4 -o address") !== "") throw new Error("This is not a new network namespace");
ip("link set lo up multicast on");
ip("route add 239.0.0.0/8 dev lo");

const identity = (runtimeId: string) => ({
  "runtime-id": runtimeId,
  "runtime-kind": "interop",
  "display-name": runtimeId,
  "agent-id": runtimeId,
  "schema-path": projectPath("cli/interop_note.schema.json"),
});

/** One peer serves, and the other dials it over each transport and then finds it. */
async function runOneWay(who: string, server: string[], dialer: string[], tcpPort: number, hasRudp?: boolean) {
  // Upstream's peers keep their notes in the temporary folder, from one run to the next.
  using folder = temporaryFolder();
  const options = { env: { ...process.env, TMPDIR: folder.path } };
  const serverId = `server-${tcpPort}`;
  const addresses = { "bind-host": HOST, "advertise-host": HOST, "tcp-port": tcpPort, "rudp-port": tcpPort };
  await using serving = startMode(server, "serve", { ...identity(serverId), ...addresses, ...DISCOVERY }, options);
  hasRudp ??= await serving.line.then((ready) => "rudpPort" in ready, () => true);

  const check = (name: string, run: () => Promise<void>) => outcomeOf(`${who} ${name}`, () => serving.line.then(run));
  const flowOver = (transport: string, portFlag: string) =>
    check(`dials over ${transport}`, async () => {
      const flags = { ...identity(`dialer-${transport}`), "target-host": HOST, [portFlag]: tcpPort };
      assertFlow(await runMode(dialer, "dial", flags, options), serverId, `dialer-${transport}`);
    });
  const outcomes: Outcome[] = [
    await flowOver("TCP", "target-port"),
    hasRudp
      ? await flowOver("RUDP", "target-rudp-port")
      : { name: `${who} dials over RUDP`, result: "skipped: it has no rudpPort" },
    await check("probes", async () => {
      const { peers } = await runMode(dialer, "probe", { "runtime-id": "prober", ...DISCOVERY }, options);
      const found = peers.find(({ runtimeId }: Line) => runtimeId === serverId);
      assert.ok(found, "no answer came");
      assert.deepEqual([found.tcpHost, found.tcpPort], [HOST, tcpPort]);
    }),
  ];
  return { outcomes, hasRudp };
}

const theirs = ["sh", "-c", `exec env ${process.argv[2]} "$@"`, "peer"];
const runtimes = Object.entries<string[]>(JSON.parse(process.argv[3]));
const columns = await Promise.all(runtimes.map(async ([name, runtime], index) => {
  const ours = [...runtime, projectPath("cli/interop/peer.ts")];
  const out = await runOneWay("Cultwire", theirs, ours, 3070 + index);
  const back = await runOneWay("the peer", ours, theirs, 3080 + index, out.hasRudp);
  return [`Cultwire on ${name}`, [...out.outcomes, ...back.outcomes]];
}));
report([{ title: "", columns: Object.fromEntries(columns) }]);
