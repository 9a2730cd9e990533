/** Serves every contender from one process, and prints their URLs. */

import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import type { AddressInfo, Server } from "node:net";
import process from "node:process";
import { connectNodeAdapter } from "@connectrpc/connect-node";
import { implementService, memoryStore, openCache, serve } from "../mod.ts";
import { serveHttp } from "../tests/support/operations.ts";
import { ConnectShop, find, Shop } from "./operations_service.ts";

async function urlOf(server: Server): Promise<string> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const shop = implementService(Shop, { find, buy: find });
const connect = connectNodeAdapter({ routes: (router) => router.service(ConnectShop, { find } as never) });
const mesh = await serve(await openCache(memoryStore(), { documents: [] }), { services: [shop] });

console.log(JSON.stringify({
  bare: serveHttp(async (request) => Response.json({ id: 1, data: find(await request.json()), fin: true })).url,
  http: serveHttp(shop.httpHandler({ public: true })).url,
  rudp: mesh.urls[0],
  connect1: await urlOf(createServer(connect)),
  connect2: await urlOf(createHttp2Server(connect)),
}));
process.stdin.on("end", () => process.exit()).resume();
