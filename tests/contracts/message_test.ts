import assert from "node:assert/strict";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import * as fc from "fast-check";
import {
  createCultNetError,
  CultNetMessageError,
  encodeCultNetMessage,
  parseCultNetMessage,
  refusals,
} from "../../mod.ts";
import { fromHex } from "../support/files.ts";
import { mutations } from "../support/mutations.ts";

const put = {
  schemaVersion: "cultnet.document_put_raw.v0",
  messageId: "m",
  document: {
    schemaId: "demo.note",
    recordKey: "n1",
    storedAt: "2026-01-01T00:00:00Z",
    payloadEncoding: "messagepack",
    payload: fromHex("90"),
  },
} as const;

test("a message is written in C#'s key order with unset keys left out", () => {
  const { schemaVersion, messageId, document } = put;
  const bytes = encodeCultNetMessage({ shardEpoch: 2n, document, messageId, schemaVersion, shardId: undefined });
  assert.deepEqual(bytes, encode({ ...put, shardEpoch: 2 }));
  assert.deepEqual(Object.keys(decode(bytes) as object), ["schemaVersion", "messageId", "document", "shardEpoch"]);
});

test("a message is read in any key order, with nil as unset and unknown keys passed over", () => {
  const document = { tags: null, later: [{ a: 1 }], ...put.document, schemaName: null };
  const loose = { shardId: null, document, newer: true, messageId: "m", schemaVersion: put.schemaVersion };
  assert.deepEqual(parseCultNetMessage(encode(loose)), put);
});

test("a malformed message names its field and keeps its id", () => {
  for (
    const [change, field] of [
      [{ document: undefined }, "document"],
      [{ document: { ...put.document, recordKey: 5 } }, "document.recordKey"],
      [{ document: { ...put.document, payloadEncoding: "json" } }, "document.payloadEncoding"],
      [{ document: { ...put.document, tags: ["a", 1] } }, "document.tags[1]"],
      [{ schemaVersion: 0 }, "schemaVersion"],
    ] as const
  ) {
    assert.throws(() => parseCultNetMessage(encode({ ...put, ...change }, { ignoreUndefined: true })), {
      name: "CultNetMessageError",
      messageId: "m",
      refusal: refusals.messageInvalid({ field }),
    });
  }
  for (const hex of ["", "c1", "9101", "81a1"]) {
    assert.throws(() => parseCultNetMessage(fromHex(hex)), { refusal: refusals.messageInvalid({ field: "message" }) });
  }
});

test("an unknown version is refused as unsupported", () => {
  assert.throws(() => parseCultNetMessage(encode({ messageId: "m", schemaVersion: "cultnet.next.v9" })), {
    messageId: "m",
    refusal: refusals.unsupportedSchemaVersion({ schemaVersion: "cultnet.next.v9" }),
  });
});

test("the depth limit holds for content that a message skips", () => {
  const nested = (levels: number) =>
    new Uint8Array([0x84, ...encode(put).subarray(1), 0xa1, 0x78, ...Array(levels).fill(0x91), 0]);
  assert.deepEqual(parseCultNetMessage(nested(255)), put);
  for (const levels of [256, 100_000]) assert.throws(() => parseCultNetMessage(nested(levels)), /at most 256 nested/);
});

test("a damaged frame gives a message or a CultNetMessageError, nothing else", async () => {
  const error = createCultNetError("e", {
    refusal: refusals.cursorStale({ asOf: 1n, current: 2n }),
    routingHint: { shard: null, reason: "stale_epoch" },
  });
  await fc.assert(
    fc.property(mutations([put, error].map(encodeCultNetMessage)), (frame) => {
      try {
        assert.match(parseCultNetMessage(frame).schemaVersion, /^cultnet\./);
      } catch (thrown) {
        assert.ok(thrown instanceof CultNetMessageError, thrown as Error);
      }
    }),
    { seed: 4, numRuns: 3000 },
  );
});

test("a frame of tiny values that would swell in memory is refused before it is decoded", () => {
  const frameWith = (count: number, byte: number) => {
    const document = { schemaId: "s", recordKey: "k", storedAt: "now", payload: null };
    const head = encode({ schemaVersion: "cultnet.document_put.v0", messageId: "m", document });
    const frame = new Uint8Array(head.length + 4 + count).fill(byte);
    frame.set([...head.subarray(0, -1), 0xdd, count >> 24, count >> 16, count >> 8, count]);
    return frame;
  };
  for (const byte of [0x80, 0x90]) {
    assert.throws(() => parseCultNetMessage(frameWith(1e6, byte)), {
      code: "message_invalid",
      messageId: "m",
      message: /too many small/,
    });
  }
  assert.equal(parseCultNetMessage(frameWith(1e6, 0x01)).schemaVersion, "cultnet.document_put.v0");
});
