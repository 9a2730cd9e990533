/** The serving process of the mesh benchmark. It prints its addresses, and runs until it is killed. */

import { listen, memoryStore, openCache, serve, toJson } from "../mod.ts";
import { readCorpus } from "../tests/support/game_item.ts";
import { serveJson } from "./mesh_json.ts";
import { FOLLOWED, Item, ITEMS, Player, player, PLAYERS, RANKINGS } from "./mesh_records.ts";

const ADDRESSES = ["rudp", "cultnet+tcp", "ws"].map((scheme) => `${scheme}://127.0.0.1:0`);

const payloads = readCorpus("game-items");
const plain = new Map<string, unknown>();
const cache = await openCache(memoryStore(), {
  documents: [Player, Item, ...FOLLOWED, ...RANKINGS.map(({ document }) => document)],
});
await cache.batch((batch) => {
  for (let number = 0; number < PLAYERS; number++) {
    batch.put(Player, `player/${number}`, player(number));
    plain.set(`player/${number}`, player(number));
  }
  const items = payloads.map((payload) => toJson(Item.codec, Item.codec.decode(payload).value));
  for (let number = 0; number < ITEMS; number++) {
    batch.putRaw(Item, `item/${number}`, payloads[number % payloads.length]);
    plain.set(`item/${number}`, items[number % items.length]);
  }
  for (const { document, count } of RANKINGS) {
    for (let number = 0; number < count; number++) batch.put(document, `${count}/${number}`, player(number));
  }
});
const server = await serve(cache, { listen: ADDRESSES, canWrite: true });

/** Answers each frame with as many bytes as it asks for. */
async function listenBare(address: string): Promise<string> {
  const listener = await listen(address);
  const bulk = new Uint8Array(16 * 2 ** 20).fill(1);
  void (async () => {
    for await (const connection of listener) {
      for await (const { payload } of connection) {
        await connection.send("schema", bulk.subarray(0, Number(new TextDecoder().decode(payload))));
      }
    }
  })();
  return listener.url;
}

const bare = await Promise.all(ADDRESSES.map(listenBare));
console.log(JSON.stringify({ mesh: server.urls, bare, json: serveJson(plain) }));
