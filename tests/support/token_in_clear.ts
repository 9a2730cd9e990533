/** Offers a token to 192.0.2.1 in each way, and prints how each ended. Run it in a namespace that has that address. */

import { dial, memoryStore, openCache, serve } from "../../mod.ts";
import { makeIdentity } from "./transports.ts";

const tls = makeIdentity("IP:192.0.2.1"), seen: unknown[] = [];
await using cache = await openCache(memoryStore(), { documents: [] });
const listen = ["ws://192.0.2.1:0", "wss://192.0.2.1:0"];
await using server = await serve(cache, { listen, tls, authenticate: ({ token }) => seen.push(token) });
const [clear, encrypted] = server.urls, outcomes = [];
for (
  const [url, options] of [
    [clear, { token: "kept" }],
    [clear, { token: "insisted", sendTokenInClear: true }],
    [encrypted, { token: "encrypted", trustedCerts: [tls.cert] }],
  ] as const
) outcomes.push(await dial(url, options).then((client) => client.close().then(() => "served"), ({ code }) => code));
console.log(JSON.stringify([outcomes, seen]));
