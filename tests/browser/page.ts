// A small game's page. It shows what it knows in the elements of index.html.
/// <reference lib="dom" />
import { dial } from "../../mesh/client/mod.ts";
import { Bank, Chat, Position, Purse } from "./game.ts";

const element = (id: string) => document.getElementById(id)!;
const show = (id: string, text: unknown) => void (element(id).textContent = String(text));
const query = new URLSearchParams(location.search);

try {
  const client = await dial(query.get("url") ?? `ws://${location.host}/play`, { token: query.get("token")! });
  const purses = await client.replica(Purse);
  const drawing = setInterval(() => {
    show("status", purses.isLive ? "live" : "away");
    show("gold", purses.get("ada")?.gold);
  }, 10);
  client.on(Chat, (text) => show("chat", text));
  client.on(Position, ({ id, x }) => show("position", `${id} at ${x}`));
  element("earn").onclick = async () => show("earned", await client.call(Bank.earn, 5));
  element("talk").onclick = () => client.emit(Chat, "héllo ".repeat(20_000) + "there");
  element("run").onclick = () => {
    for (let x = 1; x <= 500; x++) void client.emit(Position, { id: 7, x });
  };
  void client.closed.then((error) => {
    clearInterval(drawing);
    show("error", error?.message);
  });
} catch (error) {
  show("error", (error as { code?: string }).code ?? error);
}
