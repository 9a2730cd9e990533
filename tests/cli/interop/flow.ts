/** What a dialer must have seen once the standard flow has run. */

import assert from "node:assert/strict";

// deno-lint-ignore no-explicit-any
export type Line = Record<string, any>;

/** Checks a dialer's line. Rust's has no `mutationReceipt`, so the decorated note stands for it. */
export function assertFlow(line: Line, serverId: string, dialerId: string) {
  const { remoteHello, hasInteropSchema, retrievedNote: note, mutatedNote, mutationReceipt, fireReceipt } = line;
  assert.equal(remoteHello.runtimeId, serverId);
  assert.equal(hasInteropSchema, true, "the catalog lacks the note's schema");
  assert.deepEqual(
    [note.documentId, note.authorRuntimeId, note.tags.slice(0, 3)],
    [`note:${serverId}`, serverId, [serverId, "interop", "cultnet"]],
  );
  assert.ok(note.title && note.body, "the note is blank");
  const decorated = { body: `${note.body} Decorated by ${dialerId}.`, tags: [...note.tags, `decorated:${dialerId}`] };
  assert.deepEqual(mutatedNote, { ...note, ...decorated });
  if (mutationReceipt) assertHas(mutationReceipt, { intentId: `${dialerId}-decorate`, accepted: true, ...decorated });
  assertHas(fireReceipt, {
    commandId: `${dialerId}-fire`,
    accepted: true,
    characterId: serverId,
    weaponId: "interop-rifle",
    shotsFired: 1,
    ammoRemaining: 29,
  });
}

/** Checks the keys that `expected` has. */
export function assertHas(actual: Line, expected: Line) {
  assert.deepEqual(actual, { ...actual, ...expected });
}
