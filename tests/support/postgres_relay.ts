import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import type { PostgresServer } from "./postgres_server.ts";

/** PostgreSQL's own way to turn a client away. The client takes a bare close as a reason to go on dialling. */
const REFUSAL = "E\0\0\0\x18SFATAL\0C57P03\0Mcut\0\0";

/** A link to the database that a test can break. */
export async function startRelay({ url, port }: PostgresServer) {
  const sockets = new Set<Socket>();
  const silenced = new WeakSet<Socket>();
  const server = createServer({ noDelay: true }, (client) => {
    if (relay.isCut) return void client.on("error", () => {}).once("data", () => client.end(REFUSAL));
    const database = connect({ port, host: "127.0.0.1", noDelay: true });
    client.on("data", (bytes: Uint8Array) => {
      if (relay.dropsRequests || silenced.has(client)) return;
      database.write(bytes.subarray(0, Math.max(0, relay.requestBytesLeft)));
      relay.requestBytesLeft -= bytes.length;
    });
    database.on("data", (bytes) => relay.dropsAnswers || silenced.has(client) || client.write(bytes));
    for (const [socket, other] of [[client, database], [database, client]]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => (sockets.delete(socket), other.end()));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const relay = {
    url: url.replace(`:${port}/`, `:${(server.address() as AddressInfo).port}/`),
    isCut: false,
    dropsRequests: false,
    dropsAnswers: false,
    /** Requests are dropped after this many more bytes, even in the middle of a message. */
    requestBytesLeft: Infinity,
    /** Ends every connection, and refuses new ones until `mend`. */
    cut() {
      relay.isCut = true;
      for (const socket of sockets) socket.destroy();
    },
    /** Drops all that the present connections carry, without ending them. */
    silence() {
      for (const socket of sockets) silenced.add(socket);
    },
    mend() {
      relay.isCut = relay.dropsRequests = relay.dropsAnswers = false;
      relay.requestBytesLeft = Infinity;
    },
    async [Symbol.asyncDispose]() {
      relay.cut();
      await once(server.close(), "close");
    },
  };
  return relay;
}
