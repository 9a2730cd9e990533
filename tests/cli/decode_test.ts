import assert from "node:assert/strict";
import { test } from "node:test";
import { c, encodeCultNetMessage, encodeRudpPacket } from "../../mod.ts";
import type { RudpPacket } from "../../transport/mod.ts";
import { createPacket } from "../../transport/rudp/packet.ts";
import { cli, fails, jsonOf, SLOW, STAMP } from "../support/cli.ts";
import { toHex } from "../support/files.ts";

const put = encodeCultNetMessage({
  schemaVersion: "cultnet.document_put_raw.v0",
  messageId: "m1",
  document: {
    schemaId: "demo.note",
    recordKey: "n1",
    storedAt: STAMP,
    payloadEncoding: "messagepack",
    payload: c.any.encode(["Hello"]),
  },
});

function packetHex(payload: Uint8Array, header: Partial<RudpPacket> = {}) {
  return toHex(encodeRudpPacket({ ...createPacket("data", payload), channel: "schema", sequence: 7, ...header }));
}

test("decode shows a packet, its message and that message's payload", SLOW, async () => {
  const { kind, value, frames: [frame] } = await jsonOf(["decode", packetHex(put)]);
  assert.deepEqual([kind, value.type, value.sequence, value.payloadBytes], ["packet", "data", 7, put.length]);
  assert.deepEqual([frame.kind, frame.value.messageId, frame.value.document.value], ["message", "m1", ["Hello"]]);
  assert.deepEqual(await jsonOf(["decode"], { input: `\ufeff${toHex(put).replace(/.{60}/g, "$&\r\n")}` }), frame);
});

test("decode splits a bundle, and does not read a fragment as a value", SLOW, async () => {
  const bundle = Uint8Array.of(0, put.length, ...put, 0, 1, 5);
  const { frames } = await jsonOf(["decode", packetHex(bundle, { bundled: true })]);
  assert.deepEqual([frames.length, frames[0].kind, frames[1]], [2, "message", { kind: "payload", value: 5 }]);
  const { code, out } = await cli(["decode", packetHex(bundle.subarray(0, -2), { bundled: true })]);
  assert.equal(code, 1);
  assert.match(JSON.parse(out).problem, /a bundle that is cut short/);
  const fragment = await jsonOf(["decode", packetHex(Uint8Array.of(5), { fragmentId: 1, fragmentCount: 2 })]);
  assert.deepEqual(fragment.frames, [{ kind: "fragment", value: { $payload: "BQ==" } }]);
});

test("decode takes hex as common tools spell it", SLOW, async () => {
  const { value } = await jsonOf(["decode", "99", "01-0A", "02:0b", "0x3, 0x0c", "\\x04\\x0d", "c3"]);
  assert.deepEqual(value, [1, 10, 2, 11, 3, 12, 4, 13, true]);
});

test("decode says why bytes would be refused", SLOW, async () => {
  const { code, out } = await cli(["decode", toHex(c.any.encode({ schemaVersion: "cultnet.hello.v0", extra: 1 }))]);
  const { value, problem } = JSON.parse(out);
  assert.deepEqual([code, value.extra, /runtimeId/.test(problem)], [1, 1, true]);
  await fails(["decode", packetHex(put).slice(0, -2)], 2, /starts as a RUDP packet/);
  await fails(["decode", "92 cd 01"], 2, /at byte \d+/);
  await fails(["decode", "92 1"], 2, /"1" is not pairs of hex digits/);
  await fails(["decode"], 2, /no hex/);
});
