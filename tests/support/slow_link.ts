import { connect, type Connection, listen } from "../../mod.ts";
import { type CultNetMessage, parseCultNetMessage } from "../../contracts/mod.ts";

/**
 * A relay to a server, which passes each of the server's messages on only once `onMessage` has resolved. It holds
 * little, so a server that runs ahead has to wait. Returning "drop" loses the message.
 */
export async function openSlowLink(url: string, onMessage: (message: CultNetMessage) => unknown) {
  const listener = await listen(`memory://slow-${crypto.randomUUID()}`);
  const open = new Set<Connection>();
  async function relay(from: Connection, to: Connection, pace?: typeof onMessage) {
    try {
      for await (const { channel, payload } of from) {
        if (await pace?.(parseCultNetMessage(payload)) !== "drop") await to.send(channel, payload);
      }
    } catch {
      // One end has gone, which the other learns next.
    }
    to.abort();
  }
  void (async () => {
    for await (const near of listener) {
      const far = await connect(url, { maxUnreadBytes: 1 }).catch(() => near.abort());
      if (!far) continue;
      open.add(near).add(far);
      void relay(near, far), void relay(far, near, onMessage);
    }
  })();
  /** Ends the connections that it has now. */
  const cut = () => open.forEach((connection) => connection.abort());
  return { url: listener.url, cut, [Symbol.asyncDispose]: () => (cut(), listener.close()) };
}
