/** Times the messages of a pipelined get, a put and a change beside JSON that carries the same. */

import { Buffer } from "node:buffer";
import { type CultNetMessage, encodeCultNetMessage, parseCultNetMessage } from "../contracts/mod.ts";
import { interleave, median } from "./timing.ts";

const COUNT = 512;
const payload = new Uint8Array(60).fill(7);

function record(index: number) {
  const storedAt = new Date(1.8e12 + index * 7919).toISOString().replace("Z", "1234Z");
  const schema = { schemaId: "bench.player", schemaName: "bench.player", schemaVersion: "bench.player.v1" };
  return { ...schema, recordKey: `player-${index}`, storedAt, payloadEncoding: "messagepack", payload } as const;
}

const KINDS: Record<string, (messageId: string, index: number) => CultNetMessage> = {
  request: (messageId, index) => ({
    schemaVersion: "cultnet.snapshot_request.v0",
    messageId,
    schemaIds: ["bench.player"],
    recordKeys: [`player-${index}`],
  }),
  response: (messageId, index) => ({
    schemaVersion: "cultnet.snapshot_response_raw.v0",
    messageId,
    documents: [record(index)],
  }),
  put: (messageId, index) => ({ schemaVersion: "cultnet.document_put_raw.v0", messageId, document: record(index) }),
  change: (messageId, index) => ({
    schemaVersion: "cultnet.database_change_raw.v0",
    messageId,
    subscriptionId: "s1",
    changeKind: "updated",
    document: record(index),
  }),
};

let sink: unknown;
const each = <T>(items: T[], job: (item: T) => unknown) => () => {
  for (const item of items) sink = job(item);
};

const rows = Object.entries(KINDS).map(([kind, make]) => {
  const messages = Array.from({ length: COUNT }, (_, index) => make(`m${100000 + index}`, index));
  // JSON gets the payload as text of the same length, and is timed to and from bytes as we are.
  const plain = messages.map((message) =>
    JSON.parse(JSON.stringify(message, (key, value) => key === "payload" ? "x".repeat(payload.length) : value))
  );
  const toJson = (value: unknown) => Buffer.from(JSON.stringify(value));
  const [encode, stringify, parse, jsonParse] = interleave(
    [
      each(messages, encodeCultNetMessage),
      each(plain, toJson),
      each(messages.map(encodeCultNetMessage), parseCultNetMessage),
      each(plain.map(toJson), (bytes) => JSON.parse(bytes.toString())),
    ],
    15,
    10,
  ).map((samples) => Math.round(median(samples) * 1e6 / COUNT));
  return { kind, "encode ns": encode, "JSON.stringify ns": stringify, "parse ns": parse, "JSON.parse ns": jsonParse };
});
if (sink) console.table(rows);
