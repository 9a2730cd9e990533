/** The client against servers that behave as upstream's do. Everything that it sends is checked by Ajv. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { CultNetPeerError, UnconfirmedWriteError } from "../../../mod.ts";
import { fromHex } from "../../support/files.ts";
import { dialScripted } from "../../support/mesh.ts";
import { Counter } from "../../support/notes.ts";

const HELLO = "cultnet.hello.v0";
const PUT = "cultnet.document_put_raw.v0";
const hello = (supportedMessageVersions?: string[]) => ({
  schemaVersion: HELLO,
  runtimeId: "up",
  runtimeKind: "csharp",
  supportedMessageVersions,
});
const response = (messageId: string, documents: unknown[] = []) => ({
  schemaVersion: "cultnet.snapshot_response_raw.v0",
  messageId,
  documents,
});
const unaddressed = (error: string, code: string | null = null) => ({
  schemaVersion: "cultnet.error.v0",
  error,
  routingHint: null,
  code,
  details: null,
});

test("without hello or receipts, a put is confirmed by reading back its value, late and re-encoded", async () => {
  let stored: object;
  let reads = 0;
  await using peer = await dialScripted((message) => {
    if (message.schemaVersion === PUT) stored = { ...message.document, payload: fromHex("91d200000005") };
    return message.recordKeys ? [response(message.messageId, ++reads < 2 ? [] : [stored])] : [];
  });
  await peer.client.put(Counter, "k", { count: 5 });
  assert.equal(reads, 2);
  assert.ok(peer.received[0].supportedMessageVersions.includes("cultnet.write_admitted.v0"));
  assert.ok(peer.received[0].supportedMessageVersions.includes("cultnet.error.v1"));
  await assert.rejects(peer.client.hello({ timeoutMs: 20 }), { name: "RequestTimeoutError", timeoutMs: 20 });
});

test("a put that a server drops in silence is unconfirmed", async () => {
  await using peer = await dialScripted((message) =>
    message.schemaVersion === HELLO ? [hello()] : message.schemaVersion === PUT ? [] : [response(message.messageId)]
  );
  await assert.rejects(peer.client.put(Counter, "k", { count: 5 }), { name: "UnconfirmedWriteError", key: "k" });
});

test("an error with no id refuses the put once its read-back has been answered", async () => {
  let putSeen = false;
  await using peer = await dialScripted((message) => {
    if (message.schemaVersion === HELLO) return [hello()];
    if (putSeen) return [unaddressed("not granted"), response(message.messageId)];
    putSeen = true;
    return [];
  });
  await assert.rejects(peer.client.put(Counter, "k", { count: 5 }), {
    name: "CultNetPeerError",
    message: "not granted",
  });
});

test("an error with no id that may be about the read-back does not refuse the put", async () => {
  await using peer = await dialScripted(
    (message) => message.schemaVersion === HELLO ? [hello()] : message.recordKeys ? [unaddressed("no reading")] : [],
    300,
  );
  const error = await peer.client.put(Counter, "k", { count: 5 }).catch((error) => error);
  assert.ok(error instanceof UnconfirmedWriteError, error);
  assert.ok((error.cause as Error).cause instanceof CultNetPeerError);
});

test("an error in answer to hello fails no request, and the next one with no id fails the only request", async () => {
  await using peer = await dialScripted((message) =>
    message.recordKeys ? [response(message.messageId)] : [{ schemaVersion: "cultnet.error.v0", error: "not served" }]
  );
  assert.equal(await peer.client.get(Counter, "k"), undefined);
  await assert.rejects(peer.client.snapshot(Counter), { name: "CultNetPeerError", message: "not served" });
});

test("a server that ignores hello still refuses the first request by its code", async () => {
  await using peer = await dialScripted((message) => message.messageId ? [unaddressed("no", "cursor_invalid")] : []);
  await assert.rejects(peer.client.snapshot(Counter), CultNetPeerError);
});

test("a late error for a request that timed out is not pinned on the next", async () => {
  await using peer = await dialScripted((message) =>
    message.schemaVersion === HELLO
      ? [hello()]
      : message.recordKeys
      ? [unaddressed("late"), response(message.messageId)]
      : []
  );
  await assert.rejects(peer.client.snapshot(Counter, { timeoutMs: 30 }), { name: "RequestTimeoutError" });
  assert.equal(await peer.client.get(Counter, "k"), undefined);
});

test("a put that was sent is unconfirmed when the wait ends early, and one that was not is simply refused", async () => {
  const stop = new AbortController();
  await using peer = await dialScripted(({ schemaVersion, document }) => {
    if (schemaVersion === HELLO) return [hello(["cultnet.write_admitted.v0"])];
    if (document.recordKey === "aborted") stop.abort();
    return document.recordKey === "closed" ? "close" : [];
  });
  const causeOf = async (key: string, options = {}) => {
    const error = await peer.client.put(Counter, key, { count: 1 }, options).catch((error) => error);
    return error instanceof UnconfirmedWriteError ? `unconfirmed: ${(error.cause as Error).name}` : error.name;
  };
  assert.equal(await causeOf("slow", { timeoutMs: 30 }), "unconfirmed: RequestTimeoutError");
  assert.equal(await causeOf("aborted", { signal: stop.signal }), "unconfirmed: AbortError");
  assert.equal(await causeOf("never sent", { signal: stop.signal }), "AbortError");
  assert.equal(await causeOf("closed"), "unconfirmed: TransportError");
  assert.equal(await causeOf("never sent"), "TransportError");
  assert.deepEqual(peer.received.slice(1).map(({ document }) => document.recordKey), ["slow", "aborted", "closed"]);
});

test("a malformed answer fails its request by name, and unknown messages are passed over", async () => {
  await using peer = await dialScripted(({ messageId }) =>
    messageId ? [{ schemaVersion: "cultnet.future.v3", messageId }, response(messageId, [{ schemaId: 1 }])] : []
  );
  await assert.rejects(peer.client.snapshot(Counter), {
    name: "CultNetMessageError",
    message: /documents\[0\]\.schemaId/,
  });
});
