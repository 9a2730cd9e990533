import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

/** Waits until a condition holds, and fails if that takes far longer than it should. */
export async function until(condition: () => unknown) {
  for (const giveUpAt = performance.now() + 25_000; !condition(); await sleep(2)) {
    assert.ok(performance.now() < giveUpAt, `never: ${condition}`);
  }
}
