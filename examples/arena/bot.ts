// A player over quic://, who wanders and always has a gem on offer.
import { type Client, dial } from "@cultwire/core";
import { PlayerDocument } from "./model.ts";
import { Market, Steer } from "./protocol.ts";

export async function startBot(url: string, password: string): Promise<Client> {
  const client = await dial(url, { token: `bot:${password}` });
  const turn = (): number => Math.floor(Math.random() * 3) - 1;
  const wandering = setInterval(() => client.emit(Steer, { x: turn(), y: turn() }), 700);
  client.closed.then(() => clearInterval(wandering));

  void (async () => {
    for await (const event of client.subscribe(PlayerDocument, { keys: ["bot"] })) {
      const record = event.kind === "snapshot" ? event.records[0] : event.kind === "removed" ? undefined : event.record;
      if (record?.value.gems && !record.value.price) await client.attempt(Market.offer, 60 - 10 * record.value.gems);
    }
  })().catch(console.error);
  return client;
}
