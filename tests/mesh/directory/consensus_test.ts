import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import type { ConsensusOptions } from "../../../mesh/mod.ts";
import { Consensus, type CultNetPeerError, dial, reportObservation } from "../../../mod.ts";
import { saw } from "../../support/directory.ts";
import { dialRaw, startMesh } from "../../support/mesh.ts";

test("the heaviest claim leads, and a witness counts once with its heaviest observation", () => {
  const consensus = new Consensus();
  const heard: string[] = [];
  consensus.watch(({ claimHash }) => heard.push(claimHash));
  consensus.observe(saw("w2", "y", { claimSummary: "second" }));
  assert.equal(consensus.observe(saw("w3", "x")).claimHash, "x", "a tie goes to the lowest hash");
  consensus.observe(saw("w3", "y"));
  consensus.observe(saw("w1", "x", { weight: 0.5 }));
  assert.deepEqual(consensus.observe(saw("w1", "y", { weight: 2, claimSummary: "first" })), {
    shardId: "s",
    shardEpoch: 1n,
    frame: 1,
    subjectId: "bob",
    claimKind: "hit",
    claimHash: "y",
    claimSummary: "first",
    witnessCount: 2,
    supportWeight: 3,
    totalWeight: 4,
    hasQuorum: true,
    confidence: 0.75,
  });
  assert.deepEqual(heard, ["y", "x", "x", "y"]);
});

test("each minimum of the quorum is inclusive", () => {
  const hasQuorum = (options: ConsensusOptions) => {
    const consensus = new Consensus(options);
    for (const [witness, claim] of ["ax", "bx", "cy", "dz"]) consensus.observe(saw(witness, claim));
    return consensus.candidates()[0].hasQuorum;
  };
  assert.ok(hasQuorum({}) && hasQuorum({ minWitnesses: 2, minWeight: 2, minConfidence: 0.5 }));
  assert.deepEqual([{ minWitnesses: 3 }, { minWeight: 2.1 }, { minConfidence: 0.51 }].map(hasQuorum), [
    false,
    false,
    false,
  ]);
  for (const options of [{ minConfidence: 50 }, { minWeight: NaN }, { maxBytes: 0 }, { minWitnesses: 2000 }]) {
    assert.throws(() => new Consensus(options), { code: "invalid_option" });
  }
});

test("subjects stay apart, are sorted, and can be forgotten", () => {
  const consensus = new Consensus();
  const changes = [
    { frame: 2, subjectId: "a", claimKind: "b|c" },
    { frame: 2, subjectId: "a|b", claimKind: "c" },
    { frame: 10 },
    { shardEpoch: 2n ** 60n },
    { shardId: "t" },
  ];
  const expected = changes.toReversed().map((change) => consensus.observe(saw("w", "x", change))).reverse();
  assert.deepEqual(consensus.candidates(), expected);
  consensus.forget(({ frame }) => frame < 10);
  assert.deepEqual(consensus.candidates(), [expected[2]]);
});

test("the leading claim is the one that a count from scratch finds", async () => {
  const report = fc.tuple(fc.constantFrom(..."abcde"), fc.constantFrom(..."xyz"), fc.integer({ min: 1, max: 3 }));
  await fc.assert(
    fc.property(fc.array(report, { minLength: 1, maxLength: 20 }), (reports) => {
      const consensus = new Consensus();
      for (const [witness, claim, weight] of reports) consensus.observe(saw(witness, claim, { weight }));
      const counted = [...Map.groupBy(reports, ([witness]) => witness).values()]
        .map((own) => own.toSorted((a, b) => b[2] - a[2])[0]);
      const weigh = (claims: string) =>
        counted.reduce((sum, [, claim, weight]) => sum + (claims.includes(claim) ? weight : 0), 0);
      const [best] = [..."xyz"].sort((a, b) => weigh(b) - weigh(a));
      const [{ claimHash, supportWeight, totalWeight }] = consensus.candidates();
      assert.deepEqual([claimHash, supportWeight, totalWeight], [best, weigh(best), weigh("xyz")]);
    }),
    { seed: 6, numRuns: 300 },
  );
});

test("memory is bounded: witnesses are refused, and the oldest subjects are forgotten", () => {
  const consensus = new Consensus({ maxWitnesses: 2, maxBytes: 1400 });
  for (const witness of "ab") consensus.observe(saw(witness, "x"));
  assert.throws(() => consensus.observe(saw("c", "y")), { code: "full", field: "maxWitnesses" });
  assert.throws(() => consensus.observe(saw("a", "y", { frame: 2, claimSummary: "s".repeat(1400) })), {
    field: "maxBytes",
  });
  assert.equal(consensus.observe(saw("a", "x", { weight: 5 })).totalWeight, 6);
  for (const last of [500, 1000]) {
    for (let frame = last - 498; frame <= last; frame++) consensus.observe(saw("a", "x", { frame }));
    assert.deepEqual(consensus.candidates().map(({ frame }) => last - frame), [2, 1, 0]);
    consensus.forget(({ frame }) => frame === last - 1);
  }
});

test("a server counts the observations that its hook allows", async () => {
  const consensus = new Consensus({ minWitnesses: 2 });
  assert.throws(() => consensus.service({} as never), { option: "canObserve" });
  const service = consensus.service({
    canObserve: ({ peer, observation }) => observation.witnessRuntimeId === peer.runtimeId && observation.weight === 1,
  });
  await using mesh = await startMesh({ services: [service] });
  await using other = await dial(mesh.url, { runtimeId: "other" });
  assert.equal((await reportObservation(mesh.client, saw("tester", "x"))).hasQuorum, false);
  for (const forged of [saw("tester", "y"), saw("other", "y", { weight: 9 })]) {
    await assert.rejects(reportObservation(other, forged), ({ response }: CultNetPeerError) => response.code === null);
  }
  const candidate = await reportObservation(other, saw("other", "x"));
  assert.deepEqual([candidate.hasQuorum, candidate.totalWeight, [candidate]], [true, 2, consensus.candidates()]);
});

test("an observation that cannot count is refused by field, and leaves no trace", async () => {
  const consensus = new Consensus({ maxWitnesses: 1 });
  await using mesh = await startMesh({ services: [consensus.service({ canObserve: true })] });
  await using raw = await dialRaw(mesh.url);
  const report = (change: object) => {
    const observation = { ...saw("w", "x"), shardEpoch: 1, claimSummary: null, observedAt: "", ...change };
    return raw.ask({ schemaVersion: "cultnet.simulation_observation.v0", messageId: "m", observation });
  };
  for (
    const change of [...[0, -1, NaN, Infinity].map((weight) => ({ weight })), { claimHash: " " }, {
      witnessRuntimeId: "",
    }]
  ) {
    const { code, details, messageId } = await report(change);
    assert.deepEqual([code, details, messageId], [
      "message_invalid",
      { field: `observation.${Object.keys(change)}` },
      "m",
    ]);
  }
  assert.deepEqual(consensus.candidates(), []);
  const { messageId, supportWeight } = await report({});
  assert.deepEqual([messageId, supportWeight], ["m", 1]);
  assert.match((await report({ witnessRuntimeId: "another" })).error, /maxWitnesses/);
});
