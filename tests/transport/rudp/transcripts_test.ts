import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { decodeRudpPacket, type RudpPacket, RudpSession, type RudpSessionOptions } from "../../../transport/mod.ts";
import { acknowledgedBy, isPlain, takePackets, textOf } from "../../support/rudp_packets.ts";

interface Step {
  atMs: number;
  note: string;
  in?: string;
  connect?: string;
  ping?: string;
  send?: { channel: string; payload: string };
  close?: true;
  frames: { channel: string; payload: string }[];
  out: string[];
  connected: boolean;
  pong?: string;
  disconnect?: string;
}

interface Scenario extends Pick<RudpSessionOptions, "connectionId" | "maxFragmentBytes"> {
  name: string;
  initialSequence: number;
  steps: Step[];
}

const { scenarios }: { scenarios: Scenario[] } = JSON.parse(
  readFileSync(new URL("../../../vectors/rudp-transcripts.json", import.meta.url), "utf8"),
);

const fromHex = (hex: string): Uint8Array => Uint8Array.fromHex(hex);

/** Replays the steps, checks what must match, and returns all that was sent. */
function replay(scenario: Scenario, settings: RudpSessionOptions): RudpPacket[] {
  const sent: RudpPacket[] = [];
  let session: RudpSession | undefined;
  let pong: string | undefined;
  const { connectionId, maxFragmentBytes, initialSequence } = scenario;
  const onPong = (payload: Uint8Array) => pong = payload.toHex();
  const options = { connectionId, maxFragmentBytes, initialSequence, ...settings, onPong };

  for (const step of scenario.steps) {
    const wasEnded = session?.ending !== undefined;
    const packet = step.in === undefined ? undefined : decodeRudpPacket(fromHex(step.in));
    pong = undefined;
    if (step.connect !== undefined) session = RudpSession.connect(fromHex(step.connect), step.atMs, options);
    else if (packet && (!session || session.isRestart(packet))) {
      // The recorded server went on numbering across a restart, and the recorded client's acks depend on it.
      if (session) options.initialSequence++;
      session = RudpSession.accept(packet, step.atMs, options);
    } else if (packet) session!.receive(packet, step.atMs);
    assert.ok(session);
    if (step.ping !== undefined) session.ping(fromHex(step.ping));
    if (step.send) session.send(step.send.channel, fromHex(step.send.payload));
    if (step.close) session.close();
    sent.push(...takePackets(session, step.atMs));

    const frames: Step["frames"] = [];
    for (let frame; (frame = session.takeFrame());) frames.push({ ...frame, payload: frame.payload.toHex() });
    assert.deepEqual(frames, step.frames, step.note);
    assert.equal(session.connected, step.connected, step.note);
    assert.equal(pong, step.pong, step.note);
    const reason = wasEnded || step.close ? undefined : session.ending?.reason;
    assert.equal(reason, step.disconnect && textOf(fromHex(step.disconnect)), step.note);
  }
  return sent;
}

/** Leaves out what may differ from upstream: Acks, repeats, the ack fields, and the Pings that we send unasked. */
function essence(packets: RudpPacket[]): string[] {
  const kept = packets.filter(({ type, payload }) => type !== "ack" && (type !== "ping" || payload.length > 0));
  return [
    ...new Set(kept.map((each) => JSON.stringify({ ...each, ack: 0, ackMask: 0, payload: each.payload.toHex() }))),
  ];
}

test("the transcripts hold 19 scenarios", () => assert.equal(scenarios.length, 19));

for (const scenario of scenarios) {
  test(`the ${scenario.name} transcript replays, and shows no more of the fast mode than the offer`, () => {
    assert.ok(
      replay(scenario, {}).every((each) => isPlain({ ...each, fastMode: each.fastMode && each.type !== "connect" })),
    );
  });

  test(`in ${scenario.name}, a current peer is sent what upstream sent`, () => {
    const ours = replay(scenario, { assumeCurrentPeer: true, fastMode: false });
    const theirs = scenario.steps.flatMap(({ out }) => out.map((hex) => decodeRudpPacket(fromHex(hex))!));
    assert.deepEqual(essence(ours), essence(theirs));
    // Upstream also answers sequenced counters (all below 100 here), and the straggler from the replaced session.
    const isOwed = (sequence: number) =>
      sequence >= 100 && (scenario.name !== "reconnect-same-address" || sequence !== 101);
    assert.deepEqual(acknowledgedBy(ours), acknowledgedBy(theirs).filter(isOwed));
  });
}
