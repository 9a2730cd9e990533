import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";
import { test } from "node:test";
import { firstToOpen } from "../../transport/addresses.ts";
import { connect } from "../../transport/mod.ts";
import { listenOn, pairOn } from "../support/transports.ts";

const NEVER = new AbortController().signal;

for (const scheme of ["cultnet+tcp", "rudp"]) {
  test(`${scheme}: an address that refuses or is silent gives way to the next`, async () => {
    await using listener = await listenOn(scheme);
    const attempts: Promise<unknown>[] = [];
    const dial = (address: string, signal: AbortSignal) => {
      const attempt = connect(listener.url.replace("127.0.0.1", address), { signal });
      attempts.push(attempt);
      return attempt;
    };
    await using client = await firstToOpen(["127.0.0.2", "127.0.0.3", "127.0.0.1"], NEVER, dial);
    assert.equal(client.remoteAddress, "127.0.0.1");
    const outcomes = await Promise.allSettled(attempts);
    assert.deepEqual(outcomes.map(({ status }) => status), ["rejected", "rejected", "fulfilled"]);
  });
}

test("when every address fails, the error is the first one's", async () => {
  await assert.rejects(firstToOpen(["a", "b"], NEVER, (address) => Promise.reject(new Error(address))), /: a/);
});

test("Deno's permission for a name is enough", { skip: !("Deno" in globalThis) }, () => {
  const program = `
    import { connect, listen } from ${JSON.stringify(import.meta.resolve("../../transport/mod.ts"))};
    for (const scheme of ["cultnet+tcp", "ws", "rudp"]) {
      await using listener = await listen(scheme + "://localhost:0");
      await using client = await connect(listener.url.replace("127.0.0.1", "localhost"));
      await client.send("schema", Uint8Array.of(7));
      for await (const accepted of listener) {
        console.log((await accepted[Symbol.asyncIterator]().next()).value.payload[0]);
        break;
      }
    }`;
  const flags = ["--allow-read", "--allow-net=localhost", "--unstable-net", "--no-prompt"];
  assert.equal(
    String(execFileSync(process.execPath, ["run", ...flags, "-"], { input: program })).match(/7/g)?.length,
    3,
  );
});

test("with the whole network allowed, Deno is asked about no address, since it keeps each answer", {
  skip: !("Deno" in globalThis),
}, async (t) => {
  const { mock } = t.mock.method(Deno.permissions, "querySync");
  for (const scheme of ["cultnet+tcp", "ws", "rudp", "quic"]) await (await pairOn(scheme))[Symbol.asyncDispose]();
  assert.deepEqual(
    new Set(mock.calls.map((call) => (call.arguments[0] as { host?: string }).host)),
    new Set([undefined]),
  );
});
