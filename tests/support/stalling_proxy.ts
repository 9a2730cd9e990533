import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP proxy that can keep what its clients send, and pass it on after they have gone. */
export async function openStallingProxy(target: string) {
  const { protocol, port } = new URL(target);
  const links: { near: Socket; far: Socket; kept: Uint8Array[] }[] = [];
  let isStalled = false;
  const server = createServer((near) => {
    const link = { near, far: connect(Number(port), "127.0.0.1"), kept: [] as Uint8Array[] };
    links.push(link);
    for (const socket of [near, link.far]) socket.setNoDelay(true).on("error", () => {});
    near.on("data", (bytes: Uint8Array) => isStalled ? link.kept.push(bytes) : link.far.write(bytes));
    near.on("close", () => isStalled || link.far.destroy());
    link.far.on("data", (bytes: Uint8Array) => near.write(bytes)).on("close", () => near.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `${protocol}//127.0.0.1:${(server.address() as AddressInfo).port}`,
    get keptBytes() {
      return links.flatMap(({ kept }) => kept).reduce((sum, { length }) => sum + length, 0);
    },
    stall: () => void (isStalled = true),
    /** Resets the clients' ends. The server notices nothing while the proxy is stalled. */
    cut: () => links.forEach(({ near }) => near.destroy()),
    resume() {
      isStalled = false;
      for (const { far, kept } of links) for (const bytes of kept.splice(0)) far.write(bytes);
    },
    [Symbol.dispose]() {
      for (const { near, far } of links) for (const socket of [near, far]) socket.destroy();
      server.close();
    },
  };
}
