import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { decodeRudpPacket, encodeRudpPacket, type RudpPacket } from "../../../transport/mod.ts";
import { data, utf8 } from "../../support/rudp_packets.ts";

const FIXTURE_HEX = "434e523000030b2a010203040000002a0000002980000001000700010003000000050600736368656d6168656c6c6f";
const FIXTURE = data(0x2a, {
  connectionId: 0x01020304,
  ack: 0x29,
  ackMask: 0x80000001,
  fragmentId: 7,
  fragmentIndex: 1,
  fragmentCount: 3,
  payload: utf8("hello"),
});

const uint16 = fc.nat(0xffff), uint32 = fc.integer({ min: 0, max: 0xffffffff });
const anyPacket: fc.Arbitrary<RudpPacket> = fc.record({
  type: fc.constantFrom("connect", "accept", "data", "ack", "ping", "pong", "disconnect"),
  reliable: fc.boolean(),
  ordered: fc.boolean(),
  sequenced: fc.boolean(),
  connectionId: uint32,
  sequence: uint32,
  ack: uint32,
  ackMask: uint32,
  fragmentId: uint16,
  fragmentIndex: uint16,
  fragmentCount: uint16,
  channel: fc.oneof(fc.constantFrom("schema", "schemb", "\ufeffmedia"), fc.string({ unit: "binary", maxLength: 50 })),
  payload: fc.uint8Array({ maxLength: 200 }),
  fastMode: fc.boolean(),
  bundled: fc.boolean(),
  cumulative: fc.boolean(),
  moreFollows: fc.boolean(),
}).map((fields) => ({ ...fields }));

test("the requirement's packet encodes and decodes byte for byte", () => {
  assert.equal(encodeRudpPacket(FIXTURE).toHex(), FIXTURE_HEX);
  assert.deepEqual(decodeRudpPacket(Uint8Array.fromHex(FIXTURE_HEX)), FIXTURE);
});

test("every packet survives a round trip", async () => {
  await fc.assert(
    fc.property(anyPacket, (packet) => assert.deepEqual(decodeRudpPacket(encodeRudpPacket(packet)), packet)),
    { seed: 1, numRuns: 500 },
  );
});

test("a datagram that is cut short or padded is no packet", async () => {
  await fc.assert(
    fc.property(anyPacket, fc.nat(), fc.uint8Array({ minLength: 1 }), (packet, cut, padding) => {
      const bytes = encodeRudpPacket(packet);
      assert.equal(decodeRudpPacket(bytes.subarray(0, cut % bytes.length)), undefined);
      assert.equal(decodeRudpPacket(Uint8Array.of(...bytes, ...padding)), undefined);
    }),
    { seed: 2, numRuns: 300 },
  );
});

test("a changed byte drops the datagram exactly when it is in the magic, version, type or a length", async () => {
  await fc.assert(
    fc.property(anyPacket, fc.nat(35), fc.integer({ min: 1, max: 255 }), (packet, offset, flip) => {
      const bytes = encodeRudpPacket(packet).slice();
      bytes[offset] ^= flip;
      const isDropped = offset <= 4 || offset === 7 || (offset >= 30 && offset <= 34) || bytes[5] < 1 || bytes[5] > 7;
      assert.equal(decodeRudpPacket(bytes) === undefined, isDropped);
    }),
    { seed: 3, numRuns: 1000 },
  );
});

test("a channel name may take 219 bytes and no more", () => {
  const longest = data(1, { channel: "x".repeat(219) });
  assert.deepEqual(decodeRudpPacket(encodeRudpPacket(longest)), longest);
  assert.throws(() => encodeRudpPacket(data(1, { channel: "é".repeat(110) })), { code: "invalid_argument", size: 220 });
});
