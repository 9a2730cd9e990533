import assert from "node:assert/strict";
import { test } from "node:test";
import { checkHistory } from "../../support/history.ts";

test("through kills, restarts, redials and failovers no call runs twice, and replicas equal the store", {
  timeout: 120_000,
}, async () => {
  const { unknown } = await checkHistory(1, 1);
  assert.ok(unknown > 0, "no fault met a call");
});
