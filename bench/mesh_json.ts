/** The plain way to do the mesh's job: JSON over each runtime's own WebSocket, with the records in a `Map`. */

interface Socket {
  send(text: string): unknown;
}

interface Request {
  id: number;
  op: "get" | "put" | "subscribe" | "snapshot";
  key: string;
  value?: unknown;
}

interface BunServe {
  serve(options: {
    hostname: string;
    port: number;
    fetch(request: unknown, server: { upgrade(request: unknown): boolean }): void;
    websocket: { backpressureLimit: number; message(socket: Socket, text: string): void; close(socket: Socket): void };
  }): { port: number };
}

/** Serves the records, and gives the URL. */
export function serveJson(records: Map<string, unknown>): string {
  const subscribers = new Set<Socket>();
  function message(socket: Socket, text: string): void {
    const { id, op, key, value } = JSON.parse(text) as Request;
    if (op === "get") return void socket.send(JSON.stringify({ id, value: records.get(key) }));
    if (op === "snapshot") {
      return void socket.send(JSON.stringify({ id, value: [...records].filter(([each]) => each.startsWith(key)) }));
    }
    if (op === "subscribe") subscribers.add(socket);
    else {
      records.set(key, value);
      const change = subscribers.size > 0 ? JSON.stringify({ key, value }) : "";
      for (const subscriber of subscribers) subscriber.send(change);
    }
    socket.send(JSON.stringify({ id }));
  }
  const close = (socket: Socket): void => void subscribers.delete(socket);
  const address = { hostname: "127.0.0.1", port: 0 };
  const { Bun } = globalThis as { Bun?: BunServe };
  const websocket = { backpressureLimit: 2 ** 30, message, close };
  const { port } = Bun?.serve({ ...address, websocket, fetch: (request, server) => void server.upgrade(request) }) ??
    Deno.serve({ ...address, onListen() {} }, (request) => {
      const { socket, response } = Deno.upgradeWebSocket(request);
      socket.onmessage = ({ data }) => message(socket, data);
      socket.onclose = () => close(socket);
      return response;
    }).addr;
  return `ws://127.0.0.1:${port}`;
}

/** A client of that server. */
export interface JsonClient {
  ask(op: Request["op"], key: string, value?: unknown): Promise<unknown>;
  close(): void;
}

/** Connects. `onChange` hears of each change once it has been parsed. */
export async function dialJson(url: string, onChange?: (value: unknown) => void): Promise<JsonClient> {
  const socket = new WebSocket(url);
  await new Promise((resolve) => socket.onopen = resolve);
  const waiting = new Map<number, (value: unknown) => void>();
  let lastId = 0;
  socket.onmessage = ({ data }) => {
    const { id, value } = JSON.parse(data);
    if (id === undefined) return onChange!(value);
    waiting.get(id)!(value);
    waiting.delete(id);
  };
  return {
    ask: (op, key, value) =>
      new Promise((resolve) => {
        waiting.set(++lastId, resolve);
        socket.send(JSON.stringify({ id: lastId, op, key, value }));
      }),
    close: () => socket.close(),
  };
}
