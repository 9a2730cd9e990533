// The game: who may see what, the market, and the field.
import { CommandAnswer, durable, implementService, openCache, serve, type ServeOptions } from "@cultwire/core";
import { sqliteStore } from "@cultwire/core/sqlite";
import { logIn } from "./accounts.ts";
import { AccountDocument, PlayerDocument } from "./model.ts";
import { FIELD, Market, Moved, Steer, TICK_MS } from "./protocol.ts";

const STEP = 5;
const within = (value: number, limit: number): number => Math.min(Math.max(value, 0), limit);

export async function startArena(path: string, network: Pick<ServeOptions, "listen" | "tls" | "allowedOrigins">) {
  const cache = await openCache(sqliteStore(path), { documents: [PlayerDocument, AccountDocument, CommandAnswer] });

  // Each command is one commit, with its answer. A repeat after a lost link or a restart never trades twice.
  const market = implementService(Market, {
    offer: durable(cache, (price, batch, { viewer, error }) => {
      const player = batch.get(PlayerDocument, viewer!)!;
      if (player.gems === 0) throw error("NoGems", {}, "You have no gem to sell");
      return batch.update(PlayerDocument, viewer!, () => ({ ...player, price }));
    }),
    buy: durable(cache, ({ seller: name, price }, batch, { viewer, error }) => {
      const [seller, buyer] = [batch.get(PlayerDocument, name), batch.get(PlayerDocument, viewer!)!];
      if (!seller?.price || seller.price !== price || name === viewer) {
        throw error("NotForSale", {}, "That offer has gone");
      }
      if (buyer.gold < price) throw error("TooPoor", {}, "You cannot afford it");
      batch.put(PlayerDocument, name, { gold: seller.gold + price, gems: seller.gems - 1, price: 0 });
      return batch.update(
        PlayerDocument,
        viewer!,
        () => ({ ...buyer, gold: buyer.gold - price, gems: buyer.gems + 1 }),
      );
    }),
  });

  const server = await serve(cache, {
    ...network,
    async authenticate({ token }) {
      const position = {
        name: await logIn(cache, token),
        x: Math.random() * FIELD.width,
        y: Math.random() * FIELD.height,
      };
      return { id: position.name, position, steering: { x: 0, y: 0 } };
    },
    onConnect(peer): void {
      for (const other of server.peers) {
        if (other !== peer && other.user.id === peer.user.id) other.close("You logged in somewhere else");
      }
    },
    canRead: ({ document }) => document === PlayerDocument,
    services: [market],
  });

  // Players only steer. The server moves them, so nobody can run faster than the rules allow.
  server.on(Steer, (steering, { user }) => user.steering = steering);
  const ticking = setInterval(() => {
    for (const { user: { position, steering } } of server.peers) {
      position.x = within(position.x + Math.sign(steering.x) * STEP, FIELD.width);
      position.y = within(position.y + Math.sign(steering.y) * STEP, FIELD.height);
      server.broadcast(Moved, position);
    }
  }, TICK_MS);

  async function close(): Promise<void> {
    clearInterval(ticking);
    await server.close();
    await cache.close();
  }
  return { server, close };
}
