import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { portableSha256 } from "../../internal/portable_sha256.ts";

test("the digest is the runtime's, for every length around a block's end", () => {
  for (let length = 0; length < 300; length++) {
    for (const text of ["a".repeat(length), "é😀x".repeat(length)]) {
      assert.equal(portableSha256(text), createHash("sha256").update(text).digest("hex"));
    }
  }
});
