/// <reference lib="dom" />
// The web page: log in, steer, trade, and watch the leaderboard.
import { type Client, dial, type Replica } from "@cultwire/core/client";
import { type Player, PlayerDocument, type Position } from "./model.ts";
import { Market, Moved, Steer } from "./protocol.ts";

const find = <T extends Element>(selector: string): T => document.querySelector<T>(selector)!;
const say = (text = ""): void => void (find("#notice").textContent = text);
const input = (id: string): string => find<HTMLInputElement>(id).value;

find<HTMLFormElement>("#login").onsubmit = (event) => {
  event.preventDefault();
  play(input("#name"), input("#password")).catch((error) => say(error.message));
};

async function play(me: string, password: string): Promise<void> {
  const client = await dial(`ws://${location.host}/play`, { token: `${me}:${password}` });
  const richest = await client.replica(PlayerDocument, { orderBy: "gold", descending: true, limit: 10 });
  const own = await client.replica(PlayerDocument, { keys: [me] });
  const show = (): void => showMarket(client, me, own.get(me)!, richest);
  for (const replica of [richest, own]) replica.watch(show);
  show();
  say();
  document.body.className = "playing";

  find<HTMLFormElement>("#offer").onsubmit = async (event) => {
    event.preventDefault();
    say((await client.attempt(Market.offer, Number(input("#price")))).error?.message);
  };

  const held = new Set<string>();
  const axis = (less: string, more: string): number => Number(held.has(more)) - Number(held.has(less));
  onkeydown = onkeyup = ({ type, key }: KeyboardEvent) => {
    held[type === "keydown" ? "add" : "delete"](key);
    client.emit(Steer, { x: axis("ArrowLeft", "ArrowRight"), y: axis("ArrowUp", "ArrowDown") });
  };

  const positions = new Map<string, Position & { heardAt: number }>();
  client.on(Moved, (position) => positions.set(position.name, { ...position, heardAt: performance.now() }));
  requestAnimationFrame(function draw(now) {
    for (const { name, heardAt } of positions.values()) if (now - heardAt > 1000) positions.delete(name);
    drawField(me, positions.values());
    find("#link").textContent = richest.isLive ? "live" : "offline";
    requestAnimationFrame(draw);
  });
  say((await client.closed)?.message);
}

function showMarket(client: Client, me: string, own: Player, richest: Replica<Player>): void {
  find("#purse").textContent = `${me} has ${own.gold} gold and ${own.gems} gems`;
  const table = find<HTMLTableSectionElement>("#leaders");
  table.replaceChildren();
  for (const [seller, { value: { gold, gems, price } }] of richest.records) {
    const row = table.insertRow();
    for (const text of [seller, gold, gems]) row.insertCell().append(String(text));
    const offer = row.insertCell();
    if (!price) continue;
    const button = offer.appendChild(document.createElement("button"));
    Object.assign(button, { textContent: `A gem for ${price}`, disabled: seller === me });
    button.onclick = async () => say((await client.attempt(Market.buy, { seller, price })).error?.message);
  }
}

function drawField(me: string, positions: Iterable<Position>): void {
  const canvas = find<HTMLCanvasElement>("canvas"), pen = canvas.getContext("2d")!, said: string[] = [];
  pen.reset();
  Object.assign(pen, { font: "14px sans-serif", textAlign: "center" });
  for (const { name, x, y } of positions) {
    pen.fillStyle = name === me ? "#f2b84b" : "#7cc4f0";
    pen.beginPath();
    pen.arc(x, y, 11, 0, 2 * Math.PI);
    pen.fill();
    pen.fillText(name, x, y < 40 ? y + 28 : y - 17);
    said.push(`${name} at ${Math.round(x)}, ${Math.round(y)}`);
  }
  canvas.ariaLabel = said.join("; ");
}
