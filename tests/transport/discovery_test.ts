import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { test } from "node:test";
import { probePeers } from "../../transport/mod.ts";
import { projectPath, runtimeCommand } from "../support/files.ts";

const ISOLATE = ["--user", "--map-root-user", "--net"];
const canIsolate = spawnSync("unshare", [...ISOLATE, "ip", "link", "set", "lo", "up"]).status === 0;
const options = {
  skip: !canIsolate && "multicast needs a network namespace, and unshare and ip made none",
  timeout: 30_000,
};

let output: string | undefined;

/** Multicast would reach the real network from here, so it all happens in a child that has none. */
function scenario() {
  const command = runtimeCommand(projectPath("tests/support/discovery_scenario.ts")).flat();
  return JSON.parse(
    output ??= execFileSync("unshare", [...ISOLATE, ...command], { encoding: "utf8", timeout: 25_000 }),
  );
}

test("a probe finds each runtime of its group once, sorted, in spite of garbage", options, () => {
  const { peers, announced } = scenario();
  assert.deepEqual(peers.map(({ runtimeId }: { runtimeId: string }) => runtimeId), ["a", "b"]);
  assert.deepEqual(peers[0], {
    ...announced,
    schemaVersion: "cultnet.discovery_announce.v0",
    messageId: peers[0].messageId,
  });
});

test("another implementation's probe is answered when it comes through the group, and not by unicast", options, () => {
  const { strangerHeard, announced } = scenario();
  assert.deepEqual(strangerHeard, [{
    ...announced,
    schemaVersion: "cultnet.discovery_announce.v0",
    messageId: "multicast",
  }]);
});

test(
  "another implementation's answer counts only if it echoes the probe, and closed announcers are silent",
  options,
  () => {
    const { strangerWasAsked: { messageId, ...asked }, afterClosing } = scenario();
    assert.deepEqual(asked, { schemaVersion: "cultnet.discovery_probe.v0", requesterRuntimeId: "prober" });
    assert.ok(messageId);
    assert.deepEqual(afterClosing, ["stranger"]);
  },
);

test("a flood of probes draws at most 100 answers a second", options, () => {
  const { answers, seconds } = scenario().flood;
  assert.ok(answers > 0 && answers <= 100 * (Math.ceil(seconds) + 1), `${answers} answers in ${seconds} s`);
});

test("with no route to the group, discovery fails with a typed error unless an interface is named", options, () => {
  const { withoutRoute, onNamedInterface } = scenario();
  assert.deepEqual([withoutRoute, onNamedInterface], [["socket_failed", "bind_failed"], ["named"]]);
});

test("a probe stops at its signal", options, () => {
  assert.equal(scenario().aborted, "TimeoutError");
});

test("an option that cannot be used is refused by name", async () => {
  // The signal keeps a wrongly accepted option from sending anything.
  const valid = { group: "239.77.44.11", port: 4100, signal: AbortSignal.abort() };
  const faults = [["group", "127.0.0.1"], ["group", "ff02::1"], ["port", 0], ["interfaceAddress", "lo"], [
    "timeoutMs",
    -1,
  ]];
  for (const [option, value] of faults) {
    await assert.rejects(probePeers("a", { ...valid, [option]: value }), { code: "invalid_option", option });
  }
});
