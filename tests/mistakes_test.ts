/** Slips that the compiler may not catch, and that would otherwise lose a safeguard in silence. */

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  createMemoryPair,
  DateTimeOffset,
  listen,
  memoryStore,
  openCache,
  PeerCatalog,
  serve,
  stayConnected,
} from "../mod.ts";

test("a misspelt guard is refused before anything listens", async () => {
  await using cache = await openCache(memoryStore(), { documents: [] });
  await assert.rejects(serve(cache, { can_read: false } as never), /mean canRead/);
  await assert.rejects(listen("wss://127.0.0.1:0", { tls: { cert: "cert.pem", key: "key.pem" } }), /not as paths/);
});

test("times compare as instants, and one with no offset is not guessed at", () => {
  const [tokyo, london] = ["2030-01-31T10:00:00+09:00", "2030-01-31T05:00:00+00:00"].map(DateTimeOffset.from);
  assert.deepEqual([tokyo < london, `${tokyo}`], [true, "2030-01-31T10:00:00.0000000+09:00"]);
  for (const expiresAt of ["2099-01-31T10:00:00", "12/31/2099"]) {
    assert.throws(() => new PeerCatalog().put({ peerId: "p", verseId: "v", expiresAt }), { field: "expiresAt" });
  }
});

test("closing takes any reason, and a channel that the transport lacks is not redialled for", async () => {
  const [left, right] = createMemoryPair();
  await left.close(1000 as never);
  assert.equal(right.peerReason, "1000");
  await using listener = await listen("cultnet+tcp://127.0.0.1:0");
  const sending = stayConnected(listener.url, (connection) => connection.send("latest", new Uint8Array()), {
    closeTimeoutMs: 50,
  });
  await assert.rejects(sending, { code: "unsupported_channel" });
});
