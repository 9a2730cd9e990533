import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { encodeRudpPacket, type RudpPacket, RudpSession } from "../../../transport/mod.ts";
import {
  ACCEPT_SEQUENCE,
  acknowledgedBy,
  CONNECT_SEQUENCE,
  data,
  FIRST_IN,
  FIRST_OUT,
  openServer,
  packet,
  takePackets,
  takeTexts,
  utf8,
} from "../../support/rudp_packets.ts";

const UNRELIABLE = { reliable: false, ordered: false, channel: "realtime" };

const range = (from: number, count: number): number[] => Array.from({ length: count }, (_, index) => from + index);
const sequencesOf = (packets: RudpPacket[]): number[] => packets.map(({ sequence }) => sequence);
const typesOf = (packets: RudpPacket[]): string[] => packets.map(({ type }) => type);

function fragment(fragmentId: number, fragmentIndex: number, fragmentCount: number, text: string): Partial<RudpPacket> {
  return { fragmentId, fragmentIndex, fragmentCount, payload: utf8(text) };
}

/** A server that has sent what its window allows of `count` small frames. */
function serverWithFlight(count: number): RudpSession {
  const session = openServer();
  for (let sent = 0; sent < count; sent++) session.send("schema", utf8("x"));
  takePackets(session, 0);
  return session;
}

test("each session starts from its own random sequence in [2^30, 2^31)", () => {
  const starts = range(0, 50).map(() => takePackets(RudpSession.connect(utf8(""), 0), 0)[0].sequence);
  assert.ok(starts.every((sequence) => sequence >= 2 ** 30 && sequence < 2 ** 31));
  assert.ok(new Set(starts).size > 45);
});

test("an unproven address gets a few Accepts and nothing else, and then expires", () => {
  const session = RudpSession.accept(packet("connect", { sequence: 1 }), 0, { initialSequence: ACCEPT_SEQUENCE });
  session.send("schema", utf8("secret"));
  const guess = packet("ack", { ack: ACCEPT_SEQUENCE + 1, ackMask: 0xffffffff });
  for (const forged of [packet("ping"), data(2, { payload: utf8("x") }), guess]) session.receive(forged, 0);
  const sent: RudpPacket[] = [];
  for (let now; (now = session.wakeAt) !== undefined;) sent.push(...takePackets(session, now));
  assert.deepEqual(typesOf(sent), Array(5).fill("accept"));
  assert.deepEqual(takeTexts(session), []);
  assert.equal(session.ending?.error?.code, "timeout");
});

test("a session that times out ends its own peer, and not a later one on the same address", () => {
  const [disconnect] = takePackets(openServer({ idleTimeoutMs: 1000 }), 2000);
  const endings = [CONNECT_SEQUENCE, 90_000].map((initialSequence) => {
    const client = RudpSession.connect(utf8(""), 0, { initialSequence });
    takePackets(client, 0);
    client.receive(packet("accept", { sequence: ACCEPT_SEQUENCE, ack: initialSequence }), 0);
    client.receive(disconnect, 1);
    return [client.connected, client.ending?.error?.code];
  });
  assert.deepEqual(endings, [[false, "timeout"], [true, undefined]]);
});

test("a burst shares one Ack, and a reply carries it instead", () => {
  const session = openServer();
  for (const sequence of range(FIRST_IN, 20)) session.receive(data(sequence), 1);
  assert.deepEqual(takePackets(session, 1).map(({ type, ack }) => [type, ack]), [["ack", FIRST_IN + 19]]);
  session.receive(data(FIRST_IN + 20), 2);
  session.send("schema", utf8("reply"));
  assert.deepEqual(takePackets(session, 2).map(({ type, ack }) => [type, ack]), [["data", FIRST_IN + 20]]);
});

test("a burst from a peer with no window is acknowledged whole, in several Acks", () => {
  const session = openServer();
  const arrived = range(FIRST_IN + 1, 500);
  for (const sequence of arrived) session.receive(data(sequence), 1);
  assert.deepEqual(acknowledgedBy(takePackets(session, 1)), [CONNECT_SEQUENCE, ...arrived]);
});

test("32 packets are in flight, and none leaves that would push a lost one out of the peer's mask", () => {
  const session = serverWithFlight(40);
  session.receive(packet("ack", { ack: FIRST_OUT + 31, ackMask: 0x3fffffff }), 0);
  assert.deepEqual(sequencesOf(takePackets(session, 0)), [FIRST_OUT, FIRST_OUT + 32]);
  session.receive(packet("ack", { ack: FIRST_OUT }), 0);
  assert.deepEqual(sequencesOf(takePackets(session, 0)), range(FIRST_OUT + 33, 7));
});

test("a packet is resent at once when three later ones are acknowledged, but not for a zero in a stale mask", () => {
  const session = serverWithFlight(5);
  session.receive(packet("ack", { ack: ACCEPT_SEQUENCE }), 0);
  session.receive(packet("ack", { ack: FIRST_OUT + 2, ackMask: 1 }), 0);
  assert.deepEqual(takePackets(session, 0), []);
  session.receive(packet("ack", { ack: FIRST_OUT + 3, ackMask: 3 }), 0);
  assert.deepEqual(sequencesOf(takePackets(session, 0)), [FIRST_OUT]);
});

test("a fragmented frame, or a change of reliable channel, never shares the flight with its neighbours", () => {
  const session = openServer({ maxFragmentBytes: 2 });
  for (const text of ["a", "b", "cccc", "d"]) session.send("schema", utf8(text));
  session.send("media", utf8("e"));
  const flights: number[] = [];
  for (let sent; (sent = takePackets(session, 0)).length > 0;) {
    flights.push(sent.length);
    session.receive(packet("ack", { ack: sent.at(-1)!.sequence, ackMask: 0xffffffff }), 0);
  }
  assert.deepEqual(flights, [2, 2, 1, 1]);
});

test("frames leave in call order, but an unreliable one does not wait for a full window", () => {
  const session = openServer();
  const channels = ["realtime", "schema", "latest", "schema"];
  for (const channel of channels) session.send(channel, utf8("x"));
  assert.deepEqual(takePackets(session, 0).map(({ channel }) => channel), channels);
  const full = serverWithFlight(40);
  full.send("realtime", utf8("x"));
  assert.deepEqual(takePackets(full, 0).map(({ channel }) => channel), ["realtime"]);
});

test("no datagram exceeds 1232 bytes, whatever the channel, Ping or reason", () => {
  const session = openServer();
  for (const channel of ["schema", "x".repeat(219)]) session.send(channel, new Uint8Array(5000));
  session.receive(packet("ping", { payload: new Uint8Array(60_000) }), 0);
  const sent = takePackets(session, 0);
  session.close("é".repeat(5000));
  sent.push(...takePackets(session, 0));
  assert.deepEqual(new Set(typesOf(sent)), new Set(["data", "pong", "disconnect"]));
  assert.equal(Math.max(...sent.map((each) => encodeRudpPacket(each).length)), 1232);
});

test("a frame that needs more than 65535 fragments, or more sequences than are left, is refused whole", () => {
  const narrow = openServer({ maxFragmentBytes: 1 });
  assert.equal(narrow.maxFrameBytes, 65535);
  assert.throws(() => narrow.send("schema", new Uint8Array(65536)), { code: "frame_too_large", limit: 65535 });
  const old = openServer({ initialSequence: 0xfffffffd, maxFragmentBytes: 1 });
  assert.throws(() => old.send("schema", utf8("ab")), { code: "sequence_exhausted" });
  old.send("schema", utf8("a"));
  assert.deepEqual(sequencesOf(takePackets(old, 0)), [0xfffffffe]);
});

test("fragment ids return to 1 after 65535", () => {
  const session = openServer({ maxFragmentBytes: 1 });
  const payload = utf8("ab");
  const ids = range(0, 65536).map((index) => {
    session.send("realtime", payload);
    return takePackets(session, index / 10)[0].fragmentId;
  });
  assert.deepEqual([ids[0], ...ids.slice(-2)], [1, 65535, 1]);
});

test("sequences that the oldest peers spend on Pongs and lossy data leave no gap", () => {
  const session = openServer();
  session.receive(data(FIRST_IN + 3, { payload: utf8("ordered") }), 1);
  session.receive(packet("pong", { sequence: FIRST_IN }), 1);
  session.receive(data(FIRST_IN + 1, { ...UNRELIABLE, payload: utf8("unreliable") }), 1);
  session.receive(data(FIRST_IN + 2, { ...UNRELIABLE, sequenced: true, payload: utf8("sequenced") }), 1);
  assert.deepEqual(takeTexts(session), ["unreliable", "sequenced", "ordered"]);
});

test("an older client is asked for acknowledgements with a repeated Accept, so that it spends no Pong", () => {
  const session = RudpSession.accept(packet("connect", { sequence: 1 }), 0, { initialSequence: ACCEPT_SEQUENCE });
  takePackets(session, 0);
  session.receive(packet("ack", { ack: ACCEPT_SEQUENCE }), 0);
  session.send("schema", new Uint8Array(500_000));
  let highest = 0;
  for (let now = 0; session.framesSettled === 0;) {
    assert.ok(now < 1000, "Each window must not wait longer than the last");
    const sent = takePackets(session, now);
    assert.ok(!typesOf(sent).includes("ping"));
    highest = Math.max(highest, ...sequencesOf(sent));
    if (typesOf(sent).includes("accept")) session.receive(packet("ack", { ack: highest, ackMask: 0xffffffff }), now);
    else now = session.wakeAt!;
  }
});

test("a gap that is never filled ends the session as stalled", () => {
  const session = openServer({ stallTimeoutMs: 1000 });
  session.receive(data(FIRST_IN + 1), 0);
  takePackets(session, 999);
  assert.equal(session.connected, true);
  takePackets(session, 1000);
  assert.equal(session.ending?.error?.code, "stalled");
});

test("a second Accept from an older server is acknowledged and leaves no gap", () => {
  const session = RudpSession.connect(utf8(""), 0, { initialSequence: 7 });
  takePackets(session, 0);
  for (const sequence of [100, 101]) session.receive(packet("accept", { sequence, ack: 7 }), 1);
  session.receive(data(102, { payload: utf8("hello") }), 1);
  assert.deepEqual(takeTexts(session), ["hello"]);
  assert.deepEqual(acknowledgedBy(takePackets(session, 1)), [100, 101, 102]);
});

test("a restarted server that answers a stray Connect is acknowledged nothing, wherever its sequences start", () => {
  for (const sequence of [2 ** 30, 2 ** 30 + 2000]) {
    const session = RudpSession.connect(utf8(""), 0, { initialSequence: 7 });
    takePackets(session, 0);
    session.receive(packet("accept", { sequence: 2 ** 30 + 1000, ack: 7 }), 1);
    takePackets(session, 1);
    session.receive(packet("accept", { sequence, ack: 7 }), 2);
    session.receive(data(2 ** 30 + 1, { ack: 7 }), 2);
    assert.deepEqual(takePackets(session, 2), []);
  }
});

test("the same Connect three times in a row is a restart, but not with traffic between", () => {
  const session = openServer();
  const repeat = packet("connect", { sequence: CONNECT_SEQUENCE });
  const verdicts = [repeat, repeat, packet("ack"), repeat, repeat, repeat].map((each) => {
    const isRestart = session.isRestart(each);
    session.receive(each, 1);
    return isRestart;
  });
  assert.deepEqual(verdicts, [false, false, false, false, false, true]);
  assert.deepEqual(takePackets(session, 1), []);
});

test("Data and a Disconnect left over from another session are ignored", () => {
  const session = openServer();
  session.receive(data(FIRST_IN, { ack: 77, payload: utf8("stale") }), 1);
  session.receive(packet("disconnect", { ack: 9_000_000 }), 1);
  assert.deepEqual([takeTexts(session), takePackets(session, 1), session.connected], [[], [], true]);
});

for (
  const [what, second] of Object.entries({
    "a changed count": fragment(1, 1, 4, "b"),
    "a changed ordered flag": { ...fragment(1, 1, 3, "b"), ordered: false },
    "an index past the count": fragment(2, 3, 3, "b"),
    "an index already filled": fragment(1, 0, 3, "b"),
  })
) {
  test(`a fragment with ${what} ends the session, acknowledging nothing`, () => {
    const session = openServer();
    session.receive(data(FIRST_IN, fragment(1, 0, 3, "a")), 1);
    session.receive(data(FIRST_IN + 1, second), 1);
    const sent = takePackets(session, 1);
    assert.equal(session.ending?.error?.code, "protocol_violation");
    assert.deepEqual([new Set(typesOf(sent)), acknowledgedBy(sent)], [new Set(["disconnect"]), []]);
  });
}

test("what does not fit behind a gap goes unacknowledged, and the gap can still be filled", () => {
  const session = openServer();
  const payload = new Uint8Array(60_000);
  for (const sequence of range(FIRST_IN + 1, 100)) session.receive(data(sequence, { payload }), 1);
  session.receive(data(FIRST_IN + 70_000), 1);
  const kept = acknowledgedBy(takePackets(session, 1)).length - 1;
  assert.equal(kept, 69);
  session.receive(data(FIRST_IN, { payload }), 2);
  assert.equal(takeTexts(session).length, kept + 1);
});

test("reliable fragments that never complete end the session before they fill memory", () => {
  const session = openServer({ maxFrameBytes: 1000 });
  let sent = 0;
  for (; session.connected && sent < 60_000; sent++) {
    session.receive(data(FIRST_IN + sent, fragment(sent + 1, 0, 2, "x".repeat(900))), 1);
  }
  assert.equal(session.ending?.error?.code, "protocol_violation");
  assert.ok(sent * 900 < 4 * 2 ** 20);
});

test("an unfinished unreliable frame is given up for age or for 64 newer ones, and a reliable one never", () => {
  const session = openServer();
  const lossy = (id: number, index: number, now: number) =>
    session.receive(data(0, { ...UNRELIABLE, ...fragment(id, index, 2, `${id}`) }), now);
  session.receive(data(FIRST_IN, fragment(500, 0, 2, "kept ")), 0);
  for (const id of range(1, 70)) lossy(id, 0, 0);
  lossy(70, 1, 0);
  lossy(1, 1, 0);
  lossy(69, 1, 6000);
  session.receive(data(FIRST_IN + 1, fragment(500, 1, 2, "whole")), 6000);
  assert.deepEqual(takeTexts(session), ["7070", "kept whole"]);
});

test("lossy frames are dropped and counted when the reader is behind, or on a 65th sequenced channel", () => {
  const behind = openServer({ maxUnreadBytes: 1 });
  for (const _ of range(0, 5)) behind.receive(data(0, UNRELIABLE), 1);
  assert.deepEqual([behind.stats.framesReceived, behind.stats.framesDropped], [1, 4]);
  const wide = openServer();
  for (const name of range(0, 70)) wide.receive(data(1, { ...UNRELIABLE, sequenced: true, channel: `${name}` }), 1);
  assert.deepEqual([wide.stats.framesReceived, wide.stats.framesDropped], [64, 6]);
});

test("arrivingBytes counts fragments and frames behind a gap until they are delivered", () => {
  const session = openServer(), payload = new Uint8Array(1000);
  const after = (each: RudpPacket) => (session.receive(each, 1), session.stats.arrivingBytes);
  const piece = (index: number) => data(FIRST_IN + index, { ...fragment(1, index, 2, ""), payload });
  assert.deepEqual([piece(0), data(FIRST_IN + 2, { payload }), piece(1)].map(after), [1256, 2512, 0]);
});

test("a flood of Pings draws a bounded number of Pongs", () => {
  const session = openServer();
  for (const _ of range(0, 1000)) session.receive(packet("ping"), 1);
  assert.equal(takePackets(session, 1).length, 16);
});

test("a frame that would pass maxPendingReliablePackets is refused whole", () => {
  const session = openServer({ maxPendingReliablePackets: 3, maxFragmentBytes: 1 });
  session.send("schema", utf8("ab"));
  assert.throws(() => session.send("media", utf8("cd")), { option: "maxPendingReliablePackets", limit: 3 });
  assert.deepEqual(sequencesOf(takePackets(session, 0)), range(FIRST_OUT, 2));
  assert.deepEqual(["c", "cd"].map((text) => session.fits("schema", utf8(text))), [true, false]);
  session.receive(packet("ack", { ack: FIRST_OUT + 1 }), 1);
  assert.ok(session.fits("schema", utf8("cd")));
});

test("uneven fragments join into the same frame in whatever order they come", async () => {
  const pieces = fc.array(fc.tuple(fc.string({ size: "medium" }), fc.nat()), { minLength: 1, maxLength: 40 });
  await fc.assert(
    fc.property(pieces, (list) => {
      const session = openServer();
      for (const [index, [text]] of [...list.entries()].sort(([, a], [, b]) => a[1] - b[1])) {
        session.receive(data(FIRST_IN + index, fragment(1, index, list.length, text)), 1);
      }
      assert.deepEqual(takeTexts(session), [list.map(([text]) => text).join("")]);
    }),
    { seed: 10, numRuns: 200 },
  );
});

test("an idle older peer is kept alive without a Ping, which comes only when nothing else draws an answer", () => {
  const client = RudpSession.connect(utf8(""), 0, { initialSequence: 7000 });
  takePackets(client, 0);
  client.receive(packet("accept", { sequence: 100, ack: 7000 }), 0);
  takePackets(client, 0);
  for (
    const [session, type, sequence] of [[client, "data", 7000], [openServer(), "accept", ACCEPT_SEQUENCE]] as const
  ) {
    let now = 0;
    while (now < 60_000) {
      const sent = takePackets(session, now = session.wakeAt!);
      assert.deepEqual([typesOf(sent), sequencesOf(sent)], [[type], [sequence]]);
      session.receive(packet("ack", { ack: sequence }), now);
    }
    while (!typesOf(takePackets(session, session.wakeAt!)).includes("ping")) assert.ok(session.connected);
  }
});

test("media that Rust abandons stalls nothing, and is never acknowledged if it comes after all", () => {
  const first = 2 ** 30 + 1, session = openServer({ maxFrameBytes: 5000 }, first - 1);
  const media = (index: number) =>
    data(first + index, {
      ordered: false,
      channel: "media",
      ...fragment((index >> 1) + 1, index % 2, 2, "x".repeat(2000)),
    });
  let frames = 0;
  // Of every other frame one fragment is given up. That is more time, and more bytes, than a gap is allowed.
  for (const index of range(0, 20_000).filter((index) => index % 4 > 0)) {
    session.receive(media(index), index * 10);
    takePackets(session, index * 10);
    frames += takeTexts(session).length;
  }
  assert.deepEqual([frames, session.connected], [5000, true]);
  session.receive(media(4), 200_000);
  assert.deepEqual(takePackets(session, 200_000), []);
});

test("an ordered frame waits behind a gap until the peer has gone too far to be resending it", () => {
  for (const [connect, released] of [[2 ** 30, ["held"]], [1, []]] as const) {
    const session = openServer({}, connect);
    const orderedAfter = (sequences: number[]) => {
      for (const sequence of sequences) session.receive(data(sequence, { ordered: false, channel: "media" }), 1);
      return takeTexts(session).filter(Boolean);
    };
    session.receive(data(connect + 2, { payload: utf8("held") }), 1);
    assert.deepEqual(orderedAfter(range(connect + 3, 1022)), []);
    assert.deepEqual(orderedAfter([connect + 1025]), released, "older peers go any distance");
    session.receive(data(connect + 1), 1);
    assert.equal(session.ending?.error?.code, connect === 1 ? undefined : "protocol_violation");
  }
});

test("no run of well-formed packets makes a session throw or outgrow its bounds", async () => {
  const near = (base: number) => fc.oneof(fc.constant(0), fc.integer({ min: base - 2, max: base + 40 }));
  const anyPacket = fc.record({
    type: fc.constantFrom("data", "data", "data", "data", "connect", "accept", "ack", "ping", "pong"),
    reliable: fc.boolean(),
    ordered: fc.boolean(),
    sequenced: fc.boolean(),
    sequence: fc.oneof(near(100), fc.constant(0xffffffff)),
    ack: near(5000),
    ackMask: fc.nat(),
    fragmentId: fc.integer({ min: 1, max: 20 }),
    fragmentCount: fc.constantFrom(0, 0, 2),
    fragmentIndex: fc.nat(1),
    payload: fc.uint8Array({ max: 2 }),
    bundled: fc.constantFrom(false, false, false, true),
    cumulative: fc.boolean(),
    moreFollows: fc.boolean(),
  }).map((fields) => data(0, fields));
  await fc.assert(
    fc.property(fc.array(anyPacket, { maxLength: 60, size: "max" }), fc.boolean(), (packets, fastMode) => {
      const session = openServer({ fastMode, maxFragmentBytes: 10, maxUnreadBytes: 1000 });
      session.send("schema", new Uint8Array(400));
      packets.forEach((each, index) => {
        session.receive(each, index * 7);
        assert.ok(takePackets(session, index * 7).length <= 45);
        assert.ok((session.wakeAt ?? Infinity) > index * 7);
      });
      session.receive(packet("disconnect"), 1000);
      while (session.takeFrame());
      assert.deepEqual([session.stats.queuedBytes, session.stats.unreadBytes], [0, 0]);
    }),
    { seed: 6, numRuns: 300 },
  );
});
