import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import * as fc from "fast-check";
import type { Framing } from "../../../transport/stream/framing.ts";
import { TransportError } from "../../../transport/mod.ts";
import { TcpFraming } from "../../../transport/stream/tcp_framing.ts";
import { WebSocketFraming } from "../../../transport/stream/websocket_framing.ts";

const LIMIT = 2 ** 20;
const RUNS = { seed: 1, numRuns: 150 };
const ENDS: Record<string, () => [writer: Framing, reader: Framing]> = {
  "TCP": () => [new TcpFraming(LIMIT), new TcpFraming(LIMIT)],
  "WebSocket, to a server": () => [new WebSocketFraming("client", LIMIT), new WebSocketFraming("server", LIMIT)],
  "WebSocket, to a client": () => [new WebSocketFraming("server", LIMIT), new WebSocketFraming("client", LIMIT)],
};

const sizes = fc.array(fc.oneof(fc.nat(300), fc.nat(300), fc.constantFrom(65_535, 65_536, 300_001)), { maxLength: 6 });
const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 15 }), fc.integer({ min: 1, max: 90_000 })), {
  maxLength: 40,
});
const PATTERN = Uint8Array.from({ length: 301_000 }, (_, index) => Math.imul(index, 0x9e3779b1) >>> 24);

/** What the reader reports when the stream comes in chunks of the given lengths, and then the rest. */
function read(reader: Framing, stream: Uint8Array, lengths: number[]) {
  const frames: Uint8Array[] = [], bytes = stream.slice();
  const events = { onFrame: (payload: Uint8Array) => void frames.push(payload), onAnswer() {}, onEnd() {} };
  let at = 0;
  try {
    for (const length of [...lengths, Infinity]) {
      if (at < bytes.length) reader.read(bytes.subarray(at, at += length), events);
    }
    return { frames };
  } catch (error) {
    assert.ok(error instanceof TransportError);
    return { frames, failure: error.message };
  }
}

for (const [name, open] of Object.entries(ENDS)) {
  test(`${name}: frames come out whole wherever the stream is cut`, async () => {
    await fc.assert(
      fc.property(sizes, cuts, (sizes, lengths) => {
        const [writer, reader] = open(), payloads = sizes.map((size, index) => PATTERN.subarray(index, index + size));
        const stream = new Uint8Array(sizes.reduce((sum, size) => sum + writer.measure(size), 0));
        let at = 0;
        for (const payload of payloads) {
          writer.write(payload, stream, at);
          at += writer.measure(payload.length);
        }
        const { frames, failure } = read(reader, stream, lengths);
        assert.deepEqual([frames.length, failure, reader.isMidFrame], [payloads.length, undefined, false]);
        assert.ok(frames.every((frame, index) => Buffer.compare(frame, payloads[index]) === 0));
      }),
      RUNS,
    );
  });

  test(`${name}: any bytes give frames or a typed error, the same however they are cut`, async () => {
    const likely = fc.constantFrom(0, 0, 0, 0, 1, 2, 0x7e, 0x80, 0x81, 0x82, 0x82, 0x88, 0x89, 0x8a, 0xfe);
    await fc.assert(
      fc.property(
        fc.array(fc.oneof({ arbitrary: likely, weight: 9 }, fc.nat(255)), { maxLength: 60, size: "max" }),
        (bytes) => {
          const stream = Uint8Array.from(bytes);
          assert.deepEqual(read(open()[1], stream, bytes.map(() => 1)), read(open()[1], stream, []));
        },
      ),
      { ...RUNS, numRuns: 2000 },
    );
  });
}
